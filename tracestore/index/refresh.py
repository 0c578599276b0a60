"""Bring the index up to date: copy it, add what is new, and rename the copy into place.

Nobody takes a lock. Two readers may do the same work, and whichever renames last leaves a whole, correct index.
"""

import contextlib
import os
import shutil
import tempfile
import time
from pathlib import Path

import duckdb

from tracestore.errors import StoreError
from tracestore.files.access import give_access_of
from tracestore.index import database
from tracestore.index.build import Builder, FileState, Outdated, indexed_segments
from tracestore.index.database import Connection, literal
from tracestore.index.rows import SegmentRow
from tracestore.log import layout
from tracestore.log.reader import SegmentGone

INDEX = "index.duckdb"

_SCRATCH_PREFIX = ".index-"
_ABANDONED_AFTER_S = 3600
_REWRITES_AWAITED_MAX = 10

Files = dict[str, FileState]
Attached = tuple[Connection, dict[str, SegmentRow]]


def survey(store: Path) -> Files:
    """The size and age of each segment."""
    folder, earlier = os.fspath(store / layout.SEGMENTS) + os.sep, None
    while True:
        names, files = layout.list_segments(store), {}
        for segment_id, name in names.items():
            try:
                status = os.stat(folder + name)  # noqa: PTH116  Paths are slow by the ten thousand.
            except FileNotFoundError:
                try:
                    status = os.stat(folder + segment_id + layout.SUFFIX)  # noqa: PTH116  Its writer has closed it.
                except FileNotFoundError:
                    continue
            except OSError as error:
                raise StoreError(f"cannot read {folder + name}: {error.strerror}") from None
            files[segment_id] = FileState(status.st_size, status.st_mtime_ns)
        # One that has gone since the listing may have been replaced by one that the listing missed.
        if len(files) == len(names) or names == earlier:
            return files
        earlier = names


def _attach(connection: Connection, path: Path, store: Path) -> Attached:
    """Open an index file read-only as `cache`. The connection keeps this snapshot whatever replaces the file."""
    connection.execute(f"ATTACH {literal(path)} AS cache (TYPE duckdb, READ_ONLY)")
    return connection, indexed_segments(connection, store)


def open_current(store: Path, files: Files, *, rebuild: bool = False) -> Attached:
    """Attach an index that covers `files`, making one if need be."""
    spare = None  # Connecting takes a quarter of a small update's time.
    if not rebuild and os.path.exists(store / INDEX):  # noqa: PTH110  It never raises.
        with contextlib.suppress(duckdb.Error, Outdated, TypeError):
            connection, indexed = _attach(database.connect(), store / INDEX, store)
            if not _grown(files, indexed):
                return connection, indexed
            spare = connection.execute("DETACH cache")
    # A store that is read-only or on a full disk is indexed in a temporary folder, and so is a folder with no log.
    failure: Exception | None = None
    for folder in [store, None] if files else [None]:
        try:
            return _update(store, folder, rebuild, spare)
        except (OSError, duckdb.Error) as error:
            failure, spare = error, None
    raise StoreError(f"cannot write an index for {store}, there or in {tempfile.gettempdir()}: {failure}")


def _grown(files: Files, indexed: dict[str, SegmentRow]) -> Files:
    """The segments that have something to add. Anything but growth means that the index is of another log."""
    if not indexed.keys() <= files.keys():
        raise Outdated
    grown = {}
    for segment_id, state in files.items():
        if (row := indexed.get(segment_id)) is not None:
            if state == (row.size, row.modified_ns):
                continue
            if row.sealed or row.problems != "[]" or state.size <= row.size:
                raise Outdated
        grown[segment_id] = state
    return grown


def _update(store: Path, folder: Path | None, rebuild: bool, spare: Connection | None) -> Attached:
    for _ in range(_REWRITES_AWAITED_MAX):
        with contextlib.suppress(SegmentGone):
            return _update_once(store, folder, rebuild, spare)
    return _update_once(store, folder, rebuild, spare)


def _update_once(store: Path, folder: Path | None, rebuild: bool, spare: Connection | None) -> Attached:
    with tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=folder, ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        copy = scratch / INDEX
        if rebuild or not _extend_copy(store, copy):
            copy = scratch / "rebuilt.duckdb"
            with Builder(store, copy) as builder:
                builder.add(survey(store))
        opened = _attach(spare or database.connect(), copy, store)
        if folder is not None:
            give_access_of(store / layout.SEGMENTS, copy)
            with contextlib.suppress(OSError):  # Windows will not rename a file that is open.
                copy.replace(store / INDEX)
            sweep(store)
        return opened


def _extend_copy(store: Path, copy: Path) -> bool:
    try:
        shutil.copyfile(store / INDEX, copy)
        with Builder(store, copy) as builder:
            # Surveyed after the copy, since another reader's index may be ahead of an earlier survey.
            builder.add(_grown(survey(store), builder.indexed))
    except (OSError, duckdb.Error, Outdated, TypeError):
        return False
    return True


def sweep(store: Path, idle_s: float = _ABANDONED_AFTER_S) -> None:
    """Remove what killed readers left behind. A live one that loses its copy starts again elsewhere."""
    for scratch in store.glob(_SCRATCH_PREFIX + "*"):
        with contextlib.suppress(OSError):
            if all(time.time() - path.stat().st_mtime >= idle_s for path in [scratch, *scratch.iterdir()]):
                shutil.rmtree(scratch)
