#!/usr/bin/env bash
# Run ruff on everything, and mypy and import-linter on the source laid out as the wheel is, since neither of those
# two follows setuptools' package-dir mapping.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.venv/bin

"$tools/ruff" check .
"$tools/ruff" format --check .

tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
cp -R tracestore pyproject.toml "$tree"
cp -R engine cli "$tree/tracestore"
cp -R environment/programs "$tree"
cache=$PWD/.mypy_cache
cd "$tree"
"$tools/mypy" --cache-dir "$cache" tracestore programs
PYTHONPATH=$tree "$tools/lint-imports" --no-cache >contracts.txt || { cat contracts.txt; exit 1; }

# A checker that looked at the wrong tree would pass anything, so every contract must refuse a planted import.
plant() { printf 'def planted():\n    import tracestore.%s\n' "$2" >>"tracestore/$1"; }
plant store.py cli.main
plant engine/support/text.py engine.diffs.compare
plant engine/verdicts/invariants/check.py engine.verdicts.expectations.matcher
plant engine/analysis/diagnosis/causes.py engine.analysis.summary.figures
plant engine/running/session.py engine.running.modes
plant engine/bundles/format/reader.py engine.bundles.runner.replay
plant cli/reports/text.py cli.commands.show
if ! { PYTHONPATH=$tree "$tools/lint-imports" --no-cache || true; } | grep 'Contracts: 0 kept' >/dev/null; then
  echo "import-linter did not notice a planted import" >&2
  exit 1
fi
echo "Imports run one way."
