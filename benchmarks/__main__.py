"""Run every benchmark, or those named on the command line. Exits 1 if a target is missed."""

import sys
import tempfile
from pathlib import Path

from benchmarks import (
    bundles,
    campaigns,
    capturing,
    checking,
    diffing,
    importing,
    protocols,
    querying,
    recording,
    redacting,
    replaying,
    sandboxing,
    starting,
    viewing,
)

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        recording.cpu,
        recording.policy,
        recording.history,
        redacting.source,
        capturing.turn,
        replaying.capture,
        replaying.cassette,
        sandboxing.files,
        querying.million,
        querying.tiny_segments,
        viewing.pages,
        starting.usage,
        starting.joining,
        importing.inspect,
        importing.gigabyte,
        checking.scaling,
        checking.manifold,
        checking.scoring,
        diffing.long_runs,
        protocols.counterexample,
        protocols.million_states,
        protocols.stored_runs,
        campaigns.closure,
        campaigns.shrinking,
        campaigns.sweep,
        bundles.bundles,
        bundles.corpus,
    )
}


def main(names: list[str]) -> int:
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"there is no benchmark {unknown.pop()}: choose from {', '.join(BENCHMARKS)}")
    missed = 0
    for name in names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            for what, ours, baseline, unit, target in BENCHMARKS[name](Path(folder)):
                missed += (is_missed := ours / baseline > target)
                verdict = f"{'MISSED' if is_missed else 'ok':<6} (at most {target:g})"
                print(
                    f"{what:<60} {ours / baseline:6.3g}x  {verdict:<21} {ours:,.2f} / {baseline:,.2f} {unit}",
                    flush=True,
                )
    return 1 if missed else 0


sys.exit(main(sys.argv[1:]))
