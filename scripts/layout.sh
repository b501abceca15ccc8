#!/usr/bin/env bash
# Checks the layout that docs/architecture.md describes, and prints each violation. An argument names another tree to
# check, which the tests of this script use.
set -euo pipefail
cd "${1:-$(dirname "$0")/..}"

# The folders of src that each folder may include, besides itself.
floor='base os'
wings="$floor compiler data models runtime"
declare -A may_include=(
    [base]=os [os]=base [compiler]=$floor [data]=$floor
    [models]="$floor compiler" [runtime]="$floor compiler"
    [tasks]=$wings [infer]="$wings tasks" [train]="$wings tasks infer" [app]="$wings tasks infer train"
)

# The <headers> that code outside src/os may include: ISO C, two that every target has, the compilers' own, and those
# of third-party libraries.
portable=(
    assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal stdalign stdarg stdatomic
    stdbool stddef stdint stdio stdlib stdnoreturn string tgmath threads time uchar wchar wctype
    pthread strings
    '[a-z]+intrin' arm_neon cpuid 'sanitizer/[a-z_]+'
    bzlib curl/curl expat iconv jansson lzma pcre2 sha1 sha2 utf8proc xxhash yaml zip zlib zstd zstd_errors
)

status=0
# Fails the check if standard input has any lines, and prints them under the rule that they break.
forbid() {
    local violations
    violations=$(cat)
    if [[ -n $violations ]]; then
        printf '%s:\n%s\n\n' "$1" "$violations"
        status=1
    fi
}

search() {
    grep -rnE --include='*.[ch]' --include='*.cl' "$@" || true
}

include='^\s*#\s*include\s*'
for path in src/*; do
    folder=${path#src/}
    if [[ ! -v may_include[$folder] ]]; then
        forbid "Each folder of src needs a place in scripts/layout.sh" <<<"$path"
        continue
    fi
    allowed="$folder ${may_include[$folder]}"
    forbid "$path may include only itself, snug.h and these folders: ${may_include[$folder]}" < <(
        search "$include\"" "$path" | grep -vE "\"(snug\.h|(${allowed// /|})(/\w+)+\.\w+)\""
    )
    [[ $folder == app ]] || forbid "Nothing below src/app may name snug_options" < <(search '\bsnug_options' "$path")
done

forbid "Only src/os may include headers of the operating system" < <(
    search "$include<" src cli | grep -v '^src/os/' | grep -vE "<($(IFS='|' && echo "${portable[*]}"))\.h>"
)

forbid "Every C, header and kernel file must open with a comment" < <(
    find bench cli examples include packaging src tests \( -name '*.[ch]' -o -name '*.cl' \) \
        -exec awk 'FNR == 1 && !/^\/[*\/]/ { print FILENAME } { nextfile }' {} + | sort
)
exit $status
