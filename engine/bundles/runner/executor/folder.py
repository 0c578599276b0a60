"""Lay out a case's files, and remove whatever it leaves.

Nothing here can be led outside the folder: every parent is made as a real directory first, every name is created
exclusively, links come last, and no process of a case is alive meanwhile.
"""

import contextlib
import os
from collections.abc import Container

from .feeds import Feeds
from .messages import CaseLaunch, Times

_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW


class HeldFolder:
    """A folder that is held by its descriptor, since a case may put something else at its path."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        self._mode = os.fstat(self._descriptor).st_mode & 0o7777
        self._own = frozenset(os.listdir(self._descriptor))  # Mount points.

    def enter(self) -> None:
        os.fchmod(self._descriptor, self._mode)
        os.fchdir(self._descriptor)

    def empty(self) -> None:
        self.enter()
        _empty_current(self._own)


def _empty_current(kept: Container[str]) -> None:
    """Empty the current folder. It goes by changing folder, so that neither depth nor a path's length is a limit."""
    pending = [[name for name in os.listdir() if name not in kept]]
    entered: list[str] = []
    while pending[-1] or entered:
        if not pending[-1]:
            pending.pop()
            os.chdir("..")
            os.rmdir(entered.pop())
        elif not _removed(name := pending[-1].pop()):
            os.chmod(name, 0o700)
            os.chdir(name)
            entered.append(name)
            pending.append(os.listdir())


def _removed(name: str) -> bool:
    try:
        os.rmdir(name)
    except NotADirectoryError:
        os.unlink(name)
    except OSError:
        return False
    return True


def lay_out(launch: CaseLaunch, feeds: Feeds, *, stdin_in_cwd: bool) -> int:
    """Fill the current folder, go to the case's own, and give its standard input."""
    directories = _directories(launch)
    for path in (b"root", b"home", b"tmp"):
        os.mkdir(path, 0o700)
    os.chdir(b"root")
    for path in directories:
        os.mkdir(path, 0o700)
    for path, kind, content, mode, times in launch.entries:
        if kind == "file":
            _write(path, content, mode, times)
        elif kind == "fifo":
            feeds.fifo(path, mode, content)
        elif kind == "tty":
            os.symlink(os.ttyname(feeds.terminal(content, raw=False)), path)
    for path, kind, target, *_ in launch.entries:
        if kind == "symlink":
            os.symlink(target, path)
    stdin = _stdin(launch, feeds, stdin_in_cwd)
    for path, kind, _, mode, _ in sorted(launch.entries, reverse=True):
        if kind == "dir":
            os.chmod(path, mode)
    os.chdir(launch.cwd)
    return stdin


def _directories(launch: CaseLaunch) -> list[bytes]:
    """The directories to make, parents first. Paths are checked again here, whatever has checked them before."""
    found: set[bytes] = set()
    for path, kind, *_ in launch.entries:
        parts = path.split(b"/")
        if not {b"", b".", b".."}.isdisjoint(parts):
            raise ValueError(f"the path {path!r} is not below the case's root")
        found.update(b"/".join(parts[:depth]) for depth in range(1, len(parts) + (kind == "dir")))
    if launch.cwd != b"." and launch.cwd not in found:
        raise ValueError(f"the cwd {launch.cwd!r} is not a directory of the case")
    return sorted(found)


def _stdin(launch: CaseLaunch, feeds: Feeds, in_cwd: bool) -> int:
    if launch.stdin is None:
        return feeds.own(os.open(os.devnull, os.O_RDONLY))
    if launch.stdin_kind == "pipe":
        return feeds.input_pipe(launch.stdin)
    if launch.stdin_kind == "tty":
        return feeds.terminal(launch.stdin, raw=True)
    path = launch.cwd + b"/fd0"
    path = path if in_cwd and not os.path.lexists(path) else b"../stdin"
    _write(path, launch.stdin, 0o644, launch.stdin_times)
    return feeds.own(os.open(path, os.O_RDWR if in_cwd else os.O_RDONLY))


def _write(path: bytes, content: bytes, mode: int, times: Times) -> None:
    descriptor = os.open(path, _NEW, 0o600)
    try:
        while content:
            content = content[os.write(descriptor, content) :]
        os.fchmod(descriptor, mode)
        if times != (None, None):
            now = os.fstat(descriptor).st_mtime
            with contextlib.suppress(OSError, OverflowError):
                os.utime(descriptor, (now if times[0] is None else times[0], now if times[1] is None else times[1]))
    finally:
        os.close(descriptor)
