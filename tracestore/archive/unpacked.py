"""An archive as a store: a temporary copy that lasts as long as the process."""

import atexit
import contextlib
from pathlib import Path

from tracestore.archive.container import Unpacked, unpack
from tracestore.archive.integrity import discrepancies
from tracestore.errors import InputError, StoreError
from tracestore.files.scratch import scratch_folder
from tracestore.values import printable

_CAUSE_CHARS_MAX = 300


def open_archive(path: Path) -> Unpacked:
    """Unpack an archive, or refuse one that fails its manifest.

    Every reader but `verify` comes through here, so no page, report or copy is ever made of runs that were changed.
    """
    unpacked = unchecked_copy(path)
    try:
        problem = next(discrepancies(unpacked), None)
    except StoreError as error:
        raise InputError(str(error), printable(path)) from None
    if problem:
        found = printable(f"{problem.kind} {problem.name}: {problem.cause}")[:_CAUSE_CHARS_MAX]
        raise InputError(
            f"it has been changed or damaged since it was made ({found}). See `tracestore verify`", printable(path)
        )
    return unpacked


def unchecked_copy(path: Path) -> Unpacked:
    """Unpack an archive for as long as the process lasts, since results are read lazily and may outlive their store."""
    cleanup = contextlib.ExitStack()
    atexit.register(cleanup.close)
    return unpack(path, cleanup.enter_context(scratch_folder("tracestore-archive-")))
