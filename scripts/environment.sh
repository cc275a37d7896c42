#!/usr/bin/env bash
# Usage: environment.sh judge|vllm
# Brings a Python environment in the user's cache up to the pins in judges/requirements. There are two because vLLM
# needs an older compressed-tensors than llm-compressor does.
set -euo pipefail
name=$1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/quern
prefix=$cache/$name
stamp=$prefix/quern-requirements # a copy of the pins, written once they are all installed
unfinished=$prefix.unfinished    # there for as long as a first install runs, and after one that broke off
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
cd "$(dirname "$0")/../judges/requirements"

case $name in
judge)
    lists=(judge.txt)
    { command -v clang-format-14 && command -v clang-tidy-14; } >/dev/null || lists+=(clang.txt)
    ;;
vllm) lists=(vllm.txt vllm-no-deps.txt) ;;
*) echo "$0: no environment is called $name; give judge or vllm" >&2 && exit 2 ;;
esac

pins() { grep -hv '^#' torch.txt "${lists[@]}"; }
pip_install() { "$prefix/bin/python" -m pip install --quiet --no-warn-conflicts "$@"; }
has_pinned_torch() { pip_install --no-index --no-deps --dry-run -r torch.txt 2>/dev/null; }

create() {
    echo "Creating $prefix, which takes a few minutes."
    touch "$unfinished"
    rm -rf "$prefix"
    if command -v micromamba >/dev/null; then
        # shellcheck disable=SC2046 # one word for each package
        micromamba create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge python=3.11 pip \
            $(sed '/^#/d; s/^torch==/pytorch-cpu==/' torch.txt)
    else
        python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
            echo "$(python3 -V) is too old for the judges; put Python 3.11 or newer, or micromamba, on PATH" >&2
            exit 1
        }
        python3 -m venv "$prefix"
        pip_install --retries 1 --index-url "${TORCH_INDEX_URL:-https://download.pytorch.org/whl/cpu}" -r torch.txt || {
            echo "PyTorch's CPU index failed. Taking PyPI's build, which brings gigabytes of CUDA."
            pip_install -r torch.txt
        }
    fi
}

mkdir -p "$cache"
exec 9>"$prefix.lock"
flock 9 # checkouts share the environments
if [[ -e $unfinished ]]; then
    create
elif pins | cmp -s - "$stamp" && [[ -x $prefix/bin/python ]]; then
    exit 0
elif ! has_pinned_torch; then
    create
fi

echo "Installing ${lists[*]} into $prefix."
rm -f "$stamp"
for list in "${lists[@]}"; do
    if [[ $list == *-no-deps.txt ]]; then
        pip_install --no-deps -r "$list"
    else
        pip_install --constraint torch.txt -r "$list"
    fi
done
pins >"$stamp"
rm -f "$unfinished"
