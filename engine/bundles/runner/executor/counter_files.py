"""Take the counter files that one case wrote, and leave nothing for the next to add to.

They are emptied and not removed, since making them again is a sixth of the cost of a small case.
"""

import os

from .folder import HeldFolder
from .messages import Fatal

_BYTES_MAX = 64 << 20
_FOREIGN = (
    "is no counter file of an object in the binary. If the program loads a library that was built for coverage, "
    "link that statically"
)


class CounterTree:
    """The folder that `GCOV_PREFIX` names, where a case writes its `.gcda` files."""

    def __init__(self, path: str, objects: tuple[str, ...]) -> None:
        self._folder = HeldFolder(path)
        self._objects = frozenset(objects)
        self._parents = {name[:place] for name in objects for place, char in enumerate(name) if char == "/"}
        self._latest: dict[str, bytes] = {}  # A message holds an object once, however often it is named.
        self._folder.enter()
        self._make(self._parents)

    def take(self) -> dict[str, bytes]:
        counter_files, pending, missing = {}, [""], set(self._parents)
        self._folder.enter()
        while pending:
            parent = pending.pop()
            for entry in list(os.scandir(parent or ".")):
                name = parent + entry.name
                if name in self._objects and entry.is_file(follow_symlinks=False):
                    if content := _taken(name):
                        counter_files[name] = self._latest[name] if content == self._latest.get(name) else content
                elif name in self._parents and entry.is_dir(follow_symlinks=False):
                    os.chmod(name, 0o755)
                    missing.remove(name)
                    pending.append(name + "/")
                else:
                    raise Fatal(f"it left {name!r} in the profile tree, which {_FOREIGN}")
        self._make(missing)
        self._latest = counter_files
        return counter_files

    @staticmethod
    def _make(folders: set[str]) -> None:
        """Make folders ahead of a case. Left to it, they would have its umask, which may shut out every later case."""
        for name in sorted(folders):
            os.mkdir(name, 0o755)


def _taken(name: str) -> bytes:
    try:
        descriptor = os.open(name, os.O_RDWR)
    except PermissionError:  # It was made under the case's own umask.
        os.chmod(name, 0o644)
        descriptor = os.open(name, os.O_RDWR)
    try:
        if (size := os.lseek(descriptor, 0, os.SEEK_END)) > _BYTES_MAX:
            raise Fatal(f"its counter file {name!r} is over the limit of {_BYTES_MAX >> 20} MiB")
        content = os.pread(descriptor, size, 0)
        os.ftruncate(descriptor, 0)
        return content
    finally:
        os.close(descriptor)
