"""A coverage reader knows a build's branches, and measures which of them a case took."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from tracestore.engine.bundles.gcov.counters import Integers
from tracestore.engine.bundles.gcov.direct import DirectReader
from tracestore.engine.bundles.gcov.notes import read_notes
from tracestore.engine.bundles.gcov.records import compiler_of, damaged
from tracestore.engine.bundles.gcov.sources import SourceFiles
from tracestore.engine.bundles.programs.build import CoverageBuild, notes_name, read_file
from tracestore.errors import InputError


class CoverageReader(Protocol):
    """Turns a case's counter files into a count for each branch. It can be pickled, and shared between threads."""

    keys: Sequence[str]
    """The universe: every `file:line:block_id:branch_id`, in code-point order."""
    notice: str | None
    """What to tell the user when lcov does the measuring."""
    versions: dict[str, str | None]
    """The first version line of `lcov` and of `gcov`, or None for one that is not used."""

    def counts(self, counter_files: Mapping[str, bytes]) -> Integers:
        """How often each key was taken, from the `.gcda` files that a case wrote, by their names in `build.objects`.

        A key is covered when its count is above zero. It can be below: see `unreached`.
        """


def open_reader(build: CoverageBuild, *, lcov: bool = False) -> CoverageReader:
    """The reader for a build that has the branches of its definition. `lcov` uses lcov even where there is no need."""
    reader = unchecked_reader(build, SourceFiles(build), lcov=lcov)
    if len(reader.keys) != build.branch_total:
        raise InputError(
            f"this build has {len(reader.keys):,} branches, but the definition of {build.program_id} has "
            f"{build.branch_total:,}. The usual causes are another version of the source or of the compiler, flags "
            "other than -O0, and configure finding other features in the C library. Follow the definition's "
            "build.notes, or write a definition for this build with `tracestore bundle define`.",
            str(build.folder),
        )
    return reader


def unchecked_reader(build: CoverageBuild, sources: SourceFiles, *, lcov: bool = False) -> CoverageReader:
    """A reader with however many branches the build has. The files that it names are added to `sources`."""
    paths = {name: build.folder / notes_name(name) for name in build.objects}
    contents = {name: read_file(path) for name, path in paths.items()}
    compilers = {name: compiler_of(contents[name], str(path)) for name, path in paths.items()}
    first = build.objects[0]
    for name, compiler in compilers.items():
        if compiler != compilers[first]:
            cause = f"its format is not that of {notes_name(first)}. Make the whole build with one compiler."
            raise damaged(str(paths[name]), 4, cause)
    if (layout := compiler.layout) and not lcov:
        return DirectReader({name: read_notes(contents[name], str(paths[name]), layout) for name in paths}, sources)

    from tracestore.engine.bundles.gcov.lcov import LcovReader

    return LcovReader(build, compiler, sources)
