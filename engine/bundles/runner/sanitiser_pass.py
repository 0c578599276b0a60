"""Run a bundle once on a sanitiser build. The run is private, since its reports say where a program's faults are."""

from pathlib import Path

from tracestore.arguments import StrPath
from tracestore.engine.bundles.format.profiles import ReplayRules
from tracestore.engine.bundles.results.signatures import Signatures
from tracestore.engine.bundles.runner.builds import sanitiser_config, source_tree
from tracestore.engine.bundles.runner.config import MEMORY_MB, PROCESSES, BundleOptions, Isolation, OnProgress
from tracestore.engine.bundles.runner.passes import ValidBundle, open_passes
from tracestore.files.writing import require_free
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
    progress: OnProgress | None = None,
) -> Signatures:
    """Run every case once on a sanitiser build. Write the public counts in `out`, and with `private` the frames too.

    The run is private, since its reports say where a program's faults are.
    """
    options = BundleOptions(
        program=program,
        build=build,
        rules=ReplayRules(clock=clock).checked(),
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
    valid = ValidBundle(bundle, options)
    config = sanitiser_config(valid.definition.program, options)
    sources = encode(source_tree(config, compile_root))
    with open_passes(store, Signatures, valid, config, options, sources=sources) as passes:
        passes.run("sanitising")
    if out is not None:
        passes.log.logged.write(out, private=private)
    return passes.log.logged
