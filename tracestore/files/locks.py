"""Advisory locks, which end with their process. Nobody ever waits for one."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from tracestore.files.access import give_access_of

if sys.platform != "win32":
    import fcntl


def try_lock(file: IO[Any]) -> bool | None:
    """Hold the file until it is closed. False if another holds it, and None where there are no locks.

    A file that is open only for reading is shared with other readers, since NFS allows it no other kind of lock.
    """
    if sys.platform == "win32":
        return None
    try:
        fcntl.flock(file, (fcntl.LOCK_EX if file.writable() else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


def is_abandoned(path: Path) -> bool:
    """Whether a segment's writer is known to be gone. A writer locks its file before it writes the first byte."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return bool(file.read(1) and try_lock(file))
    return False


def rename_and_close(file: IO[Any], path: Path, target: Path) -> None:
    """Rename a file and then close it, so that its lock lasts and it never looks abandoned under the old name."""
    if sys.platform == "win32":  # It cannot rename an open file.
        file.close()
    path.rename(target)
    file.close()


@contextlib.contextmanager
def claimed(path: Path) -> Iterator[bool]:
    """Hold a lock file for the block. False if a live process has it."""
    with path.open("a") as file:
        give_access_of(path.parent, path)
        yield try_lock(file) is not False
