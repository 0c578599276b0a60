"""Lay out a sandbox's files: which folders are throwaway, and how each is made so.

An overlay costs nothing. Where one cannot be had, the run's own folders are copied whole. Home and temporary folders
may be vast, so there only the small things are copied, which is where programs keep their state.
"""

import contextlib
import os
import re
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from tracestore.engine.running.sandbox.bubblewrap import TEMPORARY_FOLDERS, in_place, overlay
from tracestore.engine.running.workspace.tree import entries_in
from tracestore.errors import InputError
from tracestore.limits import MIB

_OF_THE_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/etc", "/boot", "/nix", "/gnu", "/snap", "/lost+found")
_OF_THE_KERNEL = ("/proc", "/dev", "/sys")
# Root owns these, and needs no capability to write to them.
_KERNEL_SETTINGS = [f"/proc/{name}" for name in ("sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi", "asound")]
_STATE_VARIABLE = re.compile(r"HOME|TMPDIR|XDG_[A-Z]+_HOME|CODEX_HOME|CLAUDE_CONFIG_DIR|GEMINI_CLI_HOME|UV_CACHE_DIR")
# These only say who a user is, and without them a user from a directory service has no name.
NAME_SERVICES = ("/run/nscd/", "/var/run/nscd/", "/run/systemd/userdb/", "/var/lib/sss/pipes/nss")

# Without overlays: what is copied of one thing in a home or temporary folder, and of all the things in one folder.
_SMALL_FILES_MAX, _SMALL_BYTES_MAX = 1_000, 16 * MIB
_COPIED_FILES_MAX, _COPIED_BYTES_MAX = 3_000, 64 * MIB
_OVERLAID_MAX = 40
_COPIERS = 4
_PIECES_MAX = 500
_PIECES_DEEP_MAX = 2


class _Copy(NamedTuple):
    folder: Path
    children: Sequence[Path]
    target: Path
    is_strict: bool

    def make(self) -> None:
        command = ["cp", "-a", "--reflink=auto", "-t", str(self.target), "--", *map(str, self.children)]
        done = subprocess.run(command, capture_output=True, env={**os.environ, "LC_ALL": "C"})
        # What the user cannot read, the agent could not read either.
        problems = [line for line in os.fsdecode(done.stderr).splitlines() if "Permission denied" not in line]
        if self.is_strict and problems:
            raise InputError(f"it cannot be copied for the sandbox: {problems[0]}", str(self.folder))


class Layout:
    """Works out the mounts of one sandbox, and the copies that they need."""

    def __init__(self, scratch: Path, *, has_overlays: bool) -> None:
        """Copies are made in `scratch`."""
        self._scratch, self._has_overlays, self._numbers = scratch, has_overlays, count()
        self._mount_points = _mount_points()
        self._throwaway: dict[Path, bool] = {}
        """The mounts so far, and whether each is throwaway."""
        self._words: list[str] = []
        self._copies: list[_Copy] = []

    def build(self, own: Sequence[Path], store: Path, environment: Mapping[str, str], *, is_closed: bool) -> list[str]:
        """bubblewrap's options. `own` are the run's folders, which need not exist."""
        tops = [str(path) for path in Path("/").iterdir() if str(path) not in ("/proc", "/dev")]
        self._words = in_place(tops, "--ro-bind-try" if is_closed else "--dev-bind-try")
        self._words += ["--proc", "/proc", "--dev", "/dev"]
        if is_closed and os.geteuid() == 0:
            self._words += in_place(_KERNEL_SETTINGS)
        if is_closed and self._has_overlays:
            self._read_only_overlays(Path("/"), 0)
        present = [path for path in own if path.is_dir()]
        places = {store, *(_nearest(path) for path in own if path not in present)}
        if is_closed:
            places |= _state_folders(environment)
            places |= {_neighbourhood(path) if self._has_overlays else path.parent for path in present}
        for path in sorted({*places, *present}):
            if path == Path("/") or not path.is_dir() or str(path) in _OF_THE_KERNEL:
                continue
            if path in present:
                self._whole(path, store)
            elif not self._is_throwaway(path) or (path != store and self._is_foreign(path)):
                self._in_part(path, 0)
        for path in own:
            if path not in present:
                self._mount(path, ["--bind", str(self._new_folder()), str(path)])
        if is_closed:
            for path in _sockets(self._mount_points):
                if not self._is_throwaway(path):  # A read-only mount does not keep anyone from a socket.
                    self._words += ["--ro-bind", os.devnull, str(path)]
        return self._words

    def copied(self, files: Iterable[Path]) -> list[str]:
        """Options that put a copy in the place of each of these files, where it is real."""
        words = []
        for path in files:
            if not self._is_throwaway(path) and os.path.isfile(path):  # noqa: PTH113  It never raises.
                copy = self._copy(path.parent, [path], is_strict=False) / path.name
                words += ["--bind-try", str(copy), str(path)]
        return words

    def make_copies(self) -> None:
        """Fill the folders that the options name."""
        with ThreadPoolExecutor(_COPIERS + 1) as pool:
            list(pool.map(_Copy.make, self._copies))

    def _read_only_overlays(self, folder: Path, depth: int) -> None:
        """Cover folders with overlays, since a named pipe can be written to on a mount that is only read-only."""
        for child in _children(folder)[:_OVERLAID_MAX]:
            if (
                str(child).startswith(_OF_THE_SYSTEM)
                or not _is_folder(child)
                or not os.access(child, os.R_OK | os.X_OK)
            ):
                continue
            if child.stat().st_dev != folder.stat().st_dev:
                continue  # Another file system may not bear one.
            if self._can_overlay(child):
                self._mount(child, [*overlay(str(child)), "--remount-ro", str(child)], is_throwaway=False)
            elif depth == 0:
                self._read_only_overlays(child, 1)

    def _whole(self, folder: Path, store: Path) -> None:
        if self._can_overlay(folder) and not _holds_others_files(folder):
            if not self._is_throwaway(folder) or self._is_foreign(folder):
                self._overlay(folder)
            return
        self._mount(
            folder, ["--bind", str(self._copy(folder, [one for one in folder.iterdir() if one != store])), str(folder)]
        )
        self._throwaway[store] = False

    def _in_part(self, folder: Path, depth: int) -> None:
        if self._can_overlay(folder):
            self._overlay(folder)
            return
        children = [child for child in _children(folder)[:_PIECES_MAX] if child != self._scratch.parent]
        small = _small(child for child in children if not self._has_overlays or not _is_folder(child))
        self._mount(folder, ["--bind", str(self._copy(folder, small, is_strict=False)), str(folder)])
        for child in (child for child in children if child not in small):
            is_state = any(part.startswith(".") for part in child.parts[-depth - 1 :]) and depth < _PIECES_DEEP_MAX
            if _is_folder(child) and (self._can_overlay(child) or is_state):
                self._in_part(child, depth + 1)
            else:
                self._mount(child, in_place([str(child)]), is_throwaway=False)

    def _overlay(self, folder: Path) -> None:
        mode = f"{stat.S_IMODE(folder.stat().st_mode):o}"
        self._mount(folder, [*overlay(str(folder)), "--chmod", mode, str(folder)])

    def _mount(self, path: Path, words: list[str], *, is_throwaway: bool = True) -> None:
        self._throwaway = {known: flag for known, flag in self._throwaway.items() if not known.is_relative_to(path)}
        self._throwaway[path] = is_throwaway
        self._words += words

    def _copy(self, folder: Path, children: Sequence[Path], *, is_strict: bool = True) -> Path:
        copy = self._new_folder()
        for start in range(min(len(children), _COPIERS)):  # One `cp` keeps only one core busy.
            self._copies.append(_Copy(folder, children[start::_COPIERS], copy, is_strict))
        copy.chmod(stat.S_IMODE(folder.stat().st_mode) | stat.S_IRWXU)
        return copy

    def _new_folder(self) -> Path:
        (folder := self._scratch / str(next(self._numbers))).mkdir()
        return folder

    def _mount_of(self, path: Path) -> Path | None:
        return next((one for one in (path, *path.parents) if one in self._throwaway), None)

    def _is_throwaway(self, path: Path) -> bool:
        return (mount := self._mount_of(path)) is not None and self._throwaway[mount]

    def _is_foreign(self, path: Path) -> bool:
        """Whether the way to it, within its mount, leads through another user's folder. No write gets past one."""
        mount = self._mount_of(path)
        return not all(map(_is_own, (one for one in (path, *path.parents) if mount in one.parents)))

    def _can_overlay(self, folder: Path) -> bool:
        """Whether a folder can have an overlay, which would not show what is mounted inside it."""
        return self._has_overlays and not any(folder in point.parents for point in self._mount_points)


def _state_folders(environment: Mapping[str, str]) -> set[Path]:
    named = [value for name, value in environment.items() if _STATE_VARIABLE.fullmatch(name) and value]
    folders = (*TEMPORARY_FOLDERS, tempfile.gettempdir(), os.path.expanduser("~"), *named)  # noqa: PTH111
    return {_nearest(Path(os.path.realpath(folder))) for folder in folders}


def _nearest(path: Path) -> Path:
    return next(one for one in (path, *path.parents) if os.path.isdir(one))  # noqa: PTH112  It never raises.


def _neighbourhood(folder: Path) -> Path:
    """The widest folder around this one that the user could write in. An agent's `../notes` should work as it did."""
    while len(folder.parts) > 2 and _is_own(folder) and os.access(folder.parent, os.W_OK):
        folder = folder.parent
    return folder


def _is_own(path: Path) -> bool:
    found = path.stat()
    return os.geteuid() == 0 or (found.st_uid, found.st_gid) == (os.geteuid(), os.getegid())


def _holds_others_files(folder: Path) -> bool:
    """Whether it holds a file of another user or group, which an overlay in a user namespace cannot change."""
    if os.geteuid() == 0:
        return False
    others = ["(", "!", "-uid", str(os.geteuid()), "-o", "!", "-gid", str(os.getegid()), ")"]
    found = subprocess.run(["find", folder, "-mindepth", "1", *others, "-print", "-quit"], capture_output=True)
    return bool(found.stdout)


def _children(folder: Path) -> list[Path]:
    """What a folder holds: hidden things first, and then the newest."""
    ranked = []
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                found = entry.stat(follow_symlinks=False)
                if stat.S_IFMT(found.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                    ranked.append((not entry.name.startswith("."), -found.st_mtime, Path(entry.path)))
    return [path for _, _, path in sorted(ranked)]


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not path.is_symlink()  # noqa: PTH112  It never raises.


def _small(paths: Iterable[Path]) -> list[Path]:
    """The paths that are cheap to copy, as long as all of them together are. A link always is."""
    small, files_left, bytes_left = [], _COPIED_FILES_MAX, _COPIED_BYTES_MAX
    for path in paths:
        files_max, bytes_max = min(files_left, _SMALL_FILES_MAX), min(bytes_left, _SMALL_BYTES_MAX)
        with contextlib.suppress(OSError):
            inside = list(islice(entries_in(str(path)), files_max + 1)) if _is_folder(path) else []
            if len(inside) > files_max:
                continue
            size = sum(entry.stat(follow_symlinks=False).st_size for entry in inside) or path.lstat().st_size
            if size <= bytes_max or path.is_symlink():
                small.append(path)
                files_left, bytes_left = files_left - len(inside), max(bytes_left - size, 0)
    return small


def _mount_points() -> list[Path]:
    fields = (line.split(b" ")[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    unescaped = (re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), field) for field in fields)
    return [Path(os.fsdecode(field)) for field in unescaped]


def _sockets(mount_points: Iterable[Path]) -> Iterator[Path]:
    """The sockets that this machine's services listen on, such as Docker's, and those mounted from another's."""
    rows = (line.split(maxsplit=7) for line in os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines()[1:])
    paths = {row[7] for row in rows if len(row) == 8 and row[7].startswith("/")}
    paths |= {str(point) for point in mount_points if point.suffix == ".sock"}
    for path in sorted({Path(os.path.realpath(path)) for path in paths if not path.startswith(NAME_SERVICES)}):
        with contextlib.suppress(OSError):
            if path.is_socket() and not path.is_relative_to("/dev"):
                yield path
