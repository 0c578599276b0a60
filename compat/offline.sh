#!/usr/bin/env bash
# Run a command with no network but a loopback of its own, since some of these libraries report home.
set -euo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH=fixtures/agents
exec unshare --net --map-root-user sh -c 'ip link set lo up && exec "$@"' sh "$@"
