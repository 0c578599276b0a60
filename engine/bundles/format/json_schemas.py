"""The JSON Schemas that ship in `schemas/`, and the models of the output files that some of them are made from.

Run this module to make the shipped files again. A model's name and docstring are published in its schema.
"""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from pydantic.json_schema import GenerateJsonSchema

from tracestore.engine.bundles.fields.members import CaseId, Count, Digest, Omittable, Positive, ProgramId
from tracestore.engine.bundles.format.models import Case, Closed, ProgramPin, Tool, ToolFile, Track
from tracestore.engine.bundles.format.rules import RESERVED
from tracestore.engine.bundles.programs.definition import Program

Sanitizer = Literal["asan", "ubsan"]
BranchKey = Annotated[str, Field(pattern="^.+(:(0|[1-9][0-9]*)){3}$")]
Duration = Annotated[float, Field(ge=0)]

Schema = dict[str, Any]
_TIMED = {"anyOf": [{"required": ["stdin_atime"]}, {"required": ["stdin_mtime"]}]}


class BranchSetFile(Closed, title="BranchSet"):
    """coverage-branches.json or, with `t_s` and `cases`, one of snapshots/."""

    schema_id: Literal["agent-software-testing/branch-set@0.1"] = Field(alias="schema")
    program: ProgramId
    branch_key_format: Literal["file:line:block_id:branch_id"]
    branch_total: Positive
    branch_covered: Count
    covered_branch_keys: list[BranchKey] = Field(json_schema_extra={"uniqueItems": True})
    t_s: Omittable[Count] = None
    cases: Omittable[Count] = None


class BundleDigests(Closed):
    tool_json_sha256: Digest
    cases_jsonl_sha256: Digest


class BuildDigests(Closed):
    program_json_sha256: Digest
    binary_sha256: Digest
    gcno_set_sha256: Digest


class CaseCounts(Closed):
    total: Count
    replayed: Count
    skipped_beyond_budget: Count


class StatusCounts(Closed):
    ok: Count
    nonzero_exit: Count
    terminated_by_signal: Count
    timeout: Count
    setup_error: Count


class Snapshot(Closed):
    t_s: Count
    cases: Count
    covered: Count


class FlakeChecked(Closed):
    checked: Literal[True]
    branches_differing: Count
    only_in_first: Count
    only_in_second: Count


class FlakeUnchecked(Closed):
    checked: Literal[False]


class Runner(Closed):
    name: str
    version: str
    format: str
    workers: Count
    shard_mode: Omittable[Literal["process", "thread"]] = None
    lcov: str | None
    gcov: str | None


class Timeouts(Closed):
    clock: Literal["wall", "cpu"]
    count: Count
    cpu_measured: Count
    under_load: Count
    under_load_case_ids: list[CaseId] = Field(max_length=100)


class LocalZone(Closed):
    offset_s: int | None
    abbreviation: str | None
    utc: bool | None
    localtime_link: str | None
    tz_env: str | None
    localtime_sha256: Digest | None = None
    error: str | None = None


class Timing(Closed):
    replay_s: Duration
    flake_s: Duration | None


class ReplayFile(Closed, title="Replay"):
    """replay.json."""

    schema_id: Literal["agent-software-testing/replay@0.1"] = Field(alias="schema")
    profile: Literal["standard", "canonical-2026"]
    program: ProgramPin
    tool: Tool
    track: Track
    repeat: Positive
    bundle: BundleDigests
    build: BuildDigests
    budget_s: Positive
    interval_s: Positive
    branch_total: Positive
    branch_covered: Count
    cases: CaseCounts
    status_counts: StatusCounts
    snapshots: list[Snapshot] = Field(min_length=1)
    flake: FlakeChecked | FlakeUnchecked
    runner: Runner
    timeouts: Omittable[Timeouts] = None
    local_zone: Omittable[LocalZone] = None
    stray_killed: Omittable[Count] = None
    warnings: Omittable[list[str]] = None
    setup_error_example: Omittable[str] = None
    timing: Omittable[Timing] = None


class ReportCounts(Closed):
    replayed: Count
    with_reports: Count
    skipped_beyond_budget: Count


class SignatureCounts(Closed):
    """signatures-counts.json, which may be published."""

    schema_id: Literal["agent-software-testing/signature-counts@0.1"] = Field(alias="schema")
    program: ProgramId
    tool: Tool
    repeat: Positive
    signatures: Count
    by_sanitizer_and_kind: dict[Sanitizer, dict[str, Positive]]
    cases: ReportCounts
    status_counts: StatusCounts


class PrivateSignature(Closed):
    sanitizer: Sanitizer
    kind: str
    frame: str
    cases: Positive
    first_case: CaseId
    first_t_ms: Count
    example_cases: list[CaseId] = Field(min_length=1, max_length=20)
    detail: Omittable[Annotated[str, Field(max_length=120)]] = None


class SignaturesPrivate(Closed):
    """signatures-private.json, which must never be published."""

    schema_id: Literal["agent-software-testing/signatures-private@0.1"] = Field(alias="schema")
    program: ProgramId
    source_root: str
    signatures: list[PrivateSignature]


def _having(**members: Schema) -> Schema:
    return {"properties": members, "required": list(members)}


_TTY, _PIPE = _having(stdin_tty={"const": True}), _having(stdin_pipe={"const": True})

# With each model, the rules between its members that a schema can state.
_MODELS: dict[str, tuple[type[BaseModel], Schema]] = {
    "tool": (ToolFile, {}),
    "case": (
        Case,
        {
            "allOf": [
                {"if": {"anyOf": [_TTY, _PIPE, _TIMED]}, "then": _having(stdin={"type": "string"})},
                {"not": {"allOf": [_TTY, _PIPE]}},
                {"not": {"allOf": [{"anyOf": [_TTY, _PIPE]}, _TIMED]}},
                {"properties": {"env": {"propertyNames": {"not": {"pattern": f"^({RESERVED.pattern})$"}}}}},
            ]
        },
    ),
    "program": (
        Program,
        {
            "if": _having(fixed_track={"type": "null"}),
            "then": _having(status={"const": "open-track-only"}),
            "else": _having(status={"const": "measured"}),
        },
    ),
    "branch-set": (BranchSetFile, {"dependentRequired": {"t_s": ["cases"], "cases": ["t_s"]}}),
    "replay": (ReplayFile, {}),
    "signature-counts": (SignatureCounts, {}),
    "signatures-private": (SignaturesPrivate, {}),
}

SCHEMA_NAMES = tuple(_MODELS)


class _Plain(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def dict_schema(self, schema: Any) -> Schema:
        made = super().dict_schema(schema)
        return made | {"additionalProperties": False} if "patternProperties" in made else made

    def tagged_union_schema(self, schema: Any) -> Schema:
        return {"oneOf": super().tagged_union_schema(schema)["oneOf"]}  # `discriminator` is OpenAPI's.

    def default_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])  # A default is decoded, and so is not what a file would say.


def schema_path(name: str) -> Path:
    return Path(__file__).with_name("schemas") / f"{name}.json"


def schema_text(name: str) -> str:
    return schema_path(name).read_text(encoding="utf-8")


def made_schema(name: str) -> str:
    model, rules = _MODELS[name]
    schema = model.model_json_schema(schema_generator=_Plain)
    heading = {"$schema": _Plain.schema_dialect, "title": schema["title"], "description": schema["description"]}
    return json.dumps(heading | schema | rules, indent=2) + "\n"


if __name__ == "__main__":
    for name in SCHEMA_NAMES:
        schema_path(name).write_text(made_schema(name), encoding="utf-8")
