#!/usr/bin/env bash
# Install coding agents for the tests, or the benchmarks' peer, into .venv/agents. Usage: install.sh npm|mini|ccusage
set -euo pipefail
cd "$(dirname "$0")/../.."
agents=.venv/agents
mkdir -p $agents

from_npm() { npm install --prefix "$1" --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel error "${@:2}"; }

case $1 in
npm)
  if ! command -v npm >/dev/null; then
    echo "There is no npm, so the tests of Codex and Gemini CLI will be skipped." >&2
    exit
  fi
  from_npm $agents @openai/codex@0.177.4 @google/gemini-cli@0.72.0
  ;;
ccusage)
  from_npm $agents/ccusage ccusage@20.0.24
  ;;
mini)
  if .venv/bin/python -c 'import sys; sys.exit(sys.version_info < (3, 15))'; then
    echo "litellm's fastuuid has no wheel for this Python, so the tests of mini-swe-agent will be skipped." >&2
    exit
  fi
  .venv/bin/python -m venv --clear $agents/mini
  $agents/mini/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --requirement environment/agents/mini-swe-agent.txt
  $agents/mini/bin/python -m compileall -qq -j 0 -x '/(pip|setuptools)/' $agents/mini/lib || true
  ;;
esac
