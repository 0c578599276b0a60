"""Calls and spans as bars on one axis, each under the one that it was made inside."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracestore import ModelCall, ToolCall, Trace
from tracestore.cli.reports.conversation import call_text
from tracestore.cli.reports.text import duration
from tracestore.events.vocabulary import DEFERRED, PAUSED
from tracestore.traces.spans.tree import forest

Call = ToolCall | ModelCall

# A sliver is left, so that a call that takes no time shows at the very end too.
_AXIS_PERCENT = 99


class Bar(NamedTuple):
    """One call or span on the timeline."""

    seq: int
    end_seq: int | None
    """That of its answer, if it has one in another event."""
    name: str
    detail: str
    kind: str
    depth: int
    start: float
    end: float
    notes: list[str]
    badges: Sequence[tuple[str, str]] = ()


class Timeline(NamedTuple):
    bars: list[Bar]
    """From 0 to nearly 100."""
    duration_ms: float | None
    """None where the bars follow the order of events, for want of times."""


def nested_calls(trace: Trace) -> list[tuple[Call, int]]:
    """Each call with its depth, followed by those that were made inside it."""
    calls: list[Call] = sorted([*trace.tool_calls, *trace.paused_calls, *trace.model_calls], key=lambda call: call.seq)
    inside, earlier = defaultdict[str | None, list[Call]](list), set[str | None]()
    for call in calls:
        inside[call.parent if call.parent in earlier else None].append(call)
        earlier.add(call.call_id)
    nested, waiting = [], [(call, 0) for call in reversed(inside[None])]
    while waiting:
        call, depth = waiting.pop()
        nested.append((call, depth))
        waiting += [(one, depth + 1) for one in reversed(inside.pop(call.call_id, []))]
    return nested


def of_calls(trace: Trace, calls: Sequence[tuple[Call, int]]) -> Timeline:
    """The calls' timeline: by the clock if every call has it, and else by the order of events."""
    bars = [_bar(call, depth, len(trace.events) - 1) for call, depth in calls]
    times = {seq: trace.events[int(seq)].ts for bar in bars for seq in (bar.start, bar.end)}
    known = {seq: ts / 1000 for seq, ts in times.items() if ts is not None}
    if len(known) < len(times) or len(set(known.values())) < 2:
        return _scaled(bars)._replace(duration_ms=None)
    return _scaled([bar._replace(start=known[bar.start], end=known[bar.end]) for bar in bars])


def of_spans(trace: Trace) -> Timeline:
    return _scaled(list(_span_bars(trace)))


def _span_bars(trace: Trace) -> Iterator[Bar]:
    nodes = forest(trace.spans)
    times = [ns for node in nodes for ns in (node.span.start_ns, node.span.end_ns) if ns] or [0]
    first, last = min(times), max(times)
    for node in nodes:
        span = node.span
        start, end = ((span.start_ns or first) - first) / 1e6, ((span.end_ns or last) - first) / 1e6
        kind = _kind("tool", node.error, span.is_open)
        notes = ["failed"] if node.error else []
        if span.start_ns and span.end_ns:
            notes.append(duration(end - start))
        yield Bar(span.seq, None, span.name, node.error or "", kind, node.depth, start, end, notes)


def _kind(usual: str, error: str | None, is_open: bool) -> str:
    if error:
        return "failed"
    return "open" if is_open else usual


def _bar(call: Call, depth: int, last_seq: int) -> Bar:
    is_tool, end = isinstance(call, ToolCall), last_seq if call.end_seq is None else call.end_seq
    kind = _kind("tool" if is_tool else "model", call.error, call.end_seq is None)
    notes = {"failed": ["failed"], "open": ["no answer"]}.get(kind, [])
    badges = [("fault", call.fault)] if call.fault else []
    if isinstance(call, ToolCall):
        name, detail = call.tool, call_text("", call.args)
        badges += [("decision", call.decision)] if call.decision else []
        notes += [call.flow] if call.flow in (PAUSED, DEFERRED) else []
        notes += [] if call.sent is None else ["arguments changed"]
    else:
        name, detail = call.model or "model", ""
        if call.input_tokens:
            output_tokens = "?" if call.output_tokens is None else f"{call.output_tokens:,}"
            notes.append(f"{call.input_tokens:,}+{output_tokens} tokens")
    if call.latency_ms is not None:
        notes.append(duration(call.latency_ms))
    end_seq = None if end == call.seq else call.end_seq
    return Bar(call.seq, end_seq, name, detail, kind, depth, start=call.seq, end=end, notes=notes, badges=badges)


def _scaled(bars: list[Bar]) -> Timeline:
    edges = [edge for bar in bars for edge in (bar.start, bar.end)] or [0]
    first, length = min(edges), max(edges) - min(edges)
    scale = _AXIS_PERCENT / (length or 1)
    return Timeline(
        [bar._replace(start=(bar.start - first) * scale, end=(bar.end - first) * scale) for bar in bars], length
    )
