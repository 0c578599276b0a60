"""Check what the user asks for against the recorded run, before anything is started."""

from typing import Any, get_args

from tracestore.arguments import as_list
from tracestore.dialects.neutral import dig
from tracestore.engine.diffs.volatile import Mask
from tracestore.engine.running.replay.plan import ForkOptions, Mode, Plan, Point, ReplayOptions, volatile_parts
from tracestore.engine.scenarios.faults import check_fault, parse
from tracestore.engine.scenarios.scenario import mocked_tools
from tracestore.engine.support.coding_agents import volatile_in
from tracestore.errors import InputError, short_id
from tracestore.events import ModelCalled, ModelReturned
from tracestore.traces import ToolCall, Trace
from tracestore.traces.calls import is_uncaptured
from tracestore.values import encode, printable

_LISTED_MAX = 8


def make_plan(trace: Trace, at: int | None, options: dict[str, Any]) -> Plan:
    """With `at`, this plans a fork."""
    known = (ReplayOptions if at is None else ForkOptions).__annotations__
    if unknown := [name for name in options if name not in known]:
        raise TypeError(f"a {'replay' if at is None else 'fork'} has no option {unknown[0]!r}")
    _check_replayable(trace)
    if (mode := options.get("mode", "strict")) not in get_args(Mode):
        raise InputError(f"the mode is strict, lenient or compare, not {mode!r}")
    rules, allow, rerun = (as_list(options.get(name) or ()) for name in ("volatile", "allow", "rerun"))
    Mask(rules)
    rules += volatile_in(trace)
    if (until := options.get("until")) is not None:
        _check_seq(trace, until)
    if trace.scenario and (at is not None or options.get("live_model") or options.get("model")):
        allow += mocked_tools(trace.scenario)  # These touch nothing.
    return Plan(
        trace.id,
        mode,
        *volatile_parts(rules),
        live_model=at is None and bool(options.get("live_model") or options.get("model")),
        live_tools=bool(options.get("live_tools")),
        model=options.get("model") or dig(trace.start.plan, "model"),
        allow=allow,
        rerun=rerun,
        contained=as_list(options.get("in_sandbox") or ()),
        network=as_list(options.get("network") or ()),
        until=until,
        point=None if at is None else _point(trace, at, options),
    )


def _check_replayable(trace: Trace) -> None:
    is_hearsay = trace.origin == "imported" and not any(call.witnessed for call in trace.tool_calls)
    if any(call.reconstructed for call in trace.model_calls) or (is_hearsay and not trace.model_calls):
        raise InputError(
            f"the run {short_id(trace.id)} cannot be replayed: it is a transcript, which holds the messages but not "
            "the requests as they were sent, the replies as they came, or what the tools really returned. "
            "Record the agent with `tracestore record`"
        )


def _check_seq(trace: Trace, seq: object) -> None:
    if type(seq) is not int or not 0 <= seq < len(trace.events):
        raise InputError(f"the run {short_id(trace.id)} has events 0 to {len(trace.events) - 1}, and no event {seq!r}")


def _point(trace: Trace, at: int, options: dict[str, Any]) -> Point:
    _check_seq(trace, at)
    event, fault, message = trace.events[at], options.get("fault"), options.get("message")
    result = [encode(options["result"])] if "result" in options else []
    if fault == "":
        raise InputError("a fault needs a kind, such as error or timeout")
    if fault and result:
        raise InputError("a call gets either a result or a fault")
    point = Point(at, event.clock, "event", fault=fault, result=result, message=message and printable(message))
    point.changes_model = bool(options.get("model"))
    point.decision = options.get("decision")
    call = _tool_call_at(trace, at, options.get("tool"), options.get("provider_id"))
    if point.decision is not None:
        _check_decision(point, call, options)
    if call is not None and not call.witnessed and point.changes_answer and not is_told(call):
        raise InputError(f"no request carries the result of {call.tool} at event {at}, so a fork cannot change it")
    if call is not None and (call.witnessed or point.changes_answer):
        point.seq, point.clock = call.seq, trace.events[call.seq].clock
        point.kind, point.tool = "tool" if call.witnessed else "unwitnessed", call.tool
        point.provider_id = call.provider_id
    elif isinstance(event, ModelCalled | ModelReturned) and not result and (fault or isinstance(event, ModelCalled)):
        seq = next((call.seq for call in trace.model_calls if call.call_id == event.call_id), at)
        point.seq, point.clock, point.kind = seq, trace.events[seq].clock, "model"
    elif point.changes_answer:
        raise InputError(
            f"event {at} is a {event.type}, and a {'result needs a tool call' if result else 'fault needs a call'}. "
            + _tool_calls_text(trace.tool_calls)
        )
    if fault:
        check_fault(*parse(fault), on_model=point.kind == "model")
    if options.get("persistent"):
        if not fault or point.kind != "tool":
            raise InputError("only a fault in a captured tool's call can be persistent")
        point.persistent = True
    return point


def is_told(call: ToolCall) -> bool:
    """Whether the agent told the model how an uncaptured call went, which is all of it that a fork can change."""
    return call.end_seq is not None and is_uncaptured(call)


def _check_decision(point: Point, call: ToolCall | None, options: dict[str, Any]) -> None:
    if point.decision not in ("approved", "rejected"):
        raise InputError(f"a decision is approved or rejected, not {point.decision!r}")
    if call is None or call.decision is None:
        raise InputError(f"event {point.seq} is of no call that a policy decided on")
    is_answered = bool(point.result or point.fault)
    if point.decision == "rejected" and is_answered:
        raise InputError("a call that is rejected gets no result and no fault")
    may_run = options.get("live_tools") or call.tool in as_list(options.get("allow") or ())
    if point.decision == "approved" and not (is_answered or may_run):
        raise InputError(
            f"say what {call.tool} then gives with --result, or let it really run with --allow {call.tool}"
        )


def _tool_call_at(trace: Trace, seq: int, tool: str | None, provider_id: str | None) -> ToolCall | None:
    call_id = getattr(trace.events[seq], "call_id", None) or getattr(trace.events[seq], "proposal_id", None)
    calls = [call for call in trace.tool_calls if call.seq == seq or call.call_id == call_id]
    calls = [call for call in calls if provider_id in (None, call.provider_id)]
    if tool is not None and not (calls := [call for call in calls if call.tool == tool]):
        raise InputError(f"event {seq} is no call of {tool}. " + _tool_calls_text(trace.tool_calls))
    return calls[0] if calls else None


def _tool_calls_text(calls: list[ToolCall]) -> str:
    listed = ", ".join(f"{call.seq} ({call.tool})" for call in calls[:_LISTED_MAX])
    return f"Tool calls are at {listed}{', ...' * (len(calls) > _LISTED_MAX)}" if calls else "The run has no tool call"
