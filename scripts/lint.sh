#!/usr/bin/env bash
# Usage: lint.sh check|format BIN, where BIN holds the programs of the judge environment.
# `check` reads build/compile_commands.json. ANALYZER_STEPS bounds the search through the paths of one function.
set -euo pipefail
action=$1 bin=$2
cd "$(dirname "$0")/.."

# Both tools change their minds between releases, so it is the system's release 14, or else the pin from PyPI.
clang_format=$(command -v clang-format-14 || echo "$bin/clang-format")
clang_tidy=$(command -v clang-tidy-14 || # the wheel's launcher needs a module that setuptools has dropped
    "$bin/python" -c 'import sysconfig; print(sysconfig.get_path("platlib") + "/clang_tidy/data/bin/clang-tidy")')

c_files() { find examples include packaging src tests -name "$1" -print0; }

tidy() {
    # clang-tidy comes without omp.h. It borrows the compiler's, less an attribute that only GCC knows.
    mkdir -p build/lint
    ln -sf "$(${CC:-cc} -print-file-name=include/omp.h)" build/lint/omp.h
    # The check left out here is one that PyPI's release has and release 14 lacks.
    c_files '*.c' | xargs -0 -n 1 -P "${JOBS:-1}" "$clang_tidy" -p build --quiet --checks='-misc-confusable-*' \
        --extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes="${ANALYZER_STEPS:-225000}"} \
        --extra-arg="-idirafter$PWD/build/lint" --extra-arg='-D__malloc__(deallocator)=__malloc__' 2>&1 |
        sed -E '/^[0-9]+ warnings? generated\.$/d' # a count of what it ignored in system headers
}

# A folder of src may include only itself and those after it. The build keeps cli from including any.
layering() {
    local above=cli status=0
    for folder in job recipe method model data checkpoint compute scheme base; do
        grep -rnE "#include \"($above)/" "src/$folder" && status=1
        above+="|$folder"
    done
    # Pictures come below the rest of src/data, so that towers can use them without rows or tokenizers.
    grep -rnE '#include "data/' src/data/pictures | grep -v '"data/pictures/' && status=1
    return $status
}

if [[ $action == format ]]; then
    c_files '*.[ch]' | xargs -0 "$clang_format" -i
    "$bin/ruff" check --select I --fix
    "$bin/ruff" format
    exit
fi

# Every tool runs, so that one pass shows all that is wrong.
failed=()
c_files '*.[ch]' | xargs -0 "$clang_format" --dry-run --Werror || failed+=(clang-format)
"$bin/ruff" format --check || failed+=("ruff format")
"$bin/ruff" check || failed+=("ruff check")
"$bin/mypy" & # it takes a while on one processor
shellcheck --severity=warning scripts/*.sh .ci/run || failed+=(shellcheck)
layering || failed+=(layering)
tidy || failed+=(clang-tidy)
wait $! || failed+=(mypy)
if ((${#failed[@]})); then
    printf 'Lint failed: %s\n' "${failed[@]}" >&2
    exit 1
fi
