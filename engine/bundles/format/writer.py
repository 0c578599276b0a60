"""Write bundles: `BundleWriter` for a generator, and `write_bundle` for cases that are already in a bundle's form."""

import contextlib
import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import msgspec

from tracestore.arguments import StrPath
from tracestore.engine.bundles.fields import limits
from tracestore.engine.bundles.fields.flaws import Flaw, input_error, shown
from tracestore.engine.bundles.fields.limits import BLOB_BYTES_MAX
from tracestore.engine.bundles.fields.members import REF_PREFIX, ref_of, schema_id, to_base64
from tracestore.engine.bundles.format.disk_set import no_scratch_space, scratch_database
from tracestore.engine.bundles.format.models import (
    BLOBS_FOLDER,
    CASES_FILE,
    TOOL_FILE,
    Case,
    Family,
    Track,
    check_case,
    check_tool,
)
from tracestore.engine.bundles.format.rules import INPUT, fixed_argv, fixed_track_flaws, size_flaws
from tracestore.engine.bundles.programs.definition import named_definition
from tracestore.errors import InputError
from tracestore.files.writing import new_folder, writing

Data = str | bytes | bytearray | memoryview
EntrySpec = Mapping[str, Any]


class CaseRefused(InputError):
    """Raised for a case that the format cannot hold. Nothing of it was written, and the writer can go on."""

    def __init__(self, flaws: list[Flaw]) -> None:
        super().__init__(input_error(flaws).cause)
        self.flaws = flaws


def write_bundle(
    folder: StrPath, tool_json: dict[str, Any], cases: Iterable[Case], blob: Callable[[str], bytes]
) -> None:
    """Write a bundle of finished cases. They come in time order, and `blob` gives the bytes of a ref."""
    with new_folder(Path(folder)) as sibling, writing(Path(folder)):
        _start(sibling, tool_json)
        with (sibling / CASES_FILE).open("wb") as file:
            for case in cases:
                file.write(msgspec.json.encode(case.to_json()) + b"\n")
                _store(sibling, case.refs(), blob)


def _start(folder: Path, tool_json: dict[str, Any]) -> None:
    (folder / TOOL_FILE).write_bytes(json.dumps(tool_json, indent=2, ensure_ascii=False).encode() + b"\n")
    (folder / BLOBS_FOLDER).mkdir()


def _store(folder: Path, refs: Iterable[str], blob: Callable[[str], bytes]) -> None:
    for ref in refs:
        path = folder / BLOBS_FOLDER / ref.removeprefix(REF_PREFIX)
        with contextlib.suppress(FileExistsError), path.open("xb") as file:
            file.write(blob(ref))


def _given(**members: Any) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


class BundleWriter:
    """A context manager that writes a bundle.

    The bundle appears when the block ends, and not at all if it raises.

    `program` is a shipped id, or the path of a definition. With `unique`, equal cases are kept once, at their earliest
    time. `cases` counts those that are kept, and `duplicates` the others.
    """

    def __init__(
        self,
        folder: StrPath,
        *,
        tool: str,
        family: Family,
        program: StrPath,
        budget_s: int,
        track: Track = "open",
        repeat: int = 1,
        version: str | None = None,
        model: str | None = None,
        url: str | None = None,
        config_sha256: str | None = None,
        cores: int | None = None,
        budget_notes: str | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cpu_s: float | None = None,
        notes: str | None = None,
        unique: bool = False,
    ) -> None:
        self.folder, self.program = Path(folder), named_definition(program).program
        self.track, self.cases, self.duplicates = track, 0, 0
        self._unique, self._numbered, self._open = unique, 0, False
        self._tool_json = _given(
            schema=schema_id("tool"),
            tool=_given(name=tool, family=family, version=version, model=model, url=url, config_sha256=config_sha256),
            program={"id": self.program.id, "source_sha256": self.program.source.sha256},
            track=track,
            repeat=repeat,
            budget=_given(wall_s=budget_s, cores=cores, notes=budget_notes),
            resources=_given(input_tokens=input_tokens, output_tokens=output_tokens, cpu_s=cpu_s) or None,
            notes=notes,
        )
        if flaws := check_tool(self._tool_json)[1]:
            raise input_error(flaws, self.folder / TOOL_FILE)
        if track == "fixed" and self.program.fixed_track is None:
            raise InputError(f"{self.program.id} has no fixed track. Use the open track.")

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack, writing(self.folder):
            self._sibling = stack.enter_context(new_folder(self.folder))
            _start(self._sibling, self._tool_json)
            # Lines wait on disk until they can be sorted.
            table = "lines (id TEXT UNIQUE, content BLOB UNIQUE, t_ms INTEGER, line BLOB)"
            self._lines = stack.enter_context(contextlib.closing(scratch_database(table)))
            stack.push(self._finish)
            self._stack, self._open = stack.pop_all(), True
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, at: TracebackType | None) -> None:
        self._open = False
        self._stack.__exit__(kind, error, at)

    def _finish(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            with writing(self.folder), (self._sibling / CASES_FILE).open("wb") as file:
                file.writelines(line for (line,) in self._execute("SELECT line FROM lines ORDER BY t_ms, rowid"))

    def add(
        self,
        *,
        t_ms: int,
        argv: Iterable[Data] = (),
        stdin: Data | None = None,
        files: Mapping[Any, Data | EntrySpec] | None = None,
        env: Mapping[str, Data] | None = None,
        cwd: Data = ".",
        id: str | None = None,
        **members: Any,
    ) -> str:
        """Add a case, at any time, and give its id. Text is written as UTF-8.

        `files` maps a path to its content, or to a dict with `kind` and any of `content`, `mode`, `atime`, `mtime` and
        `target`. `members` are a case's others: `stdin_tty`, `stdin_pipe`, `stdin_atime`, `stdin_mtime`, `timeout_ms`
        and `origin`.
        """
        if not self._open:
            raise InputError("cases are added inside `with BundleWriter(...) as bundle:`")
        draft = _CaseDraft()
        members = _given(id=self._next_id() if id is None else id, t_ms=t_ms, **members)
        case, unsound = draft.case(members, argv, stdin, files or {}, env or {}, cwd)
        if self.track == "fixed" and self.program.fixed_track:
            draft.flaws += fixed_track_flaws(case, self.program.fixed_track, unsound)
        if id is not None and "id" not in unsound and id in self:
            draft.flaws.append(Flaw(f"an earlier case has the id {shown(id)}", "Give each its own"))
        if draft.flaws:
            raise CaseRefused(draft.flaws)
        return self._keep(case, draft.blobs)

    def add_input(self, data: Data, *, t_ms: int, **members: Any) -> str:
        """Add one input the way that the program's fixed track takes it."""
        if (track := self.program.fixed_track) is None:
            raise InputError(f"{self.program.id} has no fixed track, so each case needs its own arguments. Use `add`.")
        if track.input_channel == "stdin":
            return self.add(t_ms=t_ms, argv=fixed_argv(track), stdin=data, **members)
        return self.add(t_ms=t_ms, argv=fixed_argv(track), files={INPUT: data}, **members)

    def _keep(self, case: Case, blobs: dict[str, bytes]) -> str:
        members, content = case.to_json(), None
        if self._unique:
            behaviour = members | {"id": None, "t_ms": None, "origin": None}
            content = hashlib.sha256(msgspec.json.encode(behaviour, order="sorted")).digest()
        t_ms = min(case.t_ms, 2**63 - 1)
        earlier = content and self._execute("SELECT id, t_ms FROM lines WHERE content = ?", content).fetchone()
        if earlier:
            self.duplicates += 1
            if earlier[1] <= t_ms:
                return str(earlier[0])
        elif self.cases == limits.CASES_MAX:
            raise CaseRefused([Flaw(f"a bundle holds at most {limits.CASES_MAX:,} cases", "Add fewer")])
        else:
            with writing(self.folder):
                _store(self._sibling, blobs, blobs.__getitem__)
            self.cases += 1
        line = msgspec.json.encode(members) + b"\n"
        self._execute("INSERT OR REPLACE INTO lines VALUES (?, ?, ?, ?)", case.id, content, t_ms, line)
        return case.id

    def _next_id(self) -> str:
        self._numbered += 1
        while f"{self._numbered:06}" in self:
            self._numbered += 1
        return f"{self._numbered:06}"

    def __contains__(self, case_id: str) -> bool:
        return self._execute("SELECT 1 FROM lines WHERE id = ?", case_id).fetchone() is not None

    def _execute(self, query: str, *values: object) -> sqlite3.Cursor:
        try:
            return self._lines.execute(query, values)
        except sqlite3.OperationalError as error:
            raise no_scratch_space(error) from None


class _CaseDraft:
    """Turns a generator's plain Python values into a case and its blobs.

    It goes through the case's JSON form, so it is held to just what a validator holds it to.
    """

    def __init__(self) -> None:
        self.blobs: dict[str, bytes] = {}
        self.flaws: list[Flaw] = []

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
            self.flaws.append(Flaw("`argv` is one string", 'Give a list, as in ["-d", "x.gz"]'))
            argv = []
        encoded = {
            "argv": [self._name(argument, "an argument") for argument in argv],
            "stdin": None if stdin is None else self._ref(stdin, "`stdin`"),
            "files": [self._entry(path, spec) for path, spec in files.items()],
            "env": {_text(name): self._name(value, f"the variable {shown(name)}") for name, value in env.items()},
            "cwd": self._name(cwd, "`cwd`"),
        }
        case, unsound, flaws = check_case(members | encoded)
        self.flaws += flaws
        self.flaws += size_flaws(case, sum(len(self.blobs[ref]) for ref in case.refs()))
        return case, unsound

    def _entry(self, path: Data, spec: Data | EntrySpec) -> dict[str, Any]:
        given = spec if isinstance(spec, Mapping) else {"content": spec}
        entry: dict[str, Any] = {"kind": "file"}
        entry |= {name: value for name, value in given.items() if value is not None}
        if entry.pop("blob", None) is not None:
            self.flaws.append(Flaw(f"the entry {shown(path)} has `blob`", "Give its bytes as `content`"))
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
            self.flaws.append(Flaw(f"{what} has over {BLOB_BYTES_MAX:,} bytes", "Make it smaller"))
        ref = ref_of(data)
        self.blobs[ref] = data
        return ref

    def _name(self, value: object, what: str) -> str:
        return to_base64(self._bytes(os.fspath(value) if isinstance(value, os.PathLike) else value, what))

    def _bytes(self, value: object, what: str) -> bytes:
        if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value)
        if not isinstance(value, str):
            self.flaws.append(Flaw(f"{what} is {shown(value)}", "Give text or bytes"))
            return b"?"
        try:
            return value.encode(errors="surrogateescape")  # As Python decodes arguments and file names.
        except UnicodeEncodeError:
            self.flaws.append(Flaw(f"{what} holds half of a surrogate pair", "Give it as bytes"))
            return b"?"


def _text(name: str | bytes) -> str:
    return name.decode(errors="replace") if isinstance(name, bytes) else name
