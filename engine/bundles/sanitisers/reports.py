"""From what a sanitiser printed to signatures."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tracestore.engine.bundles.sanitisers.kinds import asan_kind, ubsan_kind

UNKNOWN = "?"

_LINE_CHARS_MAX = 4096
_ASAN = re.compile(r"ERROR: AddressSanitizer:? (.*)")
_UBSAN = re.compile(r":\d+:\d+: runtime error: (.*)")
_NO_START = re.compile("error while loading shared libraries|ASan runtime does not come first|ASan cannot proceed")
_FRAME = re.compile(r"\s*#(\d+) 0x[0-9a-f]+ +(?:in (.*))?")
_POSITION = re.compile(r"(?::\d+){1,2}$")


class Signature(NamedTuple):
    sanitizer: str
    kind: str
    frame: str
    """`file:function`, of the innermost frame in the program's own sources."""


class Tree:
    """The program's own sources: where they were compiled, and their paths below that."""

    def __init__(self, root: str, files: Iterable[str]) -> None:
        self.root = root.rstrip("/") + "/"
        self._by_name = defaultdict(list)
        for file in sorted(files, key=lambda file: (file.count("/"), file)):
            self._by_name[posixpath.basename(file)].append(file)

    def relative(self, path: str) -> str | None:
        """A relative path starts from wherever the compiler ran, so it is matched by its end."""
        if (path := posixpath.normpath(path)).startswith("/"):
            return path.removeprefix(self.root) if path.startswith(self.root) else None
        end = "/" + re.sub(r"^(?:\.\./)+", "", path)
        return next(
            (file for file in self._by_name.get(posixpath.basename(path), ()) if f"/{file}".endswith(end)), None
        )

    def split(self, text: str) -> tuple[str, str | None]:
        """What stands before the path that ends `text`, and that path if it is ours. Either may hold spaces."""
        if (start := text.find(self.root)) >= 0 and text[start - 1 : start] != "(":
            return text[:start].strip(), self.relative(text[start:])
        if " /" not in (spaced := f" {text}"):
            for space in re.finditer(" ", spaced):
                if file := self.relative(text[space.start() :]):
                    return text[: space.start()].strip(), file
        return "", None


def is_worth_logging(stderr: str) -> bool:
    """Worth keeping in the log."""
    return "ERROR: AddressSanitizer" in stderr or ": runtime error: " in stderr or never_started(stderr)


def never_started(stderr: str) -> bool:
    return bool(_NO_START.search(stderr))


def findings(stderr: str, tree: Tree) -> Iterator[tuple[Signature, str]]:
    """Each with its message."""
    lines = [line[:_LINE_CHARS_MAX] for line in stderr.splitlines()]
    starts = [place for place, line in enumerate(lines) if _ASAN.search(line) or _UBSAN.search(line)]
    for start, stop in zip(starts, [*starts[1:], len(lines)], strict=False):
        frame = next(filter(None, (_frame(text, tree) for text in _next_stack(lines[start + 1 : stop]))), None)
        if asan := _ASAN.search(lines[start]):
            yield Signature("asan", asan_kind(asan[1]), frame or UNKNOWN), asan[1]
        elif ubsan := _UBSAN.search(lines[start]):
            file = tree.split(lines[start][: ubsan.start()])[1]
            yield (
                Signature("ubsan", ubsan_kind(ubsan[1]), frame or (f"{file}:{UNKNOWN}" if file else UNKNOWN)),
                ubsan[1],
            )


def _next_stack(lines: list[str]) -> Iterator[str]:
    has_begun = False
    for line in lines:
        frame = _FRAME.match(line)
        if has_begun and (frame is None or frame[1] == "0"):
            return
        if frame:
            has_begun = True
            yield (frame[2] or "").rstrip()


def _frame(text: str, tree: Tree) -> str | None:
    located = _POSITION.sub("", text)
    if located == text and f" {tree.root}" not in text:  # With no line, only an absolute path is surely a source's.
        return None
    function, file = tree.split(located)
    return f"{file}:{_without_parameters(function)}" if file and function else None


def _without_parameters(function: str) -> str:
    bare, depth = re.sub(r"\)(?: ?(?:const|volatile|&&?|\[clone [^]]*\]))+$", ")", function), 0
    for place in range(len(bare) - 1, 0, -1) if bare.endswith(")") else ():
        depth += (bare[place] == ")") - (bare[place] == "(")
        if depth == 0:
            return bare if bare[:place].endswith("operator") and bare[place:] == "()" else bare[:place]
    return function
