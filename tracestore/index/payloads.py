"""The values behind the views' payload columns, read from the log when a query asks."""

from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from tracestore.errors import Unknown
from tracestore.events import FileChanged, ModelCalled
from tracestore.events.branch_sets import members, unpacked
from tracestore.index.rows import to_json
from tracestore.traces import FileChange, ModelCall, Trace
from tracestore.traces.files import shown_body
from tracestore.values import to_text

# DuckDB evaluates one column for 2,048 rows, then the next column, so it comes back to each run.
_RUNS_CACHED_MAX = 256

T = TypeVar("T", ModelCall, FileChange)


def payload_reader(read: Callable[[str], Trace]) -> Callable[[str, int, str], str | None]:
    """The function behind the SQL macro `logged`."""
    load = lru_cache(maxsize=_RUNS_CACHED_MAX)(lambda run_id: read(run_id).stored)

    def logged(run_id: str, seq: int, column: str) -> str | None:
        """One cell's text. For a tool call's columns, `seq` is its place among the run's tool calls."""
        trace = load(run_id)
        if column == "task":
            return to_text(trace.task)
        if column == "payload":
            return to_json(payload(trace, seq))
        if column == "patch":
            return _at(trace.file_changes, seq).patch
        if column == "model_error":
            return _at(trace.model_calls, seq).error
        if column in ("request", "response"):
            model_call = _at(trace.model_calls, seq)
            value = _request(model_call) if column == "request" else model_call.response
            return None if value is None else to_json(value)
        call = trace.tool_calls[seq]
        if column == "error":
            return call.error
        # A tool that returned None has the JSON value null. A call with no result has SQL's NULL.
        is_known = call.ok and "result" not in (trace.start.unrecorded or ())
        return None if column == "result" and call.result is None and not is_known else to_json(getattr(call, column))

    return logged


def members_text(bits: str, flips: str | None) -> str:
    """A set of branches as JSON, which DuckDB takes in several times faster than a list."""
    return to_json(members(unpacked(bits) ^ unpacked(flips)))


def payload(trace: Trace, seq: int) -> dict[str, Any]:
    """A stored event's own fields, with a model request made whole, and a patch in place of a file's content."""
    event = trace.events[seq]
    fields = shown_body(event)
    if isinstance(event, ModelCalled):
        fields = {name: value for name, value in fields.items() if name not in ("same", "spliced")}
        fields["request"] = _request(_at(trace.model_calls, seq))
    elif isinstance(event, FileChanged):
        fields["patch"] = _at(trace.all_file_changes, seq).patch
    return fields


def _at(items: list[T], seq: int) -> T:
    return items[bisect_left(items, seq, key=lambda item: item.seq)]


def _request(call: ModelCall) -> Any:
    try:
        return call.request
    except Unknown:  # Its history was lost. The damage itself is reported with the answer.
        return None
