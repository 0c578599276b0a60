"""libFuzzer: each file of a corpus is one input of the fixed track."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tracestore.arguments import StrPath
from tracestore.engine.bundles.adapters.adapter import (
    Adapted,
    BundleBuilder,
    Inexpressible,
    Moment,
    epoch_ms,
    files_below,
    mtime_ms,
    read_input,
    source_paths,
)
from tracestore.engine.bundles.format.disk_set import DiskSet
from tracestore.engine.bundles.programs.definition import named_definition
from tracestore.errors import InputError

_ARTIFACTS = ("crash", "leak", "oom", "timeout", "slow-unit")


def adapt_libfuzzer(
    sources: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    program: StrPath,
    budget_s: int,
    start: Moment | None = None,
    copies: Mapping[float, StrPath] | None = None,
    **about: Any,
) -> Adapted:
    """Write a bundle from libFuzzer. Each source is a corpus folder, or a file such as a crash.

    `about` is what `BundleWriter` takes.

    `copies` maps seconds since the start to a copy of the corpus that was saved then. A file has the time of the first
    copy that holds it, else its own time less `start`.
    """
    paths = source_paths(sources)
    if (defined := named_definition(program).program).fixed_track is None:
        raise InputError(f"{defined.id} has no fixed track, and a libFuzzer corpus says nothing of a command line.")
    if start is None and not copies:
        raise InputError(
            "libFuzzer records no times. Give the campaign's start with --start, if the files still have their times, "
            "or copies of the corpus with --copy SECONDS=DIR."
        )
    start_ms = None if start is None else epoch_ms(start)
    about |= {"program": program, "budget_s": budget_s, "track": "fixed"}
    builder = BundleBuilder(out, about, tool="libFuzzer", family="fuzzer")
    with builder.writing("there is no file in the folders that were given."), DiskSet() as copied:
        for path, t_ms in _files(paths, copies or {}):
            with builder.case(path):
                digest = hashlib.sha256(data := read_input(path)).hexdigest()
                if digest in copied:
                    continue
                if t_ms is not None:
                    copied.add(digest)
                elif start_ms is None:
                    raise Inexpressible("no copy of the corpus holds it, and no start was given")
                elif (t_ms := mtime_ms(path) - start_ms) < 0:
                    builder.note("the file is older than the start, so its time is 0")
                origin = next((kind for kind in _ARTIFACTS if path.name.startswith(f"{kind}-")), "corpus")
                builder.writer.add_input(data, t_ms=max(t_ms, 0), id=builder.case_id(path.name), origin=origin)
    return builder.report()


def _files(sources: list[Path], copies: Mapping[float, StrPath]) -> Iterator[tuple[Path, int | None]]:
    for seconds in sorted(copies):
        yield from ((path, round(1000 * seconds)) for path in files_below(*source_paths(copies[seconds])))
    for source in sources:
        yield from ((path, None) for path in files_below(source))
