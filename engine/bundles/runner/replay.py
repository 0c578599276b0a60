"""Replay a bundle on a coverage build: validate, find the universe, run, check for flakes, and write."""

from pathlib import Path
from typing import Any

from tracestore.arguments import StrPath
from tracestore.engine.bundles.format.profiles import INTERVAL_S, STANDARD, ReplayRules, snapshot_times_ms, zone_record
from tracestore.engine.bundles.results.measurement import Measurement
from tracestore.engine.bundles.results.outputs import write_outputs
from tracestore.engine.bundles.runner.builds import coverage_config
from tracestore.engine.bundles.runner.config import MEMORY_MB, PROCESSES, BundleOptions, Isolation, OnProgress
from tracestore.engine.bundles.runner.passes import ValidBundle, open_passes
from tracestore.engine.bundles.runner.shard import UnsoundReplay
from tracestore.events import CoverageSnapshot, Universe
from tracestore.files.writing import require_free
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
    progress: OnProgress | None = None,
) -> Measurement:
    """Run every case, log its branches, and write the output files in `out`. The same call resumes after a kill.

    Without `inputs` the log holds no file or argument of a case, and cannot give a minimised bundle.
    """
    options = BundleOptions(
        program=program,
        build=build,
        compile_root=compile_root,
        lcov=lcov,
        rules=ReplayRules(profile, clock).checked(),
        isolation=Isolation(sandbox, memory_mb, processes),
        work=work,
        workers=workers,
        shard_mode=shard_mode,
        scheduler=scheduler,
        strict=strict,
        campaign=campaign,
        resume=resume,
        progress=progress,
    )
    if out is not None:
        require_free(Path(out))
    if progress:
        progress("validating", 0, 1)
    valid = ValidBundle(bundle, options)
    snapshot_times_ms(valid.bundle.tool.budget.wall_s, interval_s, for_outputs=True)  # To refuse early.
    config = coverage_config(valid.definition.program, options)
    assert config.reader is not None
    universe, zone = Universe(branches=list(config.reader.keys)), zone_record()
    setting = {"interval_s": interval_s, "flake_check": flake_check, "inputs": inputs}
    warnings = _warnings(config.reader.notice, config.rules, zone)
    with open_passes(
        store, Measurement, valid, config, options, universe, setting=setting, warnings=warnings, zone=encode(zone)
    ) as passes:
        measured = passes.log.logged
        passes.run(config.reader.notice or "replaying", inputs=inputs)
        _require_counters(measured)
        for t_s, cases, covered in measured.timeline()[measured.snapshots_logged :]:
            passes.log.write(CoverageSnapshot(t_s=int(t_s), cases=cases, covered=covered))
        if flake_check:
            passes.run("checking for flakes", rerun=True)
    if out is not None:
        write_outputs(measured, out)
    return measured


def _warnings(notice: str | None, rules: ReplayRules, zone: dict[str, Any]) -> list[str]:
    warnings = [notice] if notice else []
    if rules.clock == "cpu":
        warnings.append("timeouts are on the CPU clock, so this result cannot be compared with one on the wall clock")
    if rules.is_canonical and not zone["utc"]:
        warnings.append("this machine's time zone is not UTC, and a case that sets its own locale sees it")
    return warnings


def _require_counters(measured: Measurement) -> None:
    counts = measured.status_counts
    if (exited := counts["ok"] + counts["nonzero_exit"]) and not measured.with_counters:
        raise UnsoundReplay(
            f"{exited:,} of the cases exited, and none wrote a counter file. Can the binary find its libraries, "
            "and does it end by `exit` or by returning from `main`?"
        )
