"""Replay a bundle on a coverage build: validate, find the universe, run, check for flakes, and write."""

import contextlib
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tracestore.arguments import StrPath
from tracestore.engine.bundles.results.measurement import Measurement
from tracestore.engine.bundles.results.outputs import write_outputs
from tracestore.engine.bundles.results.schedule import INTERVAL_S, STANDARD, snapshot_times_ms
from tracestore.engine.bundles.runner.config import MEMORY_MB, PROCESSES, Isolation, Rig
from tracestore.engine.bundles.runner.config_builder import coverage_rig
from tracestore.engine.bundles.runner.passes import Passes, Progress, ValidBundle
from tracestore.engine.bundles.runner.rules import Rules
from tracestore.engine.bundles.runner.run_log import open_logbook
from tracestore.engine.bundles.runner.shard import Unsound
from tracestore.engine.bundles.runner.shards import open_shards
from tracestore.engine.bundles.runner.zone import zone_record
from tracestore.engine.support.folders import require_free
from tracestore.events import CoverageSnapshot, Universe
from tracestore.store import Store
from tracestore.values import encode


def replay_bundle(
    store: Store,
    bundle: StrPath,
    build: StrPath | None = None,
    *,
    program: StrPath | None = None,
    compile_root: StrPath | None = None,
    out: StrPath | None = None,
    profile: str = STANDARD,
    clock: str = "wall",
    interval_s: int = INTERVAL_S,
    flake_check: bool = True,
    strict: bool = False,
    inputs: bool = True,
    lcov: bool = False,
    workers: int | None = None,
    shard_mode: str | None = None,
    scheduler: str | None = None,
    work: StrPath | None = None,
    sandbox: bool = True,
    memory_mb: int = MEMORY_MB,
    processes: int = PROCESSES,
    campaign: str | None = None,
    resume: bool = True,
    progress: Progress | None = None,
) -> Measurement:
    """Run every case, log its branches, and write the output files in `out`. The same call resumes after a kill.

    Without `inputs` the log holds no file or argument of a case, and cannot give a minimised bundle.
    """
    rules = Rules(profile, clock).checked()
    if out is not None:
        require_free(Path(out))
    if progress:
        progress("validating", 0, 1)
    valid = ValidBundle(bundle, program, build, rules, strict)
    snapshot_times_ms(valid.bundle.tool.budget.wall_s, interval_s, for_outputs=True)
    isolation = Isolation(sandbox, memory_mb, processes)
    rig, digests = coverage_rig(valid.definition.program, build, compile_root, rules, isolation, work, lcov)
    assert rig.ruler is not None
    universe, zone = Universe(branches=list(rig.ruler.keys)), zone_record()
    setting = {"interval_s": interval_s, "flake_check": flake_check, "inputs": inputs}
    with contextlib.closing(open_shards(rig, valid.due, workers, shard_mode, scheduler)) as shards:
        given = replace(valid.given(rig, shards, digests, setting, _warnings(rig, zone)), zone=encode(zone))
        with open_logbook(store, Measurement, valid.start(campaign), given, universe, resume=resume) as logbook:
            measured, passes = logbook.logged, Passes(valid, rig, shards, logbook, progress)
            passes.run(rig.ruler.notice or "replaying", inputs=inputs)
            _require_counters(measured)
            for t_s, cases, covered in measured.timeline()[measured.snapshots_logged :]:
                logbook.write(CoverageSnapshot(t_s=int(t_s), cases=cases, covered=covered))
            if flake_check:
                passes.run("checking for flakes", rerun=True)
    if out is not None:
        write_outputs(measured, out)
    return measured


def _warnings(rig: Rig, zone: dict[str, Any]) -> list[str]:
    warnings = [rig.ruler.notice] if rig.ruler and rig.ruler.notice else []
    if rig.rules.clock == "cpu":
        warnings.append("timeouts are on the CPU clock, so this result cannot be compared with one on the wall clock")
    if rig.rules.is_canonical and not zone["utc"]:
        warnings.append("this machine's time zone is not UTC, and a case that sets its own locale sees it")
    return warnings


def _require_counters(measured: Measurement) -> None:
    counts = measured.status_counts
    if (exited := counts["ok"] + counts["nonzero_exit"]) and not measured.with_counters:
        raise Unsound(
            f"{exited:,} of the cases exited, and none wrote a counter file. Can the binary find its libraries, "
            "and does it end by `exit` or by returning from `main`?"
        )
