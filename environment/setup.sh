#!/usr/bin/env bash
# Make .venv with tracestore installed in place, at the pinned versions. Usage: setup.sh [EXTRA [PIP OPTION]...]
set -euo pipefail
cd "$(dirname "$0")/.."

environment/venv.sh
.venv/bin/python -m pip install --quiet --disable-pip-version-check \
  --constraint environment/constraints.txt --editable ".${1:+[$1]}" "${@:2}"
