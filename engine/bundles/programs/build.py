"""A coverage build on disk, checked against its program's definition. Nothing here writes to it."""

import hashlib
import os
import posixpath
import re
import shlex
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from tracestore.arguments import StrPath
from tracestore.errors import InputError

if TYPE_CHECKING:
    from tracestore.engine.bundles.programs.definition import Program

# Bytes past ASCII count as printable, so that a build may lie under a folder with any name.
_TEXT = re.compile(rb"/[^\x00-\x1f\x7f]*")
_FLAGS = "-g -O0 -fprofile-arcs -ftest-coverage"


@dataclass(frozen=True, init=False)
class CoverageBuild:
    """A folder whose binary was compiled for coverage, with the notes of every object that it links."""

    folder: Path
    binary: Path
    compile_root: str
    """Where the folder was when it was compiled, as the binary spells it."""
    objects: tuple[str, ...]
    """The linked objects' `.gcda` files, relative to the compile root and so to `GCOV_PREFIX`."""
    digests: dict[str, str]
    staged: dict[str, str]
    """Sources that the notes name in one place and that lie in another: the first path, then the second."""
    program_id: str
    branch_total: int
    honours_markers: bool

    def __init__(self, folder: StrPath, program: "Program", compile_root: StrPath | None = None) -> None:
        binary = binary_of(folder, program.binary)
        folder = Path(folder).resolve()
        staged = _staged(folder, program)
        _refuse_counter_files(folder)
        content = read_file(binary)
        root, objects = _linked_objects(binary, content, folder, compile_root)
        notes = sorted(f"{_digest(read_file(folder / name))}  {name}\n" for name in map(notes_name, objects))
        vars(self).update(
            folder=folder,
            binary=binary,
            compile_root=root,
            objects=objects,
            digests={"binary_sha256": _digest(content), "gcno_set_sha256": _digest(os.fsencode("".join(notes)))},
            staged=staged,
            program_id=program.id,
            branch_total=program.branch_total,
            honours_markers=program.build.exclusion_markers != "ignored",
        )

    @property
    def prefix_strip(self) -> int:
        """The value for `GCOV_PREFIX_STRIP`."""
        return len(PurePosixPath(self.compile_root).parts) - 1


def binary_of(folder: StrPath, relative: str) -> Path:
    if not os.path.isdir(folder):  # noqa: PTH112
        raise InputError("there is no build here. Name the folder that the program was built in.", os.fspath(folder))
    binary = Path(folder).resolve() / relative
    if not os.path.isfile(binary):  # noqa: PTH113
        raise InputError(f"the build has no {relative}. Finish it, or name the folder that holds that.", str(folder))
    if not os.access(binary, os.X_OK):
        raise InputError("the binary is not executable. Give it its mode back with `chmod +x`.", str(binary))
    return binary


def notes_name(counter_file: str) -> str:
    return counter_file.removesuffix(".gcda") + ".gcno"


def not_linked(counter_file: str) -> InputError:
    return InputError("this is not the .gcda of an object that is linked into the binary", counter_file)


def read_file(path: Path) -> bytes:
    """The bytes of a regular file. Nothing else will do, since a pipe or a device could be read for ever."""
    try:
        if path.exists() and not path.is_file():
            raise InputError("it is not a regular file", str(path))
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", str(path)) from None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _staged(folder: Path, program: "Program") -> dict[str, str]:
    staged: dict[str, str] = {}
    for entry in program.build.stage_sources:
        source, target = str(PurePosixPath(entry.source)), str(PurePosixPath(entry.recorded_path))
        source = staged.get(source, source)
        if not os.path.isfile(folder / source):  # noqa: PTH113
            cause = "the definition's build.stage_sources names this file, and it is missing. Finish the build."
            raise InputError(cause, str(folder / source))
        present = folder / staged.get(target, target)
        if not os.path.lexists(present):
            staged[target] = source
        elif read_file(present) != read_file(folder / source):
            cause = f"the definition's build.stage_sources has this as a copy of {source}, but it differs. Remove it."
            raise InputError(cause, str(present))
    return staged


def _refuse_counter_files(folder: Path) -> None:
    found = [Path(place, name) for place, _, names in os.walk(folder) for name in names if name.endswith(".gcda")]
    if found:
        raise InputError(
            f"the build holds profile data from an earlier run, such as {min(found).relative_to(folder)}. "
            f"Remove it with: find {shlex.quote(str(folder))} -name '*.gcda' -delete"
        )


def _linked_objects(binary: Path, content: bytes, folder: Path, stated: StrPath | None) -> tuple[str, tuple[str, ...]]:
    """The compile root, and the profiles that the binary names below it."""
    paths = [os.fsdecode(text) for text in _TEXT.findall(content) if text.endswith(b".gcda")]
    if not paths:
        if content.startswith(b"#!"):
            raise InputError("it is a script, not the program. Name the program itself.", str(binary))
        raise InputError(f"it has no coverage counters. Compile and link it with {_FLAGS}.", str(binary))
    likely = _likely_root(paths, folder)
    if stated is not None:
        root = posixpath.normpath(Path(stated).absolute())
    else:
        # A compiler that was run through a link to the folder records the link's path.
        root = likely if likely and os.path.realpath(likely) == str(folder) else str(folder)
    advice = f"If the build was moved, give --compile-root {shlex.quote(likely)}" if likely not in (None, root) else ""
    prefix = root.rstrip("/") + "/"
    names = sorted({path.partition(prefix)[2] for path in paths if prefix in path})
    if not names:
        advice = advice or "Name the folder that holds the .gcno files, with --compile-root if it was moved."
        raise InputError(f"it was not compiled under {root}: it names {paths[0]}. {advice}", str(binary))
    if outside := [path for path in paths if prefix not in path]:
        cause = f"it links an object that was compiled outside {root}: {outside[0]}. Name a folder that holds them all."
        raise InputError(cause, str(binary))
    for name in names:
        if name.startswith("/") or ".." in name.split("/"):
            cause = f"it names {prefix}{name}. Compile again, with no `..` or `//` in the paths of the outputs."
            raise InputError(cause, str(binary))
        if not os.path.isfile(folder / notes_name(name)):  # noqa: PTH113
            advice = advice or f"Make the build again, with {_FLAGS}."
            raise InputError(f"the notes of a linked object are missing. {advice}", str(folder / notes_name(name)))
    return root, tuple(sorted({str(PurePosixPath(name)) for name in names}))


def _likely_root(paths: list[str], folder: Path) -> str | None:
    """The start that leaves the most paths naming notes in the folder."""
    roots = Counter(
        posixpath.normpath(path[: slash.start()] or "/")
        for path in paths
        for slash in re.finditer("/(?!/)", path)
        if os.path.isfile(folder / notes_name(path[slash.end() :]))  # noqa: PTH113
    )
    return max(roots, key=roots.__getitem__, default=None)
