#!/usr/bin/env bash
# Make an empty .venv, unless there is one.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ ! -x .venv/bin/python ]; then
  for python in ${PYTHON:-python3 python3.15 python3.14 python3.13 python3.12 python3.11 python}; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      "$python" -m venv .venv || { rm -rf .venv; exit 1; }
      break
    fi
  done
fi
if [ ! -x .venv/bin/python ]; then
  echo "tracestore needs Python 3.11 or later. Name one with PYTHON=..." >&2
  exit 1
fi
