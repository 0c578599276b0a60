"""Source files: the name that each has in a key, and the lines that it excludes.

Paths are those of the machine that compiled. What lay under the compile root is looked up in the build's folder, so
whatever is at the compile root now has no say.
"""

import os
import posixpath
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tracestore.engine.bundles.programs.build import CoverageBuild
from tracestore.errors import InputError

_LINKS_MAX = 40

_MARKERS = (b"LCOV_EXCL_", b"LCOV_EXCL_BR_", b"LCOV_EXCL_EXCEPTION_BR_")


class SourceFile(NamedTuple):
    """A source file: its name in branch keys, and the lines whose branches it excludes."""

    name: str
    file: Path
    """Where it can be read on this machine."""
    excluded: set[int]


class SourceFiles:
    """The source files of one build that have been met so far."""

    def __init__(self, build: CoverageBuild) -> None:
        self._build, self._root = build, PurePosixPath(build.compile_root)
        # A build that was compiled through a link to its folder has two names.
        self._roots = [self._root, *([build.folder] if Path(self._root).resolve() == build.folder else [])]
        self._paths_by_name: dict[str, str] = {}
        self.by_path: dict[str, SourceFile] = {}

    def add(self, path: str) -> SourceFile:
        """The source file at a path, which is as a tracefile gives it after `SF:`."""
        if path not in self.by_path:
            resolved = self._resolve(PurePosixPath(path))
            name, file = self._name(PurePosixPath(path), resolved), self._file(resolved)
            if (other := self._paths_by_name.setdefault(name, path)) != path:
                advice = "Compile again, with one path to each source file."
                raise InputError(f"{other} and {path} would both be {name} in branch keys. {advice}")
            self.by_path[path] = SourceFile(name, file, self._excluded(file) if self._build.honours_markers else set())
        return self.by_path[path]

    def _name(self, path: PurePosixPath, resolved: PurePosixPath) -> str:
        parts = path.parts
        if inside := self._inside(resolved):
            path = inside
        elif self._root.name in parts[:-1]:
            path = PurePosixPath(*parts[len(parts) - parts[-2::-1].index(self._root.name) - 1 :])
        # Keys go into JSON, which has no room for bytes that are not UTF-8.
        return os.fsencode(path).decode(errors="backslashreplace")

    def _inside(self, path: PurePosixPath) -> PurePosixPath | None:
        return next((path.relative_to(root) for root in self._roots if path.is_relative_to(root)), None)

    def _file(self, path: PurePosixPath) -> Path:
        inside = self._inside(path)
        return Path(path) if inside is None else self._build.folder / self._build.staged.get(str(inside), inside)

    def _resolve(self, path: PurePosixPath) -> PurePosixPath:
        """Follow links, reading those below the compile root from the build's folder."""
        done, ahead, links = PurePosixPath("/"), list(reversed(path.parts)), 0
        while ahead:
            if done == PurePosixPath("/") and tuple(reversed(ahead))[: len(self._root.parts)] == self._root.parts:
                done, ahead = self._root, ahead[: -len(self._root.parts)]
                continue
            part = ahead.pop()
            done = done.parent if part == ".." else done / part
            if links < _LINKS_MAX and os.path.islink(file := self._file(done)):  # noqa: PTH114
                ahead += reversed((done.parent / file.readlink()).parts)
                done, links = PurePosixPath("/"), links + 1
        return done

    def _excluded(self, file: Path) -> set[int]:
        try:
            if file.exists() and not file.is_file():
                raise OSError(0, "it is not a regular file")
            return excluded_lines(file.read_bytes(), str(file))
        except OSError as error:
            raise InputError(
                f"cannot look for exclusion markers in this source file: {error.strerror}. Put it back, name a copy "
                'of it in the definition\'s build.stage_sources, or set build.exclusion_markers to "ignored".',
                str(file),
            ) from None


def as_gcov_spells(spelling: str) -> str:
    """A path as gcov spells it.

    gcov drops `.`, and drops `..` only after a folder that it can find, which under lcov means an absolute one.
    """
    return posixpath.normpath(spelling) if spelling.startswith("/") else str(PurePosixPath(spelling))


def as_lcov_spells(spelling: str, directory: str) -> str:
    return "/" + posixpath.normpath(PurePosixPath(directory, spelling)).lstrip("/")


def excluded_lines(text: bytes, path: str) -> set[int]:
    """The lines whose branches a source file excludes with lcov's markers.

    A section takes in the line that starts it, but not the line that stops it. Sections do not nest. The markers for
    exception branches exclude every branch of their lines. That is what the lcov 1.15 and 1.16 of Debian and Ubuntu
    do, and so the specification's toolchain, although lcov's manual says that the other branches stay.
    """
    excluded: set[int] = set()
    if _MARKERS[0] not in text:
        return excluded
    started: dict[bytes, int] = {}
    for number, line in enumerate(text.split(b"\n"), 1):
        for kind in _MARKERS:
            if kind + b"STOP" in line:
                started.pop(kind, None)
            elif kind + b"START" in line:
                started.setdefault(kind, number)
        if started or any(kind + b"LINE" in line for kind in _MARKERS):
            excluded.add(number)
    if started:
        kind, number = next(iter(started.items()))
        advice = 'End the section, or set build.exclusion_markers to "ignored" in the definition.'
        raise InputError(f"{kind.decode()}START has no {kind.decode()}STOP after it. {advice}", path, number)
    return excluded
