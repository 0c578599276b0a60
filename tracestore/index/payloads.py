"""The values that the index does not hold, since they repeat others or are slow to work out. They come from the log."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tracestore.errors import Unknown
from tracestore.events import FileChanged, ModelCalled
from tracestore.events.branch_sets import members, unpacked
from tracestore.index.rows import to_json
from tracestore.traces import FileChange, ModelCall, Trace
from tracestore.traces.files import shown_body

_RUNS_CACHED_BYTES_MAX = 32 * 2**20

T = TypeVar("T", ModelCall, FileChange)


def payload_reader(read: Callable[[str], tuple[Trace, int]]) -> Callable[[str, int, str], str | None]:
    """The function behind the SQL macro `logged`. `read` gives a run and the size of its lines."""
    cached: dict[str, tuple[Trace, int]] = {}
    cached_bytes = 0

    def load(run_id: str) -> Trace:
        # DuckDB evaluates one column for many rows, then the next column, so it comes back to each run.
        nonlocal cached_bytes
        if (found := cached.get(run_id)) is None:
            if cached_bytes > _RUNS_CACHED_BYTES_MAX:
                cached.clear()
                cached_bytes = 0
            found = cached[run_id] = read(run_id)
            cached_bytes += found[1]
        return found[0].stored

    def logged(run_id: str, seq: int, column: str) -> str | None:
        """One cell's text. For a request, `column` may go on to name the only fields that are wanted."""
        trace, (name, *fields) = load(run_id), column.split()
        if name == "payload":
            return to_json(payload(trace, seq))
        if name == "patch":
            return _at(trace.file_changes, seq).patch
        request = _request(_at(trace.model_calls, seq), fields)
        return None if request is None else to_json(request)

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


def _request(call: ModelCall, fields: Sequence[str] = ()) -> Any:
    try:
        if not fields:
            return call.request
        short, long = call.short_fields()
        return {**(short or {}), **{key: call.field(key) for key in fields if key in long}}
    except Unknown:  # Its history was lost. The damage itself is reported with the answer.
        return None
