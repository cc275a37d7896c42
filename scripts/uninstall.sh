#!/usr/bin/env bash
# Usage: uninstall.sh BUILD PREFIX, with DESTDIR in the environment if the install had it.
# CMake's manifest names only the latest install, so a scratch install tells which files there are.
set -euo pipefail
build=$1 prefix=$2
[[ -e $build/quern ]] || { echo "$0: $build has no build to list the files; run \`make\` first" >&2 && exit 1; }
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

DESTDIR='' cmake --install "$build" --prefix "$scratch" >/dev/null
while IFS= read -r -d '' file; do
    rm -fv -- "${DESTDIR:-}$prefix/$file"
done < <(find "$scratch" ! -type d -printf '%P\0')
