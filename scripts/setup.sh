#!/usr/bin/env bash
# setup.sh GROUP...: installs the Debian or Ubuntu packages that these groups need, if any are missing, and says which.
# On a terminal it asks before it calls sudo. Without a terminal, as in CI, it goes ahead.
set -euo pipefail

# Each need is PACKAGE:command:NAME, PACKAGE:library:NAME (as pkg-config knows it) or PACKAGE:file:PATH.
declare -A needs=(
    [build]="gcc:command:cc libc6-dev:file:/usr/include/stdio.h cmake:command:cmake pkg-config:command:pkg-config
             libjansson-dev:library:jansson libutf8proc-dev:library:libutf8proc libxxhash-dev:library:libxxhash
             libexpat1-dev:library:expat libyaml-dev:library:yaml-0.1 zlib1g-dev:library:zlib libzstd-dev:library:libzstd
             liblzma-dev:library:liblzma libpcre2-dev:library:libpcre2-8 libmd-dev:library:libmd
             libbz2-dev:file:/usr/include/bzlib.h libzip-dev:library:libzip libcurl4-openssl-dev:library:libcurl"
    [test]="libcmocka-dev:library:cmocka time:file:/usr/bin/time"
    [opencl]="pocl-opencl-icd:file:/etc/OpenCL/vendors/pocl.icd opencl-c-headers:file:/usr/include/CL/cl.h
              ocl-icd-libopencl1:file:/usr/share/doc/ocl-icd-libopencl1"
    [mpi]="openmpi-bin:command:mpirun.openmpi iproute2:command:ip"
    [oclgrind]="oclgrind:command:oclgrind"
    [text]="bible-kjv:command:bible"
    [bench]="dict-gcide:file:/usr/share/dictd/gcide.dict.dz time:file:/usr/bin/time"
    [scripts]="libgtk2.0-common:file:/usr/share/locale/th/LC_MESSAGES/gtk20.mo iso-codes:file:/usr/share/iso-codes
               libglib2.0-data:file:/usr/share/locale/th/LC_MESSAGES/glib20.mo"
    [lint]="clang-format-14:command:clang-format-14 clang-tidy-14:command:clang-tidy-14 shellcheck:command:shellcheck"
    [fuzz]="clang-14:command:clang-14 libclang-rt-14-dev:file:/usr/share/doc/libclang-rt-14-dev"
    [debootstrap]="debootstrap:file:/usr/sbin/debootstrap git:command:git"
    [emulate]="qemu-user:command:qemu-x86_64"
    [arm]="gcc-aarch64-linux-gnu:command:aarch64-linux-gnu-gcc libc6-dev-arm64-cross:file:/usr/aarch64-linux-gnu/include"
    [package]="dpkg-dev:command:dpkg-shlibdeps file:command:file"
    [shells]="zsh:command:zsh fish:command:fish groff-base:command:groff"
    [browser]="chromium:command:chromium"
    [venv]="python3-venv:file:/usr/share/doc/python3-venv"
)

is_met() {
    case $1 in
    command) command -v "$2" >/dev/null ;;
    library) pkg-config --exists "$2" 2>/dev/null ;;
    file) [[ -e $2 ]] ;;
    esac
}

missing=()
for group in "$@"; do
    for need in ${needs[$group]}; do
        IFS=: read -r package kind name <<<"$need"
        is_met "$kind" "$name" || [[ " ${missing[*]} " == *" $package "* ]] || missing+=("$package")
    done
done
((${#missing[@]} > 0)) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]:-true}" >/dev/null; then
    echo "Install these packages, as Debian names them, and try again: ${missing[*]}" >&2
    exit 1
fi

echo "These packages are missing, and will be installed with ${as_root:+sudo }apt-get: ${missing[*]}" >&2
if ((EUID != 0)) && [[ -t 0 ]]; then
    # The question goes to the terminal itself, so that it is seen even if make's output is redirected.
    question="Install them with sudo? [Y/n] "
    [[ -t 2 ]] || question="Install ${missing[*]} with sudo? [Y/n] "
    printf '%s' "$question" >&0 || printf '%s' "$question" >&2
    read -r answer || answer=no
    if [[ ! ${answer,,} =~ ^(|y|yes)$ ]]; then
        echo "Nothing was installed. To do it yourself: sudo apt-get install ${missing[*]}" >&2
        exit 1
    fi
fi
apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
# If one package source is unreachable, the other sources may still have all the packages.
"${apt[@]}" update || true
"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
