"""A program's definition, `program.json`: what it is, how it is built, and how many branches that gives."""

import difflib
import hashlib
import os
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from tracestore.arguments import StrPath
from tracestore.engine.bundles.fields.flaws import Flaw, Refused, explain, input_error, shown
from tracestore.engine.bundles.fields.limits import LINE_BYTES_MAX
from tracestore.engine.bundles.fields.members import Digest, Positive, ProgramId, Text
from tracestore.engine.bundles.fields.strict_json import UNREADABLE, StrictJson
from tracestore.errors import InputError

PROGRAM_FILE = "program.json"
_SHIPPED = Path(__file__).with_name("definitions")


def _inside(text: str) -> str:
    path = PurePosixPath(text)
    if not path.parts or path.is_absolute() or ".." in path.parts or "\0" in text:
        raise Refused(f"is {shown(text)}", "Write a path relative to the build, without `..`")
    return text


_BuildPath = Annotated[
    Text, AfterValidator(_inside), Field(json_schema_extra={"minLength": 1, "not": {"pattern": r"^/|(^|/)\.\.(/|$)"}})
]


class _Open(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="ignore", defer_build=True)


class Source(_Open):
    """The source archive, and the directory that it unpacks to."""

    url: Text
    sha256: Digest
    directory: Text


class StagedSource(_Open):
    """A generated source, to copy to where the compiler recorded it."""

    source: _BuildPath
    recorded_path: _BuildPath


class Build(_Open):
    configure: list[Text]
    notes: Text | None = None
    stage_sources: list[StagedSource] = Field(default_factory=list)
    exclusion_markers: Literal["honored", "ignored"] = "honored"


class FixedTrack(_Open):
    """The one command line of the fixed track. `{input}` stands for the input file."""

    argv_template: list[Text]
    input_channel: Literal["file", "stdin"]


class Program(_Open):
    """A program.json. Unknown members are ignored."""

    schema_id: Literal["agent-software-testing/program@0.1"] = Field(alias="schema")
    id: ProgramId
    name: Text
    version: Text
    source: Source
    build: Build
    binary: _BuildPath
    branch_total: Positive
    fixed_track: FixedTrack | None
    inputs: list[Literal["argv", "files", "stdin", "env"]] = Field(min_length=1)
    status: Literal["measured", "open-track-only"]
    licence: Any = Field(None, description="The program's own. The specification has no such member.")

    @model_validator(mode="after")
    def _status_follows_the_track(self) -> Self:
        if self.status != (due := "measured" if self.fixed_track else "open-track-only"):
            raise Refused("of `status` does not agree with `fixed_track`", f'Write "{due}"')
        return self

    def to_json(self) -> dict[str, Any]:
        members = self.model_dump(mode="json", by_alias=True)
        if self.build.notes is None:
            del members["build"]["notes"]
        if self.licence is None:
            del members["licence"]
        return members


class Definition(NamedTuple):
    """A program, as it was read from a file."""

    program: Program
    sha256: str
    """The digest of the file's bytes."""


class UnknownProgram(InputError):
    """Raised for a program id that has no definition."""

    def __init__(self, program_id: str) -> None:
        close = difflib.get_close_matches(program_id[:80].lower(), _shipped(), 1)
        hint = f" (but {close[0]} has)" if close else ""
        self.flaw = Flaw(
            f"the program {shown(program_id)} has no definition{hint}",
            "Give one with --program FILE. `tracestore bundle programs` lists those that are shipped, "
            "and `tracestore bundle define` writes one for your own build",
        )
        super().__init__(str(self.flaw))


def read_definition(path: StrPath) -> Definition:
    try:
        with Path(path).open("rb") as file:
            data = file.read(LINE_BYTES_MAX)
    except OSError as error:
        raise InputError(str(error.strerror), str(path)) from None
    members, flaws = StrictJson().parse(data)
    if members is not UNREADABLE:
        try:
            program = Program.model_validate(members)
        except ValidationError as error:
            flaws += explain(error)
    if flaws:
        raise input_error(flaws, path)
    return Definition(program, hashlib.sha256(data).hexdigest())


def _shipped() -> dict[str, Path]:
    return {path.parent.name: path for path in sorted(_SHIPPED.glob(f"*/{PROGRAM_FILE}"))}


def known_programs() -> list[Program]:
    """The programs whose definitions ship with tracestore, in order of id."""
    return [read_definition(path).program for path in _shipped().values()]


def definition_path(name: StrPath) -> Path:
    """The path of the definition that is named by a file, by a folder that holds one, or by a shipped id."""
    path, text = Path(name), os.fspath(name)
    if os.path.isfile(path / PROGRAM_FILE):  # noqa: PTH113 (it never raises)
        return path / PROGRAM_FILE
    if text in (shipped := _shipped()):  # Even where the program's binary or sources are here under that name.
        return shipped[text]
    if os.path.isdir(path):  # noqa: PTH112
        return path / PROGRAM_FILE
    if os.path.lexists(path) or "/" in text or "." in text:
        return path
    raise InputError(str(UnknownProgram(text)))


def named_definition(name: StrPath) -> Definition:
    return read_definition(definition_path(name))


def find_definition(program_id: str, file: StrPath | None = None, build: StrPath | None = None) -> Definition:
    """The definition that `file` names, else the shipped one, else the one in the folder `build`."""
    if file is not None:
        return named_definition(file)
    if shipped := _shipped().get(program_id):
        return read_definition(shipped)
    if build is not None and os.path.lexists(beside := Path(build, PROGRAM_FILE)):
        return read_definition(beside)
    raise UnknownProgram(program_id)
