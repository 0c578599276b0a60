"""Turn a generator's plain Python values into a case and its blobs."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from typing import Any

from tracestore.engine.bundles.fields.limits import BLOB_BYTES_MAX
from tracestore.engine.bundles.fields.members import REF_PREFIX, to_base64
from tracestore.engine.bundles.fields.problems import Problem, shown
from tracestore.engine.bundles.format.models import Case, check_case
from tracestore.engine.bundles.format.rules import size_problems

Data = str | bytes | bytearray | memoryview
EntrySpec = Mapping[str, Any]


class Draft:
    """It goes through the case's JSON form, so it is held to just what a validator holds it to."""

    def __init__(self) -> None:
        self.blobs: dict[str, bytes] = {}
        self.problems: list[Problem] = []

    def case(
        self,
        members: dict[str, Any],
        argv: Iterable[Data],
        stdin: Data | None,
        files: Mapping[Any, Data | EntrySpec],
        env: Mapping[str, Data],
        cwd: Data,
    ) -> tuple[Case, frozenset[str]]:
        if isinstance(argv, Data):
            self.problems.append(Problem("`argv` is one string", 'Give a list, as in ["-d", "x.gz"]'))
            argv = []
        encoded = {
            "argv": [self._name(argument, "an argument") for argument in argv],
            "stdin": None if stdin is None else self._ref(stdin, "`stdin`"),
            "files": [self._entry(path, spec) for path, spec in files.items()],
            "env": {_text(name): self._name(value, f"the variable {shown(name)}") for name, value in env.items()},
            "cwd": self._name(cwd, "`cwd`"),
        }
        case, unsound, problems = check_case(members | encoded)
        self.problems += problems
        self.problems += size_problems(case, sum(len(self.blobs[ref]) for ref in case.refs()))
        return case, unsound

    def _entry(self, path: Data, spec: Data | EntrySpec) -> dict[str, Any]:
        given = spec if isinstance(spec, Mapping) else {"content": spec}
        entry: dict[str, Any] = {"kind": "file"}
        entry |= {name: value for name, value in given.items() if value is not None}
        if entry.pop("blob", None) is not None:
            self.problems.append(Problem(f"the entry {shown(path)} has `blob`", "Give its bytes as `content`"))
        if "content" in given or entry["kind"] in ("file", "fifo", "tty"):
            entry["blob"] = self._ref(entry.pop("content", None), f"the content of {shown(path)}")
        if "target" in entry:
            entry["target"] = self._name(entry["target"], f"the target of {shown(path)}")
        if isinstance(mode := entry.get("mode"), int):
            entry["mode"] = f"{mode:04o}"
        return entry | {"path": self._name(path, "a path")}

    def _ref(self, value: object, what: str) -> str:
        data = self._bytes(value, what)
        if len(data) > BLOB_BYTES_MAX:
            self.problems.append(Problem(f"{what} has over {BLOB_BYTES_MAX:,} bytes", "Make it smaller"))
        ref = REF_PREFIX + hashlib.sha256(data).hexdigest()
        self.blobs[ref] = data
        return ref

    def _name(self, value: object, what: str) -> str:
        return to_base64(self._bytes(os.fspath(value) if isinstance(value, os.PathLike) else value, what))

    def _bytes(self, value: object, what: str) -> bytes:
        if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value)
        if not isinstance(value, str):
            self.problems.append(Problem(f"{what} is {shown(value)}", "Give text or bytes"))
            return b"?"
        try:
            return value.encode(errors="surrogateescape")  # As Python decodes arguments and file names.
        except UnicodeEncodeError:
            self.problems.append(Problem(f"{what} holds half of a surrogate pair", "Give it as bytes"))
            return b"?"


def _text(name: str | bytes) -> str:
    return name.decode(errors="replace") if isinstance(name, bytes) else name
