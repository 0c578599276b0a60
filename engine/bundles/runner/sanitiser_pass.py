"""Run a bundle once on a sanitiser build. The run is private, since its reports say where a program's faults are."""

import contextlib
from pathlib import Path

from msgspec.structs import replace

from tracestore.arguments import StrPath
from tracestore.engine.bundles.results.signatures import Signatures
from tracestore.engine.bundles.runner.config import MEMORY_MB, PROCESSES, Isolation
from tracestore.engine.bundles.runner.config_builder import sanitiser_rig, source_tree
from tracestore.engine.bundles.runner.passes import Passes, Progress, ValidBundle
from tracestore.engine.bundles.runner.rules import Rules
from tracestore.engine.bundles.runner.run_log import open_logbook
from tracestore.engine.bundles.runner.shards import open_shards
from tracestore.engine.support.folders import require_free
from tracestore.store import Store
from tracestore.values import encode


def sanitise_bundle(
    store: Store,
    bundle: StrPath,
    build: StrPath | None = None,
    *,
    program: StrPath | None = None,
    compile_root: StrPath | None = None,
    out: StrPath | None = None,
    private: bool = False,
    clock: str = "wall",
    strict: bool = False,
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
) -> Signatures:
    """Write the public counts in `out`, and with `private` the frames and cases too."""
    rules = Rules(clock=clock).checked()
    if out is not None:
        require_free(Path(out))
    valid = ValidBundle(bundle, program, build, rules, strict)
    rig = sanitiser_rig(valid.definition.program, build, rules, Isolation(sandbox, memory_mb, processes), work)
    sources = source_tree(rig, compile_root)
    with contextlib.closing(open_shards(rig, valid.due, workers, shard_mode, scheduler)) as shards:
        given = valid.given(rig, shards, {"binary_sha256": rig.binary_sha256}, {}, [])
        start, given = valid.start(campaign, private=True), replace(given, sources=encode(sources))
        with open_logbook(store, Signatures, start, given, resume=resume) as logbook:
            Passes(valid, rig, shards, logbook, progress).run("sanitising")
    if out is not None:
        logbook.logged.write(out, private=private)
    return logbook.logged
