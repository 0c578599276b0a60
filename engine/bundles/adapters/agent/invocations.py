"""One run of the program by an agent, and the case that does the same with the files that it names."""

import os
import posixpath
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from tracestore.engine.bundles.adapters.adapter import Inexpressible
from tracestore.engine.bundles.adapters.agent.files import (
    NOT_SHOWN,
    Absent,
    File,
    FileState,
    Folder,
    KnownFiles,
    Symlink,
    Unseen,
)
from tracestore.engine.bundles.adapters.agent.syntax import Word
from tracestore.engine.bundles.fields.limits import TIMEOUT_MS_MAX
from tracestore.engine.bundles.format.rules import variable_flaw
from tracestore.values.redaction import PLACEHOLDER

_OPTION = re.compile(r"--?[\w-]+=|-[A-Za-z](?=.*[./])|")
# A path, or a name with an extension, but neither sed's s/a/b/ nor jq's .a.b.
_LIKE_A_FILE = re.compile(r"(?![sy]/.*/.*/)(/?([\w.+@-]+/)+[\w.+@-]*|/[\w.+@-]+|\w[\w.+@-]*\.[A-Za-z]\w{0,7})")
_EVERYWHERE = re.compile(r"/dev/(null|zero|full|stdin|stdout|stderr)")


class Stdin(NamedTuple):
    """What a command was given to read, and whether that came through a pipe."""

    content: bytes | Unseen
    pipe: bool

    def exact(self) -> bytes:
        if isinstance(self.content, Unseen):
            raise Inexpressible(self.content.why)
        return self.content


class Invocation(NamedTuple):
    """A command line that ran the program, before its files are gathered."""

    arguments: list[Word]
    variables: dict[str, Word]
    stdin: Stdin | None
    cwd: str
    timeout_ms: int | None


class CaseMaker:
    """Makes the case for one invocation.

    `printed` is the tool call's result, which may tell that a file was not there.
    """

    def __init__(self, files: KnownFiles, program_id: str, printed: str, note: Callable[[str], None]) -> None:
        self._files, self._program_id, self._printed, self._note = files, program_id, printed, note
        self._entries: dict[str, dict[str, Any]] = {}
        self._sources: dict[str, str] = {}
        self._cwd, self._moved = "/", False

    def case(self, invocation: Invocation) -> dict[str, Any]:
        self._cwd, words = invocation.cwd, [word.exact() for word in invocation.arguments]
        argv = [self._argument(word, before) for word, before in zip(words, ["", *words], strict=False)]
        if self._program_id in ("ls", "du") and all(word.startswith("-") for word in words):
            self._argument(".", "")
        env = {
            name: b"" if variable_flaw(name, b"") else os.fsencode(value.exact())
            for name, value in invocation.variables.items()
        }
        stdin = None if invocation.stdin is None else invocation.stdin.exact()
        case = {"argv": list(map(os.fsencode, argv)), "stdin": stdin, "files": self._entries, "env": env}
        contents = [entry.get("content", b"") for entry in self._entries.values()]
        if any(PLACEHOLDER.search(os.fsdecode(data)) for data in [*map(os.fsencode, argv), stdin or b"", *contents]):
            raise Inexpressible("part of its input was redacted")
        for name in [name for name, value in env.items() if PLACEHOLDER.search(os.fsdecode(value))]:
            self._note(f"the variable {name} was dropped, as it was redacted")
            del env[name]
        if self._moved:
            self._note("a path outside the working directory was moved into the case's root")
        timeout_ms = min(invocation.timeout_ms or TIMEOUT_MS_MAX, TIMEOUT_MS_MAX)
        return case | {"stdin_pipe": bool(invocation.stdin and invocation.stdin.pipe), "timeout_ms": timeout_ms}

    def _argument(self, word: str, before: str) -> str:
        """The argument as the case has it. Any file that it names is brought into the case."""
        option = match[0] if (match := _OPTION.match(word)) else ""
        name = word.removeprefix(option)
        if not name or name.startswith("-") or _EVERYWHERE.fullmatch(name) or (name, self._program_id) == (".", "jq"):
            return word
        path = "/" + posixpath.normpath(posixpath.join(self._cwd, name)).lstrip("/")
        if (node := self._files.get(path)) is None:
            is_output = (option.rstrip("=") or before) in ("-o", "--output")
            was_missing = re.search(rf"{re.escape(name)}\W{{1,4}}No such file", self._printed)
            names_a_file = _LIKE_A_FILE.fullmatch(name) or name in (".", "..") or self._files.below(path)
            if is_output or was_missing or not names_a_file:
                return word
        if isinstance(node, Absent):
            return word
        if name.startswith("/") or ".." in name.split("/"):
            inside = posixpath.relpath(path, self._cwd)
            name = path[1:] if inside.split("/")[0] == ".." else inside
            self._moved = True
        self._bring(path, posixpath.normpath(name), node or NOT_SHOWN)
        return option + name

    def _bring(self, path: str, name: str, node: FileState) -> None:
        if name in self._sources:
            if self._sources[name] != path:
                raise Inexpressible(f"two of its files would both be {name}")
            return
        self._sources[name] = path
        match node:
            case File(content, mode):
                self._entries[name] = {"kind": "file", "content": content, "mode": mode}
            case Symlink(target) if not target.startswith("/"):
                self._entries[name] = {"kind": "symlink", "target": target}
                path, name = (posixpath.normpath(posixpath.join(at, "..", target)) for at in (path, name))
                self._bring(path, name, self._files.get(path) or NOT_SHOWN)
            case Folder(complete=True):
                if name != ".":
                    self._entries[name] = {"kind": "dir"}
                for child, inner in self._files.below(path).items():
                    self._bring(child, posixpath.normpath(name + child.removeprefix(path)), inner)
            case Unseen() | Symlink() | Folder():
                raise Inexpressible(f"it needs {name}, and {(node if isinstance(node, Unseen) else NOT_SHOWN).why}")
