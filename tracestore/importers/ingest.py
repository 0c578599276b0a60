"""Import files into a store. A file's runs arrive together or not at all."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tracestore.errors import InputError
from tracestore.files.reading import refuse_bomb
from tracestore.importers.conversion import Conversion, KnownRuns
from tracestore.importers.formats import Formats
from tracestore.importers.protocol import NotATrace
from tracestore.importers.trace_file import TraceFile
from tracestore.limits import MIB
from tracestore.log.layout import SEGMENTS
from tracestore.log.writer import Segment, write_failure
from tracestore.values import printable
from tracestore.values.redaction import Redactor

_SPOOL_IN_MEMORY_BYTES = 4 * MIB
_DATA_SUFFIXES = {".json", ".jsonl", ".ndjson", ".eval", ".traj"}


class Note(msgspec.Struct, frozen=True):
    """Something to tell the user about a file, or with no `path` about a plug-in."""

    path: str | None
    text: str


class ImportReport(msgspec.Struct):
    """What an import added, left out and could not read."""

    runs: int = 0
    """Runs that were added."""
    revised: int = 0
    """How many of those are another revision, or a further part, of a run that the store had."""
    duplicates: int = 0
    """Runs that the store already had."""
    refused: int = 0
    """Runs from another store or an archive that stay out, since they were pruned from this store."""
    files: int = 0
    """Files that were read to their end."""
    skipped: list[str] = []
    """Files inside a folder that are not traces."""
    notes: list[Note] = []
    """What was not understood, in files that were imported all the same, and plug-ins that do not work."""
    errors: list[InputError] = []
    """One for each file that could not be read, and so added nothing."""


class _Settings(NamedTuple):
    store: Path
    format: str | None
    overrides: Mapping[str, Any]
    redactor: Redactor | None
    readable: Callable[[Path], Path]


def ingest(
    store: Path,
    paths: Sequence[Path],
    format: str | None,
    overrides: Mapping[str, Any],
    known: Callable[[], KnownRuns],
    redactor: Redactor | None,
) -> ImportReport:
    """Import files and folders. `overrides` replace fields of each run's start. What is `known` is counted and left
    out.
    """
    consumed: set[Path] = set()
    with contextlib.ExitStack() as cleanup:
        settings = _Settings(store, format, overrides, redactor, cache(lambda path: _copy_of_pipe(path, cleanup)))
        while True:
            job = _ImportPass(settings, known(), consumed)
            try:
                for path in paths:
                    job.add(path)
                # A file may turn out to be part of a later one's run. Nothing is in the store yet, so start again.
                if consumed.isdisjoint(job.read):
                    return job.finish()
            except OSError as error:
                raise write_failure(store, error) from error
            finally:
                job.discard()


class _ImportPass:
    """One pass over the paths. It stages a segment, which reaches the store only at `finish`."""

    def __init__(self, settings: _Settings, known: KnownRuns, consumed: set[Path]) -> None:
        self._settings = settings
        self._known = known
        self._consumed = consumed
        self._segment: Segment | None = None
        self._report = ImportReport()
        self._skipped: dict[str, Path] = {}
        self._added: set[str] = set()
        self._formats = Formats(self._complain)
        self._importer = self._formats.named(settings.format) if settings.format else None
        self.read: set[Path] = set()
        """The files that gave runs or an error."""

    def add(self, path: Path) -> None:
        if not os.path.isdir(path):  # noqa: PTH112  Unlike Path.is_dir, it never raises.
            self._add_file(path, None)
            return
        errors = len(self._report.errors)
        found = [self._add_file(file, path) for file in self._walk(path)]
        if not any(found) and len(self._report.errors) == errors:
            self._refuse(path, InputError("the folder holds no trace files"))

    def finish(self) -> ImportReport:
        if self._segment is not None:
            self._segment.seal()
            self._segment = None
        self._report.skipped = [name for name, path in self._skipped.items() if path not in self._consumed]
        return self._report

    def discard(self) -> None:
        if self._segment is not None:
            self._segment.abandon()
            with contextlib.suppress(OSError):
                self._segment.path.unlink()

    def _walk(self, folder: Path) -> Iterator[Path]:
        def refuse(error: OSError) -> None:
            self._refuse(Path(error.filename), InputError(str(error.strerror)))

        for parent, folders, files in os.walk(folder, onerror=refuse):
            folders[:] = sorted(
                name for name in folders if name[0] != "." and not _same(Path(parent, name), self._settings.store)
            )
            yield from (Path(parent, name) for name in sorted(files) if name[0] != ".")

    def _complain(self, text: str) -> None:
        if (note := Note(None, printable(text))) not in self._report.notes:
            self._report.notes.append(note)

    def _refuse(self, path: Path, error: InputError) -> None:
        name = printable(path)
        if error.path not in (None, name):
            error = InputError(f"a file that it refers to cannot be read: {error}")
        error.path = name
        self._report.errors.append(error.with_traceback(None))

    def _add_file(self, path: Path, folder: Path | None) -> bool:
        """Import one file, and say whether it is a trace file."""
        if (real := Path(os.path.realpath(path))) in self._consumed:
            return True
        importer = None
        try:
            with TraceFile(path).blamed():
                if folder and not path.is_file():
                    raise NotATrace("not a regular file")
                file = TraceFile(path if path.is_file() else self._settings.readable(path), printable(path), folder)
                refuse_bomb(file.path)
                importer = self._importer or self._formats.detect(file)
            self._convert(Conversion(file, importer, self._known, self._settings.overrides))
        except InputError as error:
            is_unclaimed = importer is None or self._importer is not None
            is_data = not _DATA_SUFFIXES.isdisjoint(map(str.lower, path.suffixes))
            if folder and (isinstance(error, NotATrace) or (is_unclaimed and not is_data)):
                self._skipped[printable(path)] = real
                return False
            self._refuse(path, error)
        else:
            self._consumed |= file.consumed - {real}
            self._report.notes += [Note(file.name, text) for text in file.notes]
        self.read.add(real)
        return True

    def _convert(self, conversion: Conversion) -> None:
        store, report = self._settings.store, self._report
        with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES, dir=str(store)) as spool:
            for run in conversion.lines(self._settings.redactor):
                spool.write(run)
            spool.seek(0)
            while lines := spool.readlines(64 * 1024):
                self._segment = self._segment or Segment(store / SEGMENTS, staged=True)
                self._segment.append(b"".join(lines))
        again = len(conversion.added & self._added)  # A run in parts counts once, however many files hold them.
        self._added |= conversion.added & conversion.in_parts
        report.files += 1
        report.runs += len(conversion.added) - again
        report.revised += conversion.commit() - again
        report.duplicates += conversion.runs - len(conversion.added | conversion.refused)
        report.refused += len(conversion.refused)


def _copy_of_pipe(path: Path, cleanup: contextlib.ExitStack) -> Path:
    """A file with a pipe's content. A file is read more than once, which a pipe such as /dev/stdin does not allow."""
    if path.exists() and not path.is_fifo():
        raise InputError("this is not a file, a folder or a pipe")
    with path.open("rb") as pipe:
        copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "piped")
        with copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
    return copy


def _same(folder: Path, store: Path) -> bool:
    return folder.name == store.name and folder.resolve() == store.resolve()
