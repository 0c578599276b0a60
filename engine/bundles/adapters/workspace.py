"""The files of an agent's machine, as far as its run shows them."""

import posixpath
import re
from dataclasses import dataclass, replace

from tracestore.engine.bundles.adapters.adapter import Inexpressible
from tracestore.engine.bundles.fields.limits import BLOB_BYTES_MAX


@dataclass(frozen=True)
class File:
    content: bytes
    mode: int | None = None


@dataclass(frozen=True)
class Folder:
    complete: bool = True
    """The run made it, and shows all that went into it."""


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Absent:
    """The run removed it."""


@dataclass(frozen=True)
class Unknown:
    why: str


Node = File | Folder | Link | Absent | Unknown

NOT_SHOWN = Unknown("the run does not show its content")


class Workspace:
    """Paths are absolute and normal."""

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}

    def get(self, path: str) -> Node | None:
        """None where the run says nothing of it."""
        if path in self._nodes:
            return self._nodes[path]
        while path != (path := posixpath.dirname(path)):
            if (parent := self._nodes.get(path)) is not None:
                return Absent() if parent in (Folder(), Absent()) else None
        return None

    def below(self, folder: str) -> dict[str, Node]:
        return {path: node for path, node in sorted(self._nodes.items()) if path.startswith(folder.rstrip("/") + "/")}

    def put(self, path: str, node: Node) -> None:
        for child in self.below(path):
            del self._nodes[child]
        self._nodes[path] = node
        # Tools that write a file make its folders.
        while not isinstance(node, Absent) and self.get(path := posixpath.dirname(path)) == Absent():
            self._nodes[path] = Folder()

    def read(self, path: str) -> bytes:
        if isinstance(node := self.get(path) or NOT_SHOWN, File):
            return node.content
        why = node.why if isinstance(node, Unknown) else "it is not a regular file"
        raise Inexpressible(f"it needs {posixpath.basename(path)}, and {why}")

    def write(self, path: str, content: bytes | Unknown, *, append: bool = False) -> None:
        before = self.get(path)
        if isinstance(before, Link):
            self.put(posixpath.normpath(posixpath.join(posixpath.dirname(path), before.target)), NOT_SHOWN)
        elif isinstance(content, Unknown):
            self.put(path, content)
        elif append and not isinstance(before, File | Absent):
            self.put(path, NOT_SHOWN)
        elif isinstance(before, File):
            content = before.content + content if append else content
            self.put(path, replace(before, content=content) if len(content) <= BLOB_BYTES_MAX else NOT_SHOWN)
        else:
            self.put(path, File(content))

    def doubt(self, text: str, who: str) -> None:
        """Something ran whose effects are not modelled. It may have added files, and changed those that it names."""
        names = set(re.findall(r"[\w.+@-]+", text))
        for path, node in self._nodes.items():
            name = posixpath.basename(path)
            if isinstance(node, Folder):
                self._nodes[path] = Folder(complete=False)
            elif isinstance(node, Absent):
                self._nodes[path] = Unknown(f"{who} may have made it")
            elif name in names or (name in text and not re.fullmatch(r"[\w.+@-]+", name)):
                self._nodes[path] = Unknown(f"{who} may have changed it")

    def doubt_below(self, folder: str, who: str) -> None:
        self._nodes |= dict.fromkeys(self.below(folder), Unknown(f"{who} may have changed it"))
