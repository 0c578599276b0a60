"""The index's tables, one Struct each."""

from functools import cache
from pathlib import Path
from typing import Any, ClassVar, NewType

import msgspec

from tracestore.log.reader import LineSpan
from tracestore.prices.book import prices_version
from tracestore.version import __version__

Huge = NewType("Huge", str)
"""An integer of up to 127 bits, as text."""


class Row(msgspec.Struct, gc=False):
    """A row of the table that its class names. Each field is a column."""

    table: ClassVar[str]


class SegmentRow(Row):
    """How far a segment has been indexed."""

    table = "segments"
    segment: str
    size: int
    modified_ns: int
    sealed: bool
    linked_bytes: int
    chain: str
    tail_bytes: int
    """Decompressed bytes of the open frame that starts at `linked_bytes`."""
    problems: str


class TombstoneRow(Row):
    table = "tombstones"
    run_id: str
    ts: int
    segment: str


class RunRow(Row):
    table = "runs"
    run_id: str
    campaign: str | None
    agent: str | None
    origin: str | None
    parent_run_id: str | None
    outer_run_id: str | None
    exit_status: int | None
    source: str | None
    source_id: str | None
    format: str | None
    ordinal: int | None
    scenario_id: str | None
    seed: Huge | None
    trial: int | None
    started_at: int | None
    duration_ms: float | None
    terminal_reason: str | None
    n_events: int
    lost_events: int
    n_tool_calls: int
    n_model_calls: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    cost_calls: float | None
    cost_usd: float | None
    unpriced_calls: int
    project: str | None
    tags: str | None
    task: str | None
    task_digest: str | None
    logged_at: int | None
    private: bool
    identity: str | None
    progress: int | None
    prefixes: str | None
    outer_identity: str | None
    stated_reason: str | None
    spans: str


class EventRow(Row):
    table = "events"
    run_id: str
    seq: int
    ts: int | None
    type: str


class ToolCallRow(Row):
    table = "tool_calls"
    run_id: str
    seq: int
    tool: str
    args: str | None
    is_changed: bool
    ok: bool | None
    has_error: bool
    error: str | None
    fault: str | None
    latency_ms: float | None
    witnessed: bool
    end_seq: int | None
    parent_seq: int | None
    served_from: str | None
    place: int
    """Its position among the run's tool calls. Those that are derived from one reply share its `seq`."""


class ModelCallRow(Row):
    table = "model_calls"
    run_id: str
    seq: int
    model: str | None
    attempt: int | None
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None
    cost: float | None
    latency_ms: float | None
    served_from: str | None
    reconstructed: bool
    end_seq: int | None
    parent_seq: int | None
    status: int | None
    unfinished: str | None
    has_error: bool
    operation: str | None
    ts: int | None
    provider: str | None
    cache_write_1h_tokens: int | None
    cost_usd: float | None


class MessageRow(Row):
    table = "messages"
    run_id: str
    seq: int
    role: str
    text: str
    tool: str | None
    place: int
    """Its position among the run's messages. One event may hold several."""


class FaultRow(Row):
    table = "faults"
    run_id: str
    seq: int
    target: str
    kind: str


class GapRow(Row):
    table = "gaps"
    run_id: str
    seq: int
    kind: str
    hides: str
    detail: str


class FileChangeRow(Row):
    table = "file_changes"
    run_id: str
    seq: int
    path: str
    change: str
    call_seq: int | None
    ignored: bool


class ScoreRow(Row):
    table = "scores"
    run_id: str
    seq: int
    name: str
    value: float
    given_by: str | None
    note: str | None
    decides: bool


class ProposalRow(Row):
    table = "proposals"
    run_id: str
    seq: int
    proposal_id: str
    action: str
    args: str | None
    args_seq: int | None
    """The event that holds the arguments, if it has any."""
    actor: str | None
    effect: str | None
    confidence: float | None
    call_seq: int | None
    held: bool
    made_good: bool
    end_seq: int | None
    verdict: str | None
    decided_by: str | None
    timed_out: bool
    latency_ms: float | None


class DecisionRow(Row):
    table = "decisions"
    run_id: str
    seq: int
    proposal_id: str
    verdict: str
    authority: str | None
    method: str | None
    decided_by: str | None
    by_agent: bool
    delegated_to: str | None
    timed_out: bool
    has_note: bool
    note: str | None
    has_args: bool
    latency_ms: float | None
    served_from: str | None


class CaseRow(Row):
    table = "cases"
    run_id: str
    seq: int
    ordinal: int | None
    case_id: str
    t_ms: int | None
    status: str
    exit_status: int | None
    duration_ms: float | None
    covered: int | None
    base: str | None
    flips: str | None


class BranchSetRow(Row):
    table = "branch_sets"
    run_id: str
    set_id: str
    bits: str


class BranchRow(Row):
    table = "branches"
    run_id: str
    place: int
    branch: str


class SnapshotRow(Row):
    table = "snapshots"
    run_id: str
    t_s: int | None
    cases: int | None
    covered: int | None


RUN_TABLES: tuple[type[Row], ...] = (
    RunRow, EventRow, ToolCallRow, ModelCallRow, FaultRow, ScoreRow, ProposalRow, DecisionRow, GapRow, FileChangeRow,
    MessageRow, CaseRow, BranchSetRow, BranchRow, SnapshotRow,
)  # fmt: skip
TABLES: tuple[type[Row], ...] = (SegmentRow, TombstoneRow, *RUN_TABLES)

_SQL_TYPES: dict[Any, str] = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", Huge: "HUGEINT"}


@cache
def columns(kind: type[Row]) -> dict[str, str]:
    types = {field.name: getattr(field.type, "__args__", [field.type])[0] for field in msgspec.structs.fields(kind)}
    return {name: _SQL_TYPES[python_type] for name, python_type in types.items()}


def index_version(store: Path) -> str:
    """What an index says of itself. One that another release made, or that has other tables or prices, is rebuilt."""
    tables = [(kind.table, *kind.__struct_fields__) for kind in TABLES]
    return f"{__version__} superseded {tables} {prices_version(store)}"


def to_json(plain: Any) -> str:
    return msgspec.json.encode(plain).decode()


decode_spans = msgspec.json.Decoder(list[LineSpan]).decode
