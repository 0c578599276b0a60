"""Tell that a file has not changed, without reading it."""

import os
import time
from pathlib import Path
from typing import NamedTuple

# File systems keep time in ticks, and a second write within one tick leaves the same times.
_FINE_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000


class Stamp(NamedTuple):
    """What any write or replacement alters. A program can set `modified_ns` back, but not `changed_ns`."""

    size: int
    modified_ns: int
    changed_ns: int
    inode: int

    def is_settled(self) -> bool:
        """Whether a write from now on is sure to give another stamp."""
        tick = _FINE_TICK_NS if self.changed_ns % 10_000_000 else _COARSE_TICK_NS
        return self.changed_ns + tick < time.time_ns()


def stamp_of(path: Path | str) -> Stamp | None:
    """The stamp of what a path leads to, or None if there is nothing."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


class Stamps:
    """The paths that reading a file has depended on, each as it was before it was read."""

    def __init__(self) -> None:
        self.by_path: dict[str, Stamp | None] = {}
        self.are_enough = True
        """Whether reading would give the same again for as long as these stay the same."""

    def take(self, path: Path) -> None:
        stamp = self.by_path.setdefault(str(path.absolute()), stamp_of(path))
        self.are_enough &= stamp is None or stamp.is_settled()
