#!/usr/bin/env bash
# Check that a wheel and a git install each answer a search from another folder. They borrow .venv's dependencies.
set -euo pipefail
cd "$(dirname "$0")/.."
project=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

.venv/bin/python -m build --wheel --outdir "$work" >/dev/null
for source in "$work"/*.whl "git+file://$project"; do
    rm -rf "$work/env"
    python3 -m venv "$work/env"
    "$work/env/bin/pip" install -q --no-deps "$source"
    packages='import site; print(site.getsitepackages()[0])'
    .venv/bin/python -c "$packages" >"$("$work/env/bin/python" -c "$packages")/dependencies.pth"
    (cd "$work" && env/bin/kb search --home "$work/home" "CUDA out of memory") >"$work/hits"
    grep -q starter/cuda-out-of-memory "$work/hits"
    echo "$source searches"
done
