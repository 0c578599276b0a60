"""An archive as a store: a temporary copy that lasts as long as the process."""

import atexit
import contextlib
from pathlib import Path

from tracestore.archive import kept
from tracestore.archive.container import Unpacked, unpack
from tracestore.archive.integrity import discrepancies
from tracestore.errors import InputError, StoreError
from tracestore.files.scratch import scratch_folder
from tracestore.values import printable

_CAUSE_CHARS_MAX = 300


def open_archive(path: Path) -> Path:
    """A folder with an archive's log, or an error if it fails its manifest.

    Every reader but `verify` comes through here, so no page, report or copy is ever made of runs that were changed.
    """
    cache, key = kept.cache_for(path), kept.key_of(path)
    if cache and key and (cache / key).exists() and kept.restore(cache / key, folder := _lasting_folder(cache)):
        return folder
    unpacked = unpack(path, _lasting_folder(cache))
    _refuse_if_changed(unpacked)
    if cache and key and key == kept.key_of(path):
        kept.keep(path, unpacked.folder, cache / key)
    return unpacked.folder


def _refuse_if_changed(unpacked: Unpacked) -> None:
    path = unpacked.path
    try:
        problem = next(discrepancies(unpacked), None)
    except StoreError as error:
        raise InputError(str(error), printable(path)) from None
    if problem:
        found = printable(f"{problem.kind} {problem.name}: {problem.cause}")[:_CAUSE_CHARS_MAX]
        raise InputError(
            f"it has been changed or damaged since it was made ({found}). See `tracestore verify`", printable(path)
        )


def unchecked_copy(path: Path) -> Unpacked:
    return unpack(path, _lasting_folder(None))


def _lasting_folder(parent: Path | None) -> Path:
    """A folder for as long as the process lasts, since results are read lazily and may outlive their store."""
    cleanup = contextlib.ExitStack()
    atexit.register(cleanup.close)
    return cleanup.enter_context(scratch_folder(kept.IN_USE_PREFIX, parent))
