#!/usr/bin/env bash
# Usage: packages.sh check|install build|test
# Finds the system packages that are missing. `check` names them and fails. `install` gets them with apt-get, and is
# the same as `check` where there is none. What counts is that a thing works, not which package brought it.
set -euo pipefail
action=$1 purpose=$2

# need DEBIAN FEDORA ARCH PROBE...
need() {
    "${@:4}" >/dev/null 2>&1 && return
    debian+=("$1") fedora+=("$2") arch+=("$3")
}

has_c_compiler() { echo '#include <stdio.h>' | ${CC:-cc} -E -; }
has_libfuzzer() { echo 'int LLVMFuzzerTestOneInput;' | clang -fopenmp -fsanitize=fuzzer,address -xc - -o /dev/null; }
has_certificates() { [[ -s /etc/ssl/certs/ca-certificates.crt || -s /etc/pki/tls/certs/ca-bundle.crt ]]; }
can_make_environments() { command -v micromamba || python3 -c 'import ensurepip, venv'; }
apt_offers() { apt-cache show "$1" 2>/dev/null | grep '^Package:' >/dev/null; }

find_missing() {
    debian=() fedora=() arch=()
    need "gcc libc6-dev" gcc gcc has_c_compiler
    need cmake cmake cmake command -v cmake
    need pkg-config pkgconf-pkg-config pkgconf command -v pkg-config
    need ca-certificates ca-certificates ca-certificates has_certificates
    need libopenblas-openmp-dev openblas-devel openblas pkg-config --exists openblas
    need libjson-c-dev json-c-devel json-c pkg-config --exists json-c
    need libcurl4-openssl-dev libcurl-devel curl pkg-config --exists libcurl
    need libpcre2-dev pcre2-devel pcre2 pkg-config --exists libpcre2-8
    need libutf8proc-dev utf8proc-devel libutf8proc pkg-config --exists libutf8proc
    need nettle-dev nettle-devel nettle pkg-config --exists nettle
    need libyaml-dev libyaml-devel libyaml pkg-config --exists yaml-0.1
    need libzstd-dev libzstd-devel zstd pkg-config --exists libzstd
    need libsnappy-dev snappy-devel snappy pkg-config --exists snappy
    need zlib1g-dev zlib-devel zlib pkg-config --exists zlib
    need libjpeg-dev libjpeg-turbo-devel libjpeg-turbo pkg-config --exists libjpeg
    need libpng-dev libpng-devel libpng pkg-config --exists libpng
    need libxxhash-dev xxhash-devel xxhash pkg-config --exists libxxhash
    [[ $purpose == test ]] || return 0

    need libcmocka-dev libcmocka-devel cmocka pkg-config --exists cmocka
    need "clang libclang-rt-dev libomp-dev" "clang compiler-rt libomp-devel" "clang compiler-rt openmp" has_libfuzzer
    need python3-venv python3 python can_make_environments
    need shellcheck ShellCheck shellcheck command -v shellcheck
    need zsh zsh zsh command -v zsh
    need fish fish fish command -v fish
    need groff-base groff-base groff command -v groff
    need file file file command -v file
    command -v dpkg-shlibdeps >/dev/null || ! apt_offers dpkg-dev || debian+=(dpkg-dev)
    need time time time type -P time
    # Where the distribution lacks release 14, environment.sh takes the tools from PyPI.
    for tool in clang-format-14 clang-tidy-14; do
        command -v $tool >/dev/null || ! apt_offers $tool || debian+=("$tool")
    done
}

stop_if_complete() {
    find_missing
    ((${#debian[@]})) || exit 0
}

apt_get() {
    local command=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=120 -qq "$@")
    if ((EUID == 0)); then "${command[@]}"; else sudo "${command[@]}"; fi
}

can_install() { command -v apt-get && { ((EUID == 0)) || command -v sudo; }; } >/dev/null

install_missing() {
    echo "Installing with apt-get: ${debian[*]}"
    # shellcheck disable=SC2048,SC2086 # an entry may hold two names
    apt_get install -y --no-install-recommends ${debian[*]}
}

stop_if_complete
if [[ $action == install ]] && can_install; then
    echo "Some packages are missing; refreshing apt's lists."
    apt_get update || echo "Going on with the lists that apt has." >&2
    # Only pkg-config can tell which libraries are there, and another flavour of one must not be replaced.
    command -v pkg-config >/dev/null || { debian=(pkg-config) && install_missing; }
    stop_if_complete
    install_missing
    stop_if_complete
fi

{
    echo "Packages are missing. As root, install them with:"
    echo "  Debian, Ubuntu:  apt-get install ${debian[*]}"
    echo "  Fedora:          dnf install ${fedora[*]}"
    echo "  Arch:            pacman -S ${arch[*]}"
    [[ $action == install || -z ${MAKELEVEL:-} ]] || echo "On Debian and Ubuntu, \`make deps\` does it for you."
} >&2
exit 1
