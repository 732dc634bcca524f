#!/usr/bin/env bash
# Install kb with its test tools into .venv, and run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
[ -d .venv ] || python3 -m venv .venv
.venv/bin/pip install -q -e ".[dev]"
# The tests start hundreds of kb processes, which are slow without cached bytecode.
env -u PYTHONDONTWRITEBYTECODE .venv/bin/pytest -n auto --maxprocesses 4 --dist worksteal "$@"
