"""An archive as a store: a temporary copy that lasts as long as the process."""

import atexit
import os
import shutil
import tempfile
import warnings
from itertools import islice
from pathlib import Path

from tracestore.archive.container import Unpacked, unpack
from tracestore.archive.integrity import discrepancies
from tracestore.errors import DamageWarning, InputError, StoreError
from tracestore.values import printable

_WARNINGS_MAX = 10


def open_archive(path: Path, *, quiet: bool = False) -> Unpacked:
    """Unpack an archive for as long as the process lasts, since results are read lazily and may outlive their store."""
    folder = Path(tempfile.mkdtemp(prefix="tracestore-archive-"))
    atexit.register(_remove, folder, os.getpid())
    unpacked = unpack(path, folder)
    if quiet:
        return unpacked
    for problem in islice(discrepancies(unpacked), _WARNINGS_MAX):
        warnings.warn(f"{path}, {problem.kind} {problem.name}: {problem.cause}", DamageWarning, stacklevel=3)
    return unpacked


def open_intact(path: Path) -> Unpacked:
    """Unpack an archive, or refuse one that was changed. Once runs are copied out, no manifest could show that."""
    unpacked = open_archive(path, quiet=True)
    try:
        is_changed = any(discrepancies(unpacked))
    except StoreError as error:
        raise InputError(str(error), printable(path)) from None
    if is_changed:
        raise InputError("it has been changed or damaged since it was made. See `tracestore verify`", printable(path))
    return unpacked


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
