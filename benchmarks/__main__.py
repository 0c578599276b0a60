"""Run every benchmark, or those named on the command line, and print the worst first. Exits 1 if a target is missed."""

import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks import (
    blaming,
    bundles,
    campaigns,
    capturing,
    checking,
    claude_code,
    diffing,
    importing,
    protocols,
    querying,
    reading,
    recording,
    redacting,
    replaying,
    sandboxing,
    scanning,
    starting,
    viewing,
)
from benchmarks.measure import Ratio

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
        querying.ten_million,
        querying.tiny_segments,
        querying.live_run,
        reading.many_runs,
        reading.many_turns,
        claude_code.claude_code,
        viewing.pages,
        viewing.large_history,
        starting.usage,
        starting.joining,
        importing.inspect,
        importing.gigabyte,
        importing.formats,
        checking.judging,
        checking.scaling,
        checking.manifold,
        checking.scoring,
        scanning.scan,
        diffing.long_runs,
        protocols.counterexample,
        protocols.million_states,
        protocols.stored_runs,
        campaigns.closure,
        campaigns.shrinking,
        campaigns.sweep,
        blaming.planted_step,
        blaming.harder_steps,
        blaming.real_forks,
        bundles.bundles,
        bundles.corpus,
    )
}


def main(names: list[str]) -> int:
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"there is no benchmark {unknown.pop()}: choose from {', '.join(BENCHMARKS)}")
    ratios, is_broken = [], False
    for name in names or BENCHMARKS:
        started = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            try:
                for ratio in BENCHMARKS[name](Path(folder)):
                    print(_line(ratio), file=sys.stderr)  # At once, so that an interrupted run keeps its figures.
                    ratios.append(ratio)
            except Exception:  # The others' figures are still wanted.
                traceback.print_exc()
                is_broken = True
        print(f"{name} took {time.perf_counter() - started:.0f} s", file=sys.stderr)
    for ratio in sorted(ratios, key=lambda ratio: -ratio.share_of_target):
        print(_line(ratio))
    return 1 if is_broken or any(ratio.share_of_target > 1 for ratio in ratios) else 0


def _line(ratio: Ratio) -> str:
    what, ours, baseline, unit, target = ratio
    verdict = f"{'MISSED' if ratio.share_of_target > 1 else 'ok':<6} (at most {target:.3g})"
    return f"{what:<60} {ours / baseline:6.3g}x  {verdict:<22} {ours:,.2f} / {baseline:,.2f} {unit}"


sys.exit(main(sys.argv[1:]))
