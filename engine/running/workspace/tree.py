"""What stands in a folder, and what has changed there since the last look. Paths are from the folder's top."""

import contextlib
import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from tracestore.errors import LimitError
from tracestore.events.files import CACHES
from tracestore.limits import FILE_BYTES_MAX, WATCHED_FILES_MAX

_PACKAGES = "node_modules"
_MARKS_OF_ENVIRONMENT = frozenset({"pyvenv.cfg", "conda-meta"})

# A file system's clock is coarse, so a file that has just been written can change again and keep its times.
_SETTLING_NS = 50_000_000
_KINDS = (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR)


class FileStat(NamedTuple):
    """What tells whether a file has changed."""

    mode: int
    size: int = 0
    modified_ns: int = 0
    changed_ns: int = 0
    inode: int = 0

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


StatChange = tuple[FileStat | None, FileStat | None]


class Tree:
    """A listing of a folder, which can be brought up to date."""

    def __init__(
        self,
        top: str,
        left_out: Collection[str] = (),
        closed: Iterable[str] = (),
        entering: Callable[[str], None] = lambda folder: None,
        tracked: Collection[str] = (),
    ) -> None:
        """`left_out` paths are not listed at all. `entering` is told of each folder just before it is read."""
        self.prefix = os.path.join(top, "")
        self.closed = set(closed)
        """Folders that are listed without what they hold."""
        self.nodes: dict[str, FileStat] = {}
        self._left_out, self._entering, self._tracked = left_out, entering, tracked
        self._entered: set[str] = set()
        self._listed_ns = time.time_ns()
        self._list("")

    def refresh(self, paths: Collection[str] | None) -> dict[str, StatChange]:
        """Look again at these paths and all inside them, or at everything. Gives those that may have changed."""
        unsettled_ns, self._listed_ns = self._listed_ns - _SETTLING_NS, time.time_ns()
        if paths is None:
            old, self.nodes = self.nodes, {}
            new = self._list("")
        else:
            outermost = [path for path in paths if not any(folder in paths for folder in folders_above(path))]
            old = self._remove(outermost)
            new = {path: node for one in outermost for path, node in self._add(one).items()}
        changed = [path for path, node in new.items() if node != old.get(path) or node.changed_ns > unsettled_ns]
        return {path: (old.get(path), new.get(path)) for path in (*changed, *(old.keys() - new.keys()))}

    def read(self, path: str, node: FileStat) -> bytes | None:
        return read(self.prefix + path, node.mode) if node.size <= FILE_BYTES_MAX else None

    def _remove(self, paths: list[str]) -> dict[str, FileStat]:
        removed = {path: self.nodes.pop(path) for path in paths if path in self.nodes}
        if folders := tuple(f"{path}/" for path, node in removed.items() if node.is_folder):
            removed |= {path: self.nodes.pop(path) for path in list(self.nodes) if path.startswith(folders)}
        return removed

    def _add(self, path: str) -> dict[str, FileStat]:
        folder = path.rpartition("/")[0]
        is_listed = not folder or (folder in self.nodes and folder not in self.closed)
        if not is_listed or path in self._left_out or (node := _node(self.prefix + path)) is None:
            return {}
        self.nodes[path] = node
        return {path: node, **(self._list(path) if node.is_folder else {})}

    def _list(self, start: str) -> dict[str, FileStat]:
        found: dict[str, FileStat] = {}
        waiting = [start]
        while waiting:
            folder = waiting.pop()
            inside = f"{folder}/" if folder else ""
            for name, node in self._inside(folder):
                if (path := inside + name) not in self._left_out:
                    found[path] = node
                    if stat.S_ISDIR(node.mode):
                        waiting.append(path)
            if len(found) + len(self.nodes) > WATCHED_FILES_MAX:
                raise LimitError(f"it holds over {WATCHED_FILES_MAX:,} files")
        self.nodes |= found
        return found

    def _inside(self, folder: str) -> list[tuple[str, FileStat]]:
        name = folder.rpartition("/")[2]
        if folder in self.closed or name in CACHES or (name == _PACKAGES and self._may_close(folder)):
            self.closed.add(folder)
            return []
        self._entering((self.prefix + folder).rstrip("/"))
        try:
            descriptor = os.open(self.prefix + folder, os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            return []
        try:
            names = os.listdir(descriptor)
            if folder and not _MARKS_OF_ENVIRONMENT.isdisjoint(names) and self._may_close(folder):
                self.closed.add(folder)
                return []
            self._entered.add(folder)
            return [(one, node) for one in names if (node := _node(one, descriptor))]
        finally:
            os.close(descriptor)

    def _may_close(self, folder: str) -> bool:
        """Whether a folder's insides may go unlisted. Not if listed ones would seem deleted, or if git tracks any."""
        return folder not in self._entered and not any(path.startswith(f"{folder}/") for path in self._tracked)


def folders_above(path: str) -> list[str]:
    """The folders that hold a path, the outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


def read(path: str, mode: int) -> bytes | None:
    """A file's content, or a link's target. None for a folder, and for what cannot be read."""
    try:
        if stat.S_ISLNK(mode):
            return os.fsencode(os.readlink(path))
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read()
    except OSError:
        return None


def holds_more(folder: str, count_max: int) -> bool:
    """Whether a folder has more entries than this at any depth, without counting further."""
    return next(islice(entries_in(folder), count_max, None), None) is not None


def entries_in(folder: str) -> Iterator[os.DirEntry[str]]:
    waiting = [folder]
    while waiting:
        with contextlib.suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)


def _node(path: str, folder: int | None = None) -> FileStat | None:
    try:
        found = os.lstat(path, dir_fd=folder)
    except OSError:
        return None
    if (kind := stat.S_IFMT(found.st_mode)) == stat.S_IFDIR:
        return FileStat(found.st_mode)  # Its times and size only echo what it holds.
    if kind not in _KINDS:
        return None
    return FileStat(found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)
