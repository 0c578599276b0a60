"""Private folders for drafts and copies. One that a killed process left goes when the next is made beside it."""

import contextlib
import os
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tracestore.files.access import hide_from_git
from tracestore.files.locks import is_abandoned, try_lock

_LOCK = ".lock"
# A lock may not show across machines, and a folder has none for its first moment.
_ABANDONED_AFTER_S = 24 * 3600


@contextlib.contextmanager
def scratch_folder(prefix: str, parent: Path | None = None) -> Iterator[Path]:
    """Give a folder that only this user can enter, in `parent` or the temporary folder, and remove it afterwards."""
    folder, maker = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)), os.getpid()
    try:
        with (folder / _LOCK).open("wb", buffering=0) as lock:
            try_lock(lock)
            lock.write(_machine())
            _sweep(folder, re.compile(re.escape(prefix) + r"[a-z0-9_]{8}"))
            hide_from_git(folder)
            yield folder
    finally:
        if os.getpid() == maker:  # A forked child leaves it to its parent.
            shutil.rmtree(folder, ignore_errors=True)


def sweep(prefix: str, parent: Path | None = None) -> None:
    """Remove the scratch folders that killed processes have left, as making one does."""
    with contextlib.suppress(OSError), scratch_folder(prefix, parent):
        pass


def _sweep(own: Path, names: re.Pattern[str]) -> None:
    with contextlib.suppress(OSError):
        for name in filter(names.fullmatch, os.listdir(own.parent)):  # noqa: PTH208  The folder may be large.
            with contextlib.suppress(OSError):
                folder = own.with_name(name)
                if folder != own and folder.lstat().st_uid == own.stat().st_uid and _is_left_behind(folder):
                    shutil.rmtree(folder)


def _is_left_behind(folder: Path) -> bool:
    if (lock := folder / _LOCK).exists() and lock.read_bytes() == _machine():
        return is_abandoned(lock)
    return all(time.time() - path.lstat().st_mtime > _ABANDONED_AFTER_S for path in [folder, *folder.rglob("*")])


def _machine() -> bytes:
    return f"{socket.gethostname()}\n".encode(errors="replace")
