"""Get what has been written onto the disk, so that it survives a loss of power."""

import contextlib
import os
import sys
from pathlib import Path

if sys.platform != "win32":
    import fcntl


def sync_file(descriptor: int) -> None:
    # On macOS `fsync` leaves the data in the drive's cache. Some of its file systems refuse to do more.
    if sys.platform == "darwin":
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder last."""
    with contextlib.suppress(OSError):  # Some systems cannot open or sync a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync_file(descriptor)
        finally:
            os.close(descriptor)
