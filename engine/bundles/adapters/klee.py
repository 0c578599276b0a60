"""KLEE: every `.ktest` below a folder, with its variables and its time."""

import os
from collections.abc import Iterable, Mapping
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
from tracestore.engine.bundles.adapters.ktest import PosixModel, read_ktest
from tracestore.engine.bundles.fields.flaws import input_error, shown
from tracestore.engine.bundles.fields.limits import CASE_BYTES_MAX
from tracestore.engine.bundles.fields.strict_json import StrictJson
from tracestore.errors import InputError
from tracestore.files.reading import as_utf8, read_text
from tracestore.limits import MIB

# Room for the times of a million tests.
_TIMES_CHARS_MAX = 48 * MIB


def adapt_klee(
    sources: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    program: StrPath,
    budget_s: int,
    start: Moment | None = None,
    times: Mapping[str, int] | StrPath | None = None,
    as_written: bool = False,
    **about: Any,
) -> Adapted:
    """Write a bundle from KLEE. Each source is a folder or a test.

    `about` is what `BundleWriter` takes.

    `times`, or the JSON file that it names, maps a test's path below its source to milliseconds. Other tests have their
    file's time less `start`, which by default is the oldest test's.
    """
    tests = [
        (path, path.name if path == source else path.relative_to(source).as_posix())
        for source in source_paths(sources)
        for path in files_below(source)
        if path.suffix == ".ktest"
    ]
    known = _times(times, {name for _, name in tests})
    start_ms = min((mtime_ms(path) for path, _ in tests), default=0) if start is None else epoch_ms(start)
    builder = BundleBuilder(out, about | {"program": program, "budget_s": budget_s}, tool="KLEE", family="symbolic")
    with builder.writing("there is no .ktest file in the folders that were given."):
        for path, name in tests:
            with builder.case(path):
                model = PosixModel(read_ktest(read_input(path, 2 * CASE_BYTES_MAX)), as_written)
                t_ms = max(known.get(name, mtime_ms(path) - start_ms), 0)
                builder.add(name.removesuffix(".ktest"), t_ms, "klee", env=_variables(path), **model.case())
                if model.unused():
                    builder.note("objects that are no argument, file or stdin were left out")
                if known and name not in known:
                    builder.note("the times do not have the test, so its file's time was used")
    return builder.report()


def _times(times: Mapping[str, int] | StrPath | None, names: set[str]) -> dict[str, int]:
    given: Any = {} if times is None else times
    file = None if isinstance(given, Mapping) else str(given)
    if file is not None:
        given, flaws = StrictJson().parse(read_text(Path(file), _TIMES_CHARS_MAX).encode())
        if flaws:
            raise input_error(flaws, file)
    shape = 'Map each path below the source to whole milliseconds, as in {"test000001.ktest": 1500}.'
    if not isinstance(given, Mapping):
        raise InputError(f"the times are {shown(given)}. {shape}", file)
    for name, t_ms in given.items():
        if type(t_ms) is not int:
            raise InputError(f"the time of {shown(name)} is {shown(t_ms)}. {shape}", file)
    known = {os.path.normpath(name): t_ms for name, t_ms in given.items()}
    if times is not None and names and names.isdisjoint(known):
        raise InputError(f"the times name none of the tests, such as {shown(min(names))}. {shape}", file)
    return known


def _variables(test: Path) -> dict[str, bytes]:
    if not os.path.lexists(file := test.with_name(f"{test.name}.env")):
        return {}
    variables = {}
    for number, line in enumerate(as_utf8(read_input(file)).splitlines(), 1):
        name, equals, value = line.partition(b"=")
        if line.strip() and not line.startswith(b"#"):
            if not equals:
                raise Inexpressible(f"line {number} of {file.name} is not KEY=VALUE")
            variables[name.decode(errors="replace")] = value
    return variables
