"""A trajectory's steps as events."""

from typing import Any

import msgspec
from msgspec.structs import replace

from tracestore.dialects import Requested
from tracestore.dialects.neutral import arguments, dig
from tracestore.events import Foreign, Message
from tracestore.importers.atif.remarks import CallRemarks, ReplyRemarks, ResultRemarks, remarks, value_of
from tracestore.importers.fields import Measure, measured, parse, rest, text_at, time_us
from tracestore.importers.trace_file import TraceFile
from tracestore.importers.transcript import Transcript
from tracestore.values import Plain, to_text

_ROLES = {"system": "system", "user": "user", "agent": "assistant"}
_METRICS = ("prompt_tokens", "completion_tokens", "cached_tokens", "cost_usd")


class _AtifCall(msgspec.Struct):
    function_name: str
    tool_call_id: Any = None
    arguments: Any = None


class _Observation(msgspec.Struct):
    results: list[dict[str, Any]] = []


class _Metrics(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    cost_usd: Measure = None


class _AtifStep(msgspec.Struct):
    source: str
    message: Any = None
    model_name: str | None = None
    reasoning_content: Any = None
    tool_calls: list[_AtifCall] | None = None
    observation: _Observation | None = None
    metrics: _Metrics | None = None
    llm_call_count: int | None = None
    is_copied_context: bool | None = None

    def __post_init__(self) -> None:
        self.source = self.source.strip().lower()


class StepReader:
    """Takes a trajectory's steps in order, and adds their events to its `transcript`."""

    def __init__(self, agent: Plain, file: TraceFile) -> None:
        self._model = text_at(agent, "model_name")
        self._file = file
        self.transcript = Transcript({"tools": tools} if (tools := dig(agent, "tool_definitions")) else None)

    def take(self, record: Plain, position: int) -> None:
        step, _ = parse(record, _AtifStep, f"an ATIF step (number {position})")
        if step.source not in _ROLES:
            self._file.note(f"steps from the source {step.source!r} are kept but not interpreted")
            self.transcript.events.append(Foreign(record=record))
            return
        ts = time_us(record.get("timestamp"))
        calls = list(map(_requested, step.tool_calls or (), record.get("tool_calls") or ()))
        message = _message(step, calls)
        results = step.observation.results if step.observation else []
        if dig(record, "extra", "context_management", "boundary") == "replace":
            self.transcript.restart([])
        if step.is_copied_context:  # It was done, and paid for, in another run.
            extra = rest(record, "source", "message")
            self.transcript.events.append(Message(role=message["role"], content=step.message, extra=extra, ts=ts))
            self.transcript.history += [message, *map(_shown, results, _answered(results, calls))]
            return
        self._say(step, record, message, calls, ts)
        for result, call in zip(results, _answered(results, calls), strict=True):
            self._observe(result, call)

    def _say(self, step: _AtifStep, record: Plain, message: Plain, calls: list[Requested], ts: int | None) -> None:
        transcript, extra = self.transcript, _unread(record, ts)
        if step.source == "agent" and step.llm_call_count != 0:
            metrics, said = step.metrics or _Metrics(), remarks(record, ReplyRemarks)
            transcript.model = step.model_name or self._model
            transcript.replied(
                message,
                ts=ts,
                input_tokens=metrics.prompt_tokens,
                output_tokens=metrics.completion_tokens,
                cached_tokens=metrics.cached_tokens,
                cost=measured(metrics.cost_usd),
                latency_ms=said.latency_ms,
                error=said.error,
                extra=extra,
            )
        else:
            if step.message or not calls:
                transcript.events.append(Message(role=message["role"], content=step.message, extra=extra, ts=ts))
            transcript.history.append(message)
            transcript.claimed(calls)
        for place, call in enumerate(record.get("tool_calls") or (), len(transcript.events) - len(calls)):
            others = rest(call, *_AtifCall.__struct_fields__)
            if step.llm_call_count == 0 and not step.message and extra:  # No other event is there to keep it.
                others = {**(others or {}), "step": extra}
            args, witnessed = calls[place - len(transcript.events)].args, remarks(call, CallRemarks).witnessed
            transcript.events[place] = replace(
                transcript.events[place], args=args, witnessed=witnessed, extra=others, ts=ts
            )

    def _observe(self, result: Plain, call: Requested | None) -> None:
        content, said = result.get("content"), remarks(result, ResultRemarks)
        extra = rest(result, "content", *(["source_call_id"] if call else []))
        flags = (dig(result, "extra", key) for key in ("is_error", "tool_result_is_error"))
        failed = next((flag for flag in flags if isinstance(flag, bool)), None)
        ok = said.ok if failed is None else not failed
        value = value_of(content) if said.content == "json" else content
        if said.content == "error":
            value = None
        fields = {"extra": extra, "latency_ms": said.latency_ms, **({"error": said.error} if said.error else {})}
        fields["sent"] = value_of(said.sent)
        if call is None or not self.transcript.returned(call.provider_id, value, ok, tool=call.tool, **fields):
            self.transcript.events.append(Message(role="tool", content=content, extra=extra))
        if call or content is not None:
            self.transcript.history.append(_shown(result, call))


def _requested(call: _AtifCall, record: Plain) -> Requested:
    exact = remarks(record, CallRemarks).args
    return Requested(
        call.tool_call_id, call.function_name, arguments(call.arguments) if exact is None else value_of(exact)
    )


def _message(step: _AtifStep, calls: list[Requested]) -> dict[str, Plain]:
    wire = [
        {"id": one.provider_id, "type": "function", "function": {"name": one.tool, "arguments": one.args}}
        for one in calls
    ]
    others = rest({"reasoning_content": step.reasoning_content, "tool_calls": wire or None})
    return {"role": _ROLES[step.source], "content": step.message, **(others or {})}


def _answered(results: list[Plain], calls: list[Requested]) -> list[Requested | None]:
    """The call that each result answers. Results that name none take the last calls, as a terminal's screen does."""
    by_id = {to_text(call.provider_id): call for call in calls}
    found = [None if (name := result.get("source_call_id")) is None else by_id.get(to_text(name)) for result in results]
    unnamed = [
        place
        for place, result in enumerate(results)
        if result.get("source_call_id") is None and remarks(result, ResultRemarks).content != "unasked"
    ]
    waiting = [call for call in calls if not any(call is other for other in found)]
    for place, call in zip(unnamed, waiting[max(len(waiting) - len(unnamed), 0) :], strict=False):
        found[place] = call
    return found


def _shown(result: Plain, call: Requested | None) -> dict[str, Plain]:
    if call is None:
        return {"role": "user", "content": result.get("content")}
    return {"role": "tool", "content": result.get("content"), "tool_call_id": call.provider_id}


def _unread(record: Plain, ts: int | None) -> Plain:
    """What no event has a field for. A time with no zone is not taken, and so stays here."""
    inner = {"metrics": _METRICS, "observation": ("results",)}
    left = {key: rest(record[key], *read) for key, read in inner.items() if record.get(key)}
    read = ["source", "message", "model_name", "reasoning_content", "tool_calls"]
    if ts is not None:
        read.append("timestamp")
    return rest(record | left, *read)
