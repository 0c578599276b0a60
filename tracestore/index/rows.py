"""The index's tables, one Struct each."""

from functools import cache
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, ClassVar, NamedTuple, Union, get_args, get_origin

import msgspec

from tracestore.log.layout import Loan
from tracestore.log.reader import LineSpan
from tracestore.prices.book import prices_version
from tracestore.version import __version__


class Column(NamedTuple):
    """A column's type in the JSON that carries rows to DuckDB, its type in Parquet, and SQL from one to the other."""

    staged: str
    stored: str
    conversion: str = "{}"


Json = Annotated[str, Column("VARCHAR", "JSON", "{}::JSON")]
Time = Annotated[int, Column("BIGINT", "TIMESTAMP", "make_timestamp({})")]
"""Microseconds since 1970."""
Huge = Annotated[str, Column("VARCHAR", "DECIMAL(38, 0)", "{}::DECIMAL(38, 0)")]
"""An integer of up to 126 bits, as text."""


class Row(msgspec.Struct, gc=False):
    """A row of the table that its class names. Each field is a column."""

    table: ClassVar[str]
    is_bulky: ClassVar[bool] = False
    """Whether its rows hold payloads."""


class TombstoneRow(Row):
    table = "tombstones"
    run_id: str
    ts: int
    segment: str
    is_outgrown: bool


class PrunedRow(Row):
    table = "pruned"
    run_id: str


class RevisionRow(Row):
    """An older revision of an imported run."""

    table = "revisions"
    run_id: str
    newest: str


class DuplicateCallRow(Row):
    """A model call of an imported run, and the same call in a run of another source, where it counts."""

    table = "duplicate_calls"
    run_id: str
    seq: int
    other_run_id: str
    other_seq: int
    input_tokens: int
    """These are the first run's figures for it, so that a view of runs need not read every call."""
    output_tokens: int | None
    cost: float | None
    cost_usd: float | None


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
    started_at: Time | None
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
    tags: Json | None
    task: str | None
    task_digest: str | None
    logged_at: Time | None
    private: bool
    identity: str | None
    progress: int | None
    prefixes: str | None
    replaces: str | None
    alias: str | None
    imported_by: str | None
    outer_identity: str | None
    outer_call: str | None
    """The `call_id` of the call that opened it, or else its source's id for that call."""
    plan: Json | None
    stated_reason: str | None
    spans: str
    line_bytes: int
    loans: str | None = None
    """Its loans, each after the segment that holds it. `spans` has the lines of those that are not lost."""


class EventRow(Row):
    table = "events"
    run_id: str
    seq: int
    ts: Time | None
    type: str


class ToolCallRow(Row):
    table = "tool_calls"
    is_bulky = True
    run_id: str
    seq: int
    tool: str
    args: Json
    ok: bool | None
    result: Json | None
    error: str | None
    fault: str | None
    latency_ms: float | None
    witnessed: bool
    end_seq: int | None
    parent_seq: int | None
    served_from: str | None
    asked: Json | None
    """What the agent gave, if that is not `args`."""


class ModelCallRow(Row):
    table = "model_calls"
    is_bulky = True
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
    error: str | None
    operation: str | None
    response: Json | None
    settings: Json | None
    """The request without its `large_fields`."""
    large_fields: list[str]
    ts: Time | None
    provider: str | None
    cache_write_1h_tokens: int | None
    cost_usd: float | None


class MessageRow(Row):
    table = "messages"
    is_bulky = True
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
    hides: list[str]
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


class FindingRow(Row):
    table = "findings"
    run_id: str
    scan: str
    value: str | None
    number: float | None
    seq: int | None
    quote: str | None
    explanation: str | None
    model: str | None
    question: str


class ScanLabelRow(Row):
    table = "scan_labels"
    run_id: str
    scan: str
    value: str
    given_by: str | None
    note: str | None


class ProposalRow(Row):
    table = "proposals"
    run_id: str
    seq: int
    proposal_id: str
    action: str
    args: Json | None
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
    note: str | None
    args: Json | None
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


TABLES: tuple[type[Row], ...] = (
    TombstoneRow, PrunedRow, RevisionRow, DuplicateCallRow,
    RunRow, EventRow, ToolCallRow, ModelCallRow, FaultRow, ScoreRow, ProposalRow, DecisionRow, GapRow, FileChangeRow,
    MessageRow, CaseRow, BranchSetRow, BranchRow, SnapshotRow, FindingRow, ScanLabelRow,
)  # fmt: skip

HIDDEN: dict[type[Row], str] = {RunRow: "hidden_runs", ScoreRow: "hidden_scores"}
"""Where the rows of a superseded or pruned run are kept. Its other rows are not."""

_SQL_TYPES: dict[Any, str] = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", list[str]: "VARCHAR[]"}


@cache
def columns(kind: type[Row]) -> dict[str, Column]:
    return {field.name: _column(field.type) for field in msgspec.structs.fields(kind)}


def _column(annotation: Any) -> Column:
    if get_origin(annotation) in (Union, UnionType):
        return _column(get_args(annotation)[0])
    if get_origin(annotation) is Annotated:
        return Column(*get_args(annotation)[1])
    return Column(_SQL_TYPES[annotation], _SQL_TYPES[annotation])


def index_version(store: Path) -> str:
    """What an index says of itself. One that another release made, or that has other tables or prices, is rebuilt."""
    tables = [(kind.table, *kind.__struct_fields__) for kind in TABLES]
    return f"{__version__} {tables} {prices_version(store)}"


def to_json(plain: Any) -> str:
    return msgspec.json.encode(plain).decode()


def size_of(spans: list[LineSpan]) -> int:
    return sum(span.stop - span.start for span in spans)


decode_spans = msgspec.json.Decoder(list[LineSpan]).decode


def decode_loans(text: str | None) -> list[tuple[str, Loan]]:
    return msgspec.json.decode(text, type=list[tuple[str, Loan]]) if text else []
