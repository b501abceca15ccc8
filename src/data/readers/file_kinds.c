/* Classifies files by their names and first bytes. The word lists are in the format of word_is_among (spans.h). */
#include "data/readers/file_kinds.h"

#include "base/numbers.h"
#include "base/utf8.h"
#include "data/readers/encoding.h"
#include "data/readers/signatures.h"

#include <ctype.h>

#define BACKUP_WORDS " bak bkp backup backups "
#define SEPARATORS " ._-"
#define ALSO_LANGUAGES " cs el mk ml pl sv "

static const char *const extensions[KIND_COUNT] = {
    [KIND_RECORDS] = " csv tsv json jsonl ndjson parquet jsonlines tab psv tmx ",
    [KIND_PROSE] = " txt text md markdown mdx rst adoc org tex srt vtt ",
    [KIND_CODE] =
        " py pyi pyx ipynb c h cc cpp cxx hh hpp hxx cu cuh cl rs go java kt kts scala js mjs cjs jsx ts tsx "
        "rb php pm lua r jl swift m mm dart zig hs ex exs erl clj lisp scm f f90 asm s vb sql sh bash zsh fish "
        "ps1 bat cmd cmake gradle proto tf vim html htm xhtml shtml css scss less vue svelte jsp asp aspx "
        "cshtml erb ejs hbs jinja j2 njk twig liquid tpl tmpl xml xsl yml yaml toml ini cfg conf env "
        "properties lock diff patch log" ALSO_LANGUAGES,
    [KIND_METADATA] = " md5 sha1 sha256 sig cff dvc vocab pem key url ",
    [KIND_BACKUP] = " old orig rej swp swo tmp temp part partial crdownload incomplete" BACKUP_WORDS,
    [KIND_BINARY] =
        " png jpg jpeg gif webp bmp tif tiff ico heic avif svg eps psd mp3 wav flac ogg m4a mp4 mov avi mkv "
        "webm ttf otf woff woff2 o a dll exe dylib class jar whl pyc wasm safetensors gguf pt pth ckpt onnx "
        "h5 npy npz pkl pickle arrow feather sqlite db lnk ",
    [KIND_DOCUMENT] = " pdf rtf doc docx docm xls xlsx xlsm xlsb ppt pptx odt ods odp epub pages numbers ",
    [KIND_ARCHIVE] = " zip tar tgz tbz2 txz 7z rar lz4 ",
};

const char *compression_by_name(const char *path) {
    static const char *const suffixes[] = {".gz", ".zst", ".zstd", ".xz", ".bz2", ""};
    const char *const *suffix = suffixes;
    while (!path_has_suffix(path, *suffix)) {
        suffix++;
    }
    return *suffix;
}

struct span bare_name(const char *path) {
    struct span name = span_of(path_name(path));
    return span_between(name, 0, name.length - (int64_t)strlen(compression_by_name(name.text)));
}

/* The name without its last dot and what follows. */
static struct span stem_of(struct span name) {
    int64_t dot = name.length - span_last_part(name, ".").length - 1;
    return dot >= 0 ? span_between(name, 0, dot) : name;
}

struct span name_extension(const char *path) {
    struct span name = bare_name(path);
    return span_between(name, min64(stem_of(name).length + 1, name.length), name.length);
}

enum data_format format_by_name(const char *path) {
    static const char *const lists[] = {[FORMAT_CSV] = " csv ",
                                        [FORMAT_TSV] = " tsv ",
                                        [FORMAT_JSON] = " json jsonl ndjson ",
                                        [FORMAT_PARQUET] = " parquet ",
                                        [FORMAT_TMX] = " tmx "};
    return word_find_list(name_extension(path), lists, COUNT_OF(lists));
}

bool extension_may_be_language(const char *path) {
    return word_is_among(name_extension(path), ALSO_LANGUAGES);
}

bool is_named_as_manual_page(const char *path) {
    return word_is_among(name_extension(path), " md mdx rst adoc ");
}

bool folder_is_for_backups(struct span name) {
    struct span word = span_last_part(span_strip_end(name, DIGITS SEPARATORS), SEPARATORS);
    bool is_extension = word.text > name.text && word.text[-1] == '.';
    return word_is_among(word, is_extension ? " old orig" BACKUP_WORDS : BACKUP_WORDS);
}

bool folder_may_be_about_backups(struct span name) {
    return word_is_among(span_last_part(name, "_-"), " backup backups ");
}

static bool is_named_as_backup(const char *path) {
    struct span name = bare_name(path);
    struct span inner_extension = name_extension(path_format("%.*s", (int)stem_of(name).length, name.text).text);
    /* A data file or archive named backup.jsonl or backup.zip is a backup, but the script backup.py is not. */
    bool is_collection = path_has_suffix(path, ".zip") || format_by_name(path) != FORMAT_AUTO;
    /* In order: editors' data.csv~ and #data.csv#, Office's lock file ~$data.csv, data.csv.bak2, and data.bak.csv. */
    return path_has_suffix(path, "~") || (*name.text == '#' && path_has_suffix(path, "#")) ||
           span_has_prefix(name, "~$") ||
           word_is_among(span_strip_end(name_extension(path), DIGITS SEPARATORS), " old save" BACKUP_WORDS) ||
           word_is_among(inner_extension, BACKUP_WORDS) || (is_collection && folder_is_for_backups(stem_of(name)));
}

static bool is_named_as_metadata(const char *path, int64_t bytes) {
    struct span name = bare_name(path);
    /* The names in the second list are so general that a large file with such a name is the data itself. */
    return word_is_among(name, " dataset_info.json dataset_infos.json dataset_dict.json dataset-metadata.json "
                               "datapackage.json croissant.json sample_submission.csv tokenizer.json vocab.json "
                               "merges.txt tokenizer_config.json special_tokens_map.json added_tokens.json "
                               "generation_config.json adapter_config.json trainer_state.json package-lock.json "
                               "md5sums sha256sums checksums.txt desktop.ini kaggle.json ") ||
           (bytes <= MIB && word_is_among(name, " config.json state.json metadata.json meta.json manifest.json "
                                                "package.json tsconfig.json settings.json schema.json stats.json "));
}

enum file_kind kind_by_name(const char *path, int64_t bytes) {
    if (is_named_as_backup(path)) {
        return KIND_BACKUP;
    }
    if (is_named_as_metadata(path, bytes)) {
        return KIND_METADATA;
    }
    if (word_is_among(bare_name(path), " makefile dockerfile gemfile cmakelists.txt requirements.txt nohup.out ")) {
        return KIND_CODE;
    }
    return word_find_list(name_extension(path), extensions, KIND_COUNT);
}

/* Moves `text` past white space and `letter`, if that comes next, and returns whether it does. */
static bool take_letter(struct span *text, char letter) {
    int64_t at = utf8_leading_space(text->text, text->length);
    if (at >= text->length || text->text[at] != letter) {
        return false;
    }
    *text = span_between(*text, at + 1, text->length);
    return true;
}

static bool starts_as_json(struct span head) {
    take_letter(&head, '[');
    return take_letter(&head, '{') && take_letter(&head, '"');
}

/* Whether many lines end in a brace or semicolon. One brace is required, since verse ends lines in semicolons too. */
static bool looks_like_code(struct span head) {
    int64_t lines = 0;
    int64_t braces = 0;
    int64_t semicolons = 0;
    for (struct span rest = head; rest.text;) {
        struct span line = span_strip_end(span_split_off(&rest, "\n"), " \t\r");
        const char *last = line.length > 0 ? line.text + line.length - 1 : "";
        lines += line.length > 0;
        braces += *last == '{';
        semicolons += *last == ';';
    }
    return span_has_prefix(head, "#!") || span_has_prefix(head, "<?") ||
           (braces > 0 && 4 * (braces + semicolons) >= lines);
}

enum file_kind kind_by_content(struct span head) {
    if (span_has_prefix(head, REPORT_PAGE_START)) {
        return KIND_OWN_OUTPUT;
    }
    if (starts_as_document(head)) {
        return KIND_DOCUMENT;
    }
    if (starts_as_parquet(head) || starts_as_json(span_after_byte_order_mark(head))) {
        return KIND_RECORDS;
    }
    if (looks_binary(head)) {
        return KIND_BINARY;
    }
    return starts_as_web_page(head) || looks_like_code(head) ? KIND_CODE : KIND_PROSE;
}

/* If `stem` ends in one of `words` and has something before it, removes the word with its separators and returns
 * true. */
static bool take_last_word(struct span *stem, const char *words) {
    int64_t start = stem->length;
    while (start > 0 && isalpha((unsigned char)stem->text[start - 1])) {
        start--;
    }
    bool is_there = start > 0 && word_is_among(span_between(*stem, start, stem->length), words);
    *stem = is_there ? span_strip_end(span_between(*stem, 0, start), SEPARATORS "(") : *stem;
    return is_there;
}

struct path name_of_original(const char *path, bool *is_certain) {
    static const char copy_of[] = "Copy of ";
    const char *name = path_name(path);
    int folder_length = (int)(name - path);
    struct span bare = bare_name(path);
    struct span stem = stem_of(bare);
    const char *suffix = name + stem.length;
    struct span unnumbered = span_strip_end(stem, DIGITS SEPARATORS "()");
    *is_certain = true;
    if (span_has_prefix_in_any_case(span_of(name), copy_of)) {
        return path_format("%.*s%s", folder_length, path, name + strlen(copy_of));
    }
    /* "data - Copy (2).csv" from Windows, "data copy 2.csv" from macOS, and data_old.csv. */
    if (take_last_word(&unnumbered, " copy kopie copie copia old orig" BACKUP_WORDS)) {
        return path_format("%.*s%s", folder_length + (int)unnumbered.length, path, suffix);
    }
    *is_certain = false;
    /* "data (1).csv" from a browser. */
    struct span open = span_strip_end(span_strip_end(stem, ")"), DIGITS);
    if (open.length > 0 && stem.text[stem.length - 1] == ')' && open.text[open.length - 1] == '(') {
        return path_format("%.*s%s", folder_length + (int)span_strip_end(open, " (").length, path, suffix);
    }
    /* data.csv.gz, and data.csv.1 from wget. */
    bool is_numbered = *suffix && span_strip_end(name_extension(path), DIGITS "-_").length == 0;
    int64_t length = name[bare.length] ? bare.length : stem.length;
    return path_format("%.*s", name[bare.length] || is_numbered ? folder_length + (int)length : 0, path);
}
