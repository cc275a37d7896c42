#!/usr/bin/env bash
# Usage: gpu.sh run BUILD|KIT [operations] [pipeline] [bench]    all three if none is named; nothing is downloaded
#        gpu.sh pack BUILD KIT                                   the programs with their libraries, for a bare machine
set -euo pipefail
action=$1 build=$(realpath "$2")
shift 2
cd "$(dirname "$0")/.."

operations=(test_gpu test_gpu_rounding test_device test_attention test_row_operations test_routing test_delta_rule test_feedback test_refit)
programs=(quern tests/c/probe_logits "${operations[@]/#/tests/c/}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

need_module() {
    [[ -e $1 ]] || { echo "$0: $1 is missing; install the CUDA toolkit, and build again" >&2 && exit 1; }
}

# Each program gets a launcher, so that the kit's libraries reach no other. The C and C++ runtimes are the machine's.
pack() {
    need_module "$build/quern-cuda.so"
    mkdir -p "$scratch"/{bin,lib,tests/c}
    cp "$build/quern-cuda.so" "$scratch"
    for program in "${programs[@]}"; do
        strip -o "$scratch/bin/${program##*/}" "$build/$program"
        cat >"$scratch/$program" <<LAUNCHER
#!/bin/sh
kit=\${0%/$program}
LD_LIBRARY_PATH=\$kit/lib\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH} exec "\$kit/bin/${program##*/}" "\$@"
LAUNCHER
        chmod +x "$scratch/$program"
    done
    ldd "${programs[@]/#/$build/}" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so/ { print $3 }' |
        sort -u | xargs cp -L -t "$scratch/lib"
    XZ_OPT=-1 tar -C "$scratch" -cJf "$1" .
}

run() {
    if [[ -f $build ]]; then
        mkdir "$scratch/kit" && tar -C "$scratch/kit" -xf "$build"
        build=$scratch/kit
    fi
    export QUERN_BUILD=$build QUERN_CUDA_MODULE=${QUERN_CUDA_MODULE:-$build/quern-cuda.so} HF_HUB_OFFLINE=1
    need_module "$QUERN_CUDA_MODULE"
    local python=${XDG_CACHE_HOME:-$HOME/.cache}/quern/judge/bin/python failed=()
    [[ -x $python ]] || python=python3
    # A module from another machine finds cuBLAS and cuSOLVER in the toolkit, or else where pip put them for PyTorch.
    if [[ $(ldd "$QUERN_CUDA_MODULE") =~ libcu[a-z.0-9]+\ =\>\ not\ found ]]; then
        for folder in /usr/local/cuda/lib64 "$("$python" -c 'import site; print(site.getsitepackages()[0])')"/nvidia/*/lib; do
            export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder
        done
    fi
    (($#)) || set -- operations pipeline bench
    for step; do
        case $step in
        operations) for test in "${operations[@]}"; do "$build/tests/c/$test" || failed+=("$test"); done ;;
        pipeline) "$python" -m pytest -m '' --numprocesses auto --maxprocesses 4 tests/python/test_gpu.py || failed+=(pipeline) ;;
        bench) "$python" bench/gpu.py "$build/quern" "$scratch" || failed+=(bench) ;;
        *) echo "$0: there is no step '$step'; name operations, pipeline or bench" >&2 && exit 2 ;;
        esac
    done
    ((${#failed[@]} == 0)) || { printf 'Failed on the GPU: %s\n' "${failed[@]}" >&2 && exit 1; }
}

"$action" "$@"
