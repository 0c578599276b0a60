#!/usr/bin/env bash
# Test on the lowest version of each dependency. Today's SDKs need newer ones, so the quick tests that import none are
# run there, and then some real agents are recorded by that installation.
set -euo pipefail
tools=.venv/compat/lowest/bin

# Another pydantic words a schema otherwise, and only a developer makes those anew. Offline there is no other user.
$tools/pytest --numprocesses auto --maxprocesses 4 -m "not slow" tests/cli tests/engine tests/tracestore \
  --ignore tests/engine/running --ignore tests/tracestore/capture --ignore tests/tracestore/dialects \
  --ignore tests/engine/support/test_coding_agents.py --ignore tests/engine/support/test_peers.py \
  --ignore tests/tracestore/recording/test_agent_unchanged.py -k "not real_mcp_server and not schemas_are_sound"
$tools/python -m compat "OpenAI" "Claude Code"
