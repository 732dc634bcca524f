#!/usr/bin/env bash
# Test kb with the oldest or the newest dependencies that it declares. Needs uv.
#
#     scripts/checks/bounds.sh oldest|newest PYTHON [light|full] [PYTEST ARGUMENTS...]
#
# The light install runs the tests that need no torch; the full one runs all, and downloads several GB.
# ENV_DIR keeps the environment for another run. Tests of what is not installed, such as the browser's, skip.
# PYTHON must be one that onnxruntime has wheels for, which a Python of the last few months may not be.
set -euo pipefail
cd "$(dirname "$0")/../.."
case ${1:-} in
oldest) resolution=lowest-direct ;;
newest) resolution=highest ;;
*) sed -n '2,8s/^# \?//p' "$0" && exit 2 ;;
esac
python=$2 install=${3:-light}
shift $(($# < 3 ? $# : 3))
env=${ENV_DIR:-$(mktemp -d)}
[ -n "${ENV_DIR:-}" ] || trap 'rm -rf "$env"' EXIT

project=pyproject.toml
if [ "$install" = light ]; then
    project=lite/pyproject.toml
    (($#)) || set -- -m "not slow"
fi
uv venv -q --allow-existing --python "$python" "$env"
uv pip install --python "$env" --resolution "$resolution" -r "$project" --extra server --extra mcp
# These leave what is installed as it is. kb itself is needed for its version, which the servers report.
uv pip install -q --python "$env" --no-deps "$PWD/$(dirname "$project")"
uv pip install -q --python "$env" pytest hypothesis pyyaml "graphql-core>=3.3"
PYTHONPATH=$PWD "$env/bin/python" -m pytest "$@"
