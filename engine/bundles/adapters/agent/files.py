"""The files of an agent's machine, as far as its run shows them, and what common commands do to them."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from tracestore.engine.bundles.adapters.adapter import Inexpressible
from tracestore.engine.bundles.fields.limits import BLOB_BYTES_MAX

_READERS = """: [ [[ test true false exit set sleep wait pwd which type date echo printf cat head tail wc od hexdump
    file stat ls du diff cmp grep egrep fgrep rg jq bc cut tr nl seq yes strings base64 md5sum sha1sum sha256sum
    zcat"""
_READS_ONLY = frozenset(_READERS.split())
_WRITES = {"sed": r"-[a-zA-Z]*i.*|--in-place.*", "gawk": "inplace", "awk": "inplace", "sort": "-o.*|--output.*"}
_GZIP_READS = re.compile(r"-[a-zA-Z0-9]*[ctlhV][a-zA-Z0-9]*|--(stdout|to-stdout|test|list|help|version)")


@dataclass(frozen=True)
class File:
    content: bytes
    mode: int | None = None


@dataclass(frozen=True)
class Folder:
    complete: bool = True
    """Whether the run made it, and shows all that went into it."""


@dataclass(frozen=True)
class Symlink:
    target: str


@dataclass(frozen=True)
class Absent:
    """What is known not to be there, since the run removed it."""


@dataclass(frozen=True)
class Unseen:
    """Content that the run does not show exactly, and why."""

    why: str


FileState = File | Folder | Symlink | Absent | Unseen

NOT_SHOWN = Unseen("the run does not show its content")


class KnownFiles:
    """The state of each path that the run has touched. Paths are absolute and normal."""

    def __init__(self) -> None:
        self._nodes: dict[str, FileState] = {}

    def get(self, path: str) -> FileState | None:
        """A path's state, or None where the run says nothing of it."""
        if path in self._nodes:
            return self._nodes[path]
        while path != (path := posixpath.dirname(path)):
            if (parent := self._nodes.get(path)) is not None:
                return Absent() if parent in (Folder(), Absent()) else None
        return None

    def below(self, folder: str) -> dict[str, FileState]:
        return {path: node for path, node in sorted(self._nodes.items()) if path.startswith(folder.rstrip("/") + "/")}

    def put(self, path: str, node: FileState) -> None:
        for child in self.below(path):
            del self._nodes[child]
        self._nodes[path] = node
        # Tools that write a file make its folders.
        while not isinstance(node, Absent) and self.get(path := posixpath.dirname(path)) == Absent():
            self._nodes[path] = Folder()

    def read(self, path: str) -> bytes:
        if isinstance(node := self.get(path) or NOT_SHOWN, File):
            return node.content
        why = node.why if isinstance(node, Unseen) else "it is not a regular file"
        raise Inexpressible(f"it needs {posixpath.basename(path)}, and {why}")

    def write(self, path: str, content: bytes | Unseen, *, append: bool = False) -> None:
        before = self.get(path)
        if isinstance(before, Symlink):
            self.put(posixpath.normpath(posixpath.join(posixpath.dirname(path), before.target)), NOT_SHOWN)
        elif isinstance(content, Unseen):
            self.put(path, content)
        elif append and not isinstance(before, File | Absent):
            self.put(path, NOT_SHOWN)
        elif isinstance(before, File):
            content = before.content + content if append else content
            self.put(path, replace(before, content=content) if len(content) <= BLOB_BYTES_MAX else NOT_SHOWN)
        else:
            self.put(path, File(content))

    def doubt(self, text: str, who: str) -> None:
        """Allow for something whose effects are not modelled.

        It may have added files, and changed those that it names.
        """
        names = set(re.findall(r"[\w.+@-]+", text))
        for path, node in self._nodes.items():
            name = posixpath.basename(path)
            if isinstance(node, Folder):
                self._nodes[path] = Folder(complete=False)
            elif isinstance(node, Absent):
                self._nodes[path] = Unseen(f"{who} may have made it")
            elif name in names or (name in text and not re.fullmatch(r"[\w.+@-]+", name)):
                self._nodes[path] = Unseen(f"{who} may have changed it")

    def doubt_below(self, folder: str, who: str) -> None:
        self._nodes |= dict.fromkeys(self.below(folder), Unseen(f"{who} may have changed it"))


def changes_files(name: str, arguments: list[str]) -> bool | None:
    """Whether a command writes files, or None for one that is not known."""
    if name in ("gzip", "gunzip"):
        return not any(map(_GZIP_READS.fullmatch, arguments))
    if name in _WRITES:
        return any(re.fullmatch(_WRITES[name], argument) for argument in arguments)
    return False if name in _READS_ONLY else None


def apply_to_files(files: KnownFiles, name: str, arguments: list[str], resolve: Callable[[str], str]) -> bool:
    """Change the files as a command did. Returns False for a command, or a use of one, that is not modelled."""
    flags = set("".join(word[1:] for word in arguments if word.startswith("-")))
    operands = [word for word in arguments if not word.startswith("-")]
    paths = list(map(resolve, operands))
    match name, paths:
        case "mkdir", _ if flags <= set("pv"):
            for path in paths:
                if files.get(path) in (None, Absent()) and not files.below(path):
                    files.put(path, Folder())
        case "rm", _ if flags <= set("rRfv"):
            for path in paths:
                if flags & set("rR") or not isinstance(files.get(path), Folder):
                    files.put(path, Absent())
        case "touch", _ if not flags:
            for path in paths:
                if files.get(path) in (None, Absent()):
                    files.put(path, File(b""))
        case "chmod", [_, *changed] if not flags and re.fullmatch(r"0?[0-7]{3}|a?\+x", operands[0]):
            for path in changed:
                if isinstance(node := files.get(path), File):
                    mode = (0o644 if node.mode is None else node.mode) | 0o111
                    files.put(path, replace(node, mode=int(operands[0], 8) if operands[0].isdigit() else mode))
                else:
                    files.put(path, NOT_SHOWN)
        case "ln", [_, path] if flags in ({"s"}, {"s", "f"}) and not isinstance(files.get(path), Folder):
            files.put(path, Symlink(operands[0]))
        case "cp" | "mv", [source, target] if flags <= set("fv") and isinstance(node := files.get(source), File):
            if isinstance(files.get(target), Folder) or operands[1].endswith(("/", ".")) or files.below(target):
                target = posixpath.join(target, posixpath.basename(source))
            if name == "mv":
                files.put(source, Absent())
            files.put(target, node)
        case _:
            return False
    return True
