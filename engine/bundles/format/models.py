"""The models of `tool.json` and of a line of `cases.jsonl`. Members are held decoded."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tracestore.engine.bundles.fields import limits
from tracestore.engine.bundles.fields.flaws import Flaw, explain, input_error
from tracestore.engine.bundles.fields.members import (
    FROM_JSON,
    Bytes,
    CaseId,
    CasePath,
    Count,
    Cwd,
    Digest,
    Mode,
    Omittable,
    Positive,
    ProgramId,
    Ref,
    Seconds,
    Text,
    VariableName,
)
from tracestore.engine.bundles.format.rules import case_flaws

TOOL_FILE, CASES_FILE, BLOBS_FOLDER = "tool.json", "cases.jsonl", "blobs"

Family = Literal["symbolic", "fuzzer", "hybrid", "llm", "agent", "other"]
Track = Literal["fixed", "open"]


class Closed(BaseModel):
    """A model that is frozen and strict, and refuses members that it does not know."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True)


class Tool(Closed):
    """The generator. Its name, version, model and configuration digest identify a system."""

    name: Annotated[str, Field(min_length=1, max_length=200)]
    family: Family
    version: Text | None = None
    model: Text | None = None
    url: Text | None = None
    config_sha256: Digest | None = None


class ProgramPin(Closed):
    """The program under test, and the digest of its source archive."""

    id: ProgramId
    source_sha256: Digest


class Budget(Closed):
    """What the campaign was allowed."""

    wall_s: Annotated[int, Field(ge=1, le=limits.BUDGET_S_MAX)]
    cores: Omittable[Positive] = None
    notes: Omittable[Text] = None


class Resources(Closed):
    """What the campaign used."""

    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cpu_s: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None


class ToolFile(Closed):
    """A bundle's tool.json: one tool, program, track and repeat."""

    schema_id: Literal["agent-software-testing/tool@0.1"] = Field(alias="schema")
    tool: Tool
    program: ProgramPin
    track: Track
    repeat: Positive
    budget: Budget
    resources: Omittable[Resources] = None
    notes: Omittable[Text] = None


class FileEntry(Closed):
    """A regular file."""

    path: CasePath
    kind: Literal["file"]
    blob: Ref
    mode: Mode = 0o644
    atime: Omittable[Seconds] = None
    mtime: Omittable[Seconds] = None
    target: ClassVar[None] = None


class _Untimed(Closed):
    path: CasePath
    atime: ClassVar[None] = None
    mtime: ClassVar[None] = None


class DirEntry(_Untimed):
    """A directory."""

    kind: Literal["dir"]
    mode: Mode = 0o755
    blob: ClassVar[None] = None
    target: ClassVar[None] = None


class SymlinkEntry(_Untimed):
    """A link that stays inside the case's root. It may dangle."""

    kind: Literal["symlink"]
    target: Bytes
    blob: ClassVar[None] = None
    mode: ClassVar[None] = None


class FifoEntry(_Untimed):
    """A named pipe, which is written and closed once a reader opens it."""

    kind: Literal["fifo"]
    blob: Ref
    mode: Mode = 0o644
    target: ClassVar[None] = None


class TtyEntry(_Untimed):
    """A link to a terminal that is fed the blob."""

    kind: Literal["tty"]
    blob: Ref
    mode: ClassVar[None] = None
    target: ClassVar[None] = None


Entry = FileEntry | DirEntry | SymlinkEntry | FifoEntry | TtyEntry
"""Anything in a case's folder. Each kind has every member, and one that it lacks is None."""


class Case(Closed):
    """One execution of the program: a line of cases.jsonl."""

    id: CaseId
    t_ms: Count
    argv: list[Bytes] = Field(max_length=limits.ARGUMENTS_MAX)
    stdin: Ref | None = None
    stdin_tty: bool = False
    stdin_pipe: bool = False
    stdin_atime: Omittable[Seconds] = None
    stdin_mtime: Omittable[Seconds] = None
    files: list[Annotated[Entry, Field(discriminator="kind")]] = Field(
        default_factory=list, max_length=limits.ENTRIES_MAX
    )
    env: dict[VariableName, Bytes] = Field(default_factory=dict, max_length=limits.VARIABLES_MAX)
    cwd: Cwd = b"."
    timeout_ms: Annotated[int, Field(ge=1, le=limits.TIMEOUT_MS_MAX)] = limits.TIMEOUT_MS_MAX
    origin: Annotated[str, Field(max_length=64)] | None = None

    def refs(self) -> list[str]:
        """The refs of standard input, then of the entries. One that is used twice is there twice."""
        return ([self.stdin] if self.stdin else []) + [entry.blob for entry in self.files if entry.blob]

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    @classmethod
    def from_json(cls, members: dict[str, Any]) -> "Case":
        """A case, held to every rule that needs neither the blobs, the program nor the other cases."""
        case, _, flaws = check_case(members)
        if flaws:
            raise input_error(flaws)
        return case


_CASE_MEMBERS = [*Case.model_fields, *FileEntry.model_fields, "target"]
_TOOL_MEMBERS = [
    field.alias or name
    for model in (ToolFile, Tool, ProgramPin, Budget, Resources)
    for name, field in model.model_fields.items()
]


def check_tool(members: object) -> tuple[ToolFile | None, list[Flaw]]:
    """The model of a tool.json, or None and all that is wrong with it."""
    try:
        return ToolFile.model_validate(members, context=FROM_JSON), []
    except ValidationError as error:
        return None, list(explain(error, _TOOL_MEMBERS))


def check_case(members: Any) -> tuple[Case, frozenset[str], list[Flaw]]:
    """The case, the names of its unsound members, and all that is wrong.

    What is unsound is left out of the case, so that the rest can still be held to the other rules.
    """
    try:
        case = Case.model_validate(members, context=FROM_JSON)
    except ValidationError as error:
        case, unsound = _sound_part(members, error)
        return case, unsound, [*explain(error, _CASE_MEMBERS), *case_flaws(case, unsound)]
    return case, frozenset(), list(case_flaws(case))


def _sound_part(members: Any, error: ValidationError) -> tuple[Case, frozenset[str]]:
    places = {detail["loc"][:2] for detail in error.errors(include_url=False, include_input=False)}
    kept: dict[str, Any] = {"id": "0", "t_ms": 0, "argv": []}
    if () in places:
        return Case(**kept), frozenset(Case.model_fields)
    for name in Case.model_fields.keys() & members.keys():
        value = members[name]
        if (name,) in places:
            continue
        if isinstance(value, list):
            value = [item for index, item in enumerate(value) if (name, index) not in places]
        elif isinstance(value, dict):
            value = {key: item for key, item in value.items() if key.isascii() and (name, key) not in places}
            value = dict(list(value.items())[: limits.VARIABLES_MAX])
        kept[name] = value
    return Case.model_validate(kept, context=FROM_JSON), frozenset(str(place[0]) for place in places)
