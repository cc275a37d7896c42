#!/usr/bin/env bash
# Usage: wheel.sh BUILD
# Leaves a wheel in BUILD/dist. auditwheel copies the libraries into it, and tags it with the glibc that they need.
set -euo pipefail
build=$(realpath -m "$1")
cd "$(dirname "$0")/.."
work=$build/wheel dist=$build/dist
export PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=$work/tools/bin:$PATH

[[ -x $work/tools/bin/pip ]] || python3 -m venv "$work/tools"
pip install --quiet auditwheel==6.8.2 patchelf==0.19.3.0
rm -rf "$work/plain"
pip wheel --no-deps --wheel-dir "$work/plain" .
plain=$(echo "$work"/plain/quern-*.whl)

# The libraries go to <prefix>/lib/quern, which is always at the same distance from the program; site-packages is not.
# auditwheel puts the project's name before this, and creates only the last folder.
lib=-$(basename "$plain" | cut -d - -f 2).data/data/lib
python -c 'import sys, zipfile; zipfile.ZipFile(sys.argv[1], "a").writestr(sys.argv[2], "")' "$plain" "quern$lib/"
auditwheel repair --lib-sdir="$lib/quern" --wheel-dir "$dist" "$plain"
