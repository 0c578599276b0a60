"""The shapes of what a replay and a sanitiser pass write. Their schemas are made from these."""

from typing import Annotated, Literal

from pydantic import Field

from tracestore.engine.bundles.fields.members import CaseId, Count, Digest, Omittable, Positive, ProgramId
from tracestore.engine.bundles.format.models import Closed, ProgramPin, Tool, Track

Sanitizer = Literal["asan", "ubsan"]
BranchKey = Annotated[str, Field(pattern="^.+(:(0|[1-9][0-9]*)){3}$")]
Duration = Annotated[float, Field(ge=0)]


class BranchSet(Closed):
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


class Replay(Closed):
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
