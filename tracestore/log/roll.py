"""The roll of a run's writers: a small file in which each one that joins keeps the count of its events.

A count is kept in mapped memory. So it costs no system call, needs no room on a disk that has filled, and outlasts a
kill. A writer that cannot get on the roll removes it, which needs no room either.
"""

import contextlib
import mmap
import os
import struct
import weakref
from pathlib import Path

_ENTRY = struct.Struct("=8sQ")
_COUNT_BYTES = 8
_FLAGS = os.O_RDWR | os.O_APPEND | getattr(os, "O_BINARY", 0)


class Roll:
    """The hold that a run's opener has on its roll. The file lasts until `remove`, or as long as this does."""

    def __init__(self, path: str | None) -> None:
        """With no `path`, the file is in the temporary folder."""
        self.path = path or ""
        with contextlib.suppress(OSError):
            self.path = path or _temporary_path()
            with os.fdopen(os.open(self.path, _FLAGS | os.O_CREAT | os.O_EXCL, 0o600), "wb", buffering=0) as file:
                file.write(bytes(_ENTRY.size))  # This takes a block of the disk, which has room for some 250 more.
        self.remove = weakref.finalize(self, _remove, self.path, os.getpid())

    def counts(self) -> dict[str, int] | None:
        """Each writer's count. None if there may be a writer that is not on the roll."""
        try:
            entries = _ENTRY.iter_unpack(Path(self.path).read_bytes())
        except (OSError, struct.error):
            return None
        return {writer.decode(errors="replace"): count for writer, count in entries if count}


def enlist(path: str | None, writer: str) -> "memoryview | list[int]":
    """Put a writer on a roll. It is to keep its count in item 0 of what is returned."""
    if path is None:
        return [0]
    try:
        descriptor = os.open(path, _FLAGS)
        try:
            if os.write(descriptor, _ENTRY.pack(writer.encode(), 0)) < _ENTRY.size:
                raise OSError
            end = os.lseek(descriptor, 0, os.SEEK_CUR)
            start = (end - _ENTRY.size) // mmap.ALLOCATIONGRANULARITY * mmap.ALLOCATIONGRANULARITY
            return memoryview(mmap.mmap(descriptor, end - start, offset=start))[-_COUNT_BYTES:].cast("Q")
        finally:
            os.close(descriptor)
    except (OSError, ValueError):  # Or else there is none, since the run has ended.
        void(path)
        return [0]


def void(path: str) -> None:
    """Tell a run's opener that the roll may lack a writer."""
    with contextlib.suppress(OSError):
        Path(path).unlink()


def _temporary_path() -> str:
    import tempfile

    return f"{tempfile.gettempdir()}{os.sep}tracestore-roll-{os.urandom(12).hex()}"


def _remove(path: str, opener_pid: int) -> None:
    if os.getpid() == opener_pid:  # A forked child has a copy of the opener's objects.
        void(path)
