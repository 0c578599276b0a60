#!/usr/bin/env bash
# Install coding agents for the tests into .venv/agents. Usage: install.sh npm|mini
set -euo pipefail
cd "$(dirname "$0")/../.."
agents=.venv/agents
mkdir -p $agents

case $1 in
npm)
  if ! command -v npm >/dev/null; then
    echo "There is no npm, so the tests of Codex and Gemini CLI will be skipped." >&2
    exit
  fi
  npm install --prefix $agents --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel error \
    @openai/codex@0.177.4 @google/gemini-cli@0.72.0
  ;;
mini)
  .venv/bin/python -m venv --clear $agents/mini
  $agents/mini/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --requirement environment/agents/mini-swe-agent.txt
  $agents/mini/bin/python -m compileall -qq -j 0 $agents/mini/lib || true
  ;;
esac
