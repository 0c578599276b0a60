"""KLEE's `.ktest` file, and the arguments, files and standard input that its POSIX model's objects stand for."""

import os
import re
import stat
import string
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from tracestore.engine.bundles.adapters.adapter import Inexpressible
from tracestore.engine.bundles.fields.flaws import shown

_MAGICS = (b"KTEST", b"BOUT\n")

_OPTION = re.compile(rb"--?([a-z-]+)")
_DROPPED = {"sym-stdout": 0, "fd-fail": 0, "save-all-writes": 0, "max-fail": 1, "bout-file": 1}
# The objects of the model itself and of the dropped options.
_OF_THE_MODEL = re.compile(r"model_version|stdout([-_]stat)?|\w+_fail")
_STAT = struct.Struct("<16xQI44xq8xq48x")


class KTest(NamedTuple):
    """The command line that KLEE was given, and the bytes that it chose for each symbolic object."""

    arguments: list[bytes]
    objects: list[tuple[str, bytes]]


class _Cursor:
    def __init__(self, data: bytes) -> None:
        self._data, self._place = data, 0

    def take(self, size: int) -> bytes:
        start, self._place = self._place, self._place + size
        if self._place > len(self._data):
            raise Inexpressible(f"it is cut short: {size:,} bytes are due at byte {start:,}, of {len(self._data):,}")
        return self._data[start : self._place]

    def number(self) -> int:
        return int.from_bytes(self.take(4), "big")

    def string(self) -> bytes:
        return self.take(self.number())


def read_ktest(data: bytes) -> KTest:
    if not data.startswith(_MAGICS):
        raise Inexpressible("it does not start as a KLEE test does")
    cursor = _Cursor(data)
    cursor.take(len(_MAGICS[0]))
    if not 1 <= (version := cursor.number()) <= 3:
        raise Inexpressible(f"it has version {version}, and only 1 to 3 are read")
    arguments = [cursor.string() for _ in range(cursor.number())]
    if version >= 2:
        cursor.take(8)  # Two counts of symbolic arguments, which the command line also gives.
    objects = [(cursor.string().decode(errors="replace"), cursor.string()) for _ in range(cursor.number())]
    return KTest(arguments, objects)


class _Stat(NamedTuple):
    links: int = 1
    mode: int = stat.S_IFREG | 0o644
    atime: int | None = None
    mtime: int | None = None


class PosixModel:
    """Makes a case of a test's objects. Unless `as_written`, it is what klee-replay would have run, quirks included."""

    def __init__(self, test: KTest, as_written: bool) -> None:
        self._words, self._objects, self._as_written = iter(test.arguments[1:]), list(test.objects), as_written

    def case(self) -> dict[str, Any]:
        argv: list[bytes] = []
        file_count = file_size = stdin_size = 0
        for word in self._words:
            found = _OPTION.fullmatch(word)
            option = found[1].decode() if found else ""
            match option:
                case "sym-arg":
                    argv.append(self._argument(*self._numbers(option, 1)))
                case "sym-args":
                    argv += self._arguments(*self._numbers(option, 3))
                case "sym-files":
                    file_count, file_size = self._numbers(option, 2)
                case "sym-stdin":
                    [stdin_size] = self._numbers(option, 1)
                case _ if option in _DROPPED:
                    for _ in range(_DROPPED[option]):
                        next(self._words, None)
                case _:
                    argv.append(word)
        if not self._as_written:
            argv = [b"A" if len(word) == 2 and word.startswith(b"A") else word for word in argv]
        if file_count > len(string.ascii_uppercase):
            raise Inexpressible(f"it has {file_count:,} symbolic files, and there are names for 26")
        entries = {name: self._file(name, file_size) for name in string.ascii_uppercase[:file_count]}
        files = {name: entry for name, entry in entries.items() if entry}
        return {"argv": argv, "files": files, **(self._stdin(stdin_size, files) if stdin_size else {})}

    def unused(self) -> list[str]:
        """The objects that `case` has left over: those that the program or its harness made symbolic."""
        return [name for name, _ in self._objects if not _OF_THE_MODEL.fullmatch(name)]

    def _numbers(self, option: str, count: int) -> list[int]:
        words = [next(self._words, b"") for _ in range(count)]
        if not all(word.isdigit() and len(word) < 11 for word in words):
            numbers = "number" if count == 1 else "numbers"
            raise Inexpressible(f"its --{option} is not followed by {count} {numbers}")
        return list(map(int, words))

    def _next(self, pattern: str) -> bytes | None:
        found = (place for place, (name, _) in enumerate(self._objects) if re.fullmatch(pattern, name))
        place = next(found, None)
        return None if place is None else self._objects.pop(place)[1]

    def _sized(self, pattern: str, size: int, what: str) -> bytes:
        if (data := self._next(pattern)) is None:
            raise Inexpressible(f"it has no object for {what}")
        if len(data) != size:
            raise Inexpressible(f"the object for {what} has {len(data):,} bytes, not {size:,}")
        return data

    def _argument(self, size: int) -> bytes:
        return self._sized(r"arg[0-9]+", size + 1, "a symbolic argument")[:size].partition(b"\0")[0]

    def _arguments(self, least: int, most: int, size: int) -> Iterator[bytes]:
        count = least if least == most else int.from_bytes(self._sized("n_args", 4, "n_args"), "little")
        if not least <= count <= most:
            raise Inexpressible(f"its n_args is {count:,}, outside {least:,} to {most:,}")
        return (self._argument(size) for _ in range(count))

    def _stat(self, pattern: str) -> _Stat:
        data = self._next(pattern)
        return _Stat(*_STAT.unpack(data)) if data and len(data) == _STAT.size else _Stat()

    def _file(self, name: str, size: int) -> dict[str, Any] | None:
        data, status = self._sized(f"{name}[-_]data", size, f"the file {name}"), self._stat(f"{name}[-_]data[-_]stat")
        kind, mode = stat.S_IFMT(status.mode), status.mode & 0o777 or None
        if kind == stat.S_IFDIR:
            return {"kind": "dir", "mode": mode}
        if not self._as_written and (kind == stat.S_IFLNK or status.links > 1):
            link = "a symbolic link" if kind == stat.S_IFLNK else "a file with hard links"
            raise Inexpressible(f"{shown(name)} is {link}, which klee-replay does not reproduce (see --as-written)")
        if kind == stat.S_IFLNK:
            return {"kind": "symlink", "target": os.fsdecode(data.partition(b"\0")[0])}
        if kind == stat.S_IFCHR:
            return {"kind": "tty", "content": data}
        if kind == stat.S_IFIFO and not self._as_written:
            return None
        return {"kind": "file", "content": data, "mode": mode, "atime": status.atime, "mtime": status.mtime}

    def _stdin(self, size: int, files: dict[str, Any]) -> dict[str, Any]:
        data, status = self._sized("stdin", size, "stdin"), self._stat("stdin[-_]stat")
        match stat.S_IFMT(status.mode):
            case stat.S_IFLNK if not self._as_written:
                raise Inexpressible("stdin is a symbolic link, which klee-replay does not reproduce (see --as-written)")
            case stat.S_IFDIR:
                files["fd0"] = {"kind": "dir", "mode": status.mode & 0o777 or None}
                return {}
            case stat.S_IFCHR:
                return {"stdin": data, "stdin_tty": True}
            case stat.S_IFIFO | 0:
                return {"stdin": data, "stdin_pipe": True}
        return {"stdin": data, "stdin_atime": status.atime, "stdin_mtime": status.mtime}
