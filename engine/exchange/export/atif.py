"""Harbor's ATIF: a document for each run, with the runs that were opened inside it embedded.

What ATIF has no field for goes under `tracestore` in the nearest `extra`, where the importer finds it.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from tracestore.dialects.neutral import Body, dig
from tracestore.dialects.parts import reasoning
from tracestore.engine.exchange.export.losses import Losses, logged_gaps
from tracestore.events import Output
from tracestore.events.lines import TAG_BYTES
from tracestore.importers.atif.remarks import CallRemarks, ReplyRemarks, ResultRemarks, RunRemarks, as_extra, text_of
from tracestore.traces import ToolCall, Trace
from tracestore.traces.conversation import Utterance, result_text
from tracestore.traces.gaps import truncations
from tracestore.values import Plain, canonical, to_text

_VERSION = "ATIF-v1.8"
_SOURCES = {"system": "system", "user": "user", "assistant": "agent"}
_EMPTY_STEP = {"source": "system", "message": ""}  # A document must have a step.


class RunTree(NamedTuple):
    """A run, in stored form, with the runs that were opened inside it."""

    trace: Trace
    inner: "list[RunTree]"


def trajectory(tree: RunTree, losses: Losses) -> Body:
    trace, start = tree.trace, tree.trace.start
    losses.count_events(trace, held=("score", "error", "gap"))
    losses["links from calls to the call that they were made in"] += sum(
        call.parent is not None for calls in (trace.tool_calls, trace.model_calls) for call in calls
    )
    losses["costs that are counts of calls"] += trace.cost_calls is not None
    steps = _steps(tree, losses)
    calls = trace.conversation_calls
    agent = _present(
        name=start.agent or "unknown",
        version=to_text(dig(start.extra, "agent", "version") or "unknown"),
        model_name=next((call.model for call in calls if call.model), None),
        tool_definitions=(losses.function_tools(calls[-1]) or None) if calls else None,
    )
    totals = _present(
        total_prompt_tokens=trace.input_tokens,
        total_completion_tokens=trace.output_tokens,
        total_cached_tokens=_sum(call.cached_tokens for call in calls),
        total_cost_usd=trace.cost,
        total_steps=len(steps),
    )
    about = RunRemarks(
        run_id=trace.id,
        task=None if trace.task is None else text_of(trace.task),
        scenario_id=start.scenario_id,
        trial=start.trial,
        seed=start.seed,
        tags=None if start.tags is None else text_of(start.tags),
        output=text_of(trace.output) if trace.of_type(Output) or trace.stdout else None,
        scores=trace.scores,
        terminal_reason=trace.terminal_reason,
        error=trace.error.error if trace.error else None,
        duration_ms=trace.duration_ms,
        unrecorded=start.unrecorded,
        gaps=[*logged_gaps(trace), *_lost(trace)],
    )
    return _present(
        schema_version=_VERSION,
        session_id=trace.id,
        trajectory_id=trace.id,
        agent=agent,
        steps=[{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        final_metrics=totals,
        extra=as_extra(about),
        subagent_trajectories=[trajectory(inner, losses) for inner in tree.inner] or None,
    )


def _lost(trace: Trace) -> list[tuple[str, str, list[str]]]:
    """What the log lacks, which nothing else in a trajectory shows. A missing end is its `terminal_reason`."""
    return [(gap.kind, gap.detail, gap.hides) for gap in truncations(trace) if gap.kind != "incomplete"]


def _steps(tree: RunTree, losses: Losses) -> list[Body]:
    steps: list[Body] = []
    for said in losses.utterances(tree.trace):
        if said.turn.role != "tool":
            steps.append(_step(said, tree, losses))
            continue
        losses.count_parts(said.turn.other)
        steps = steps or [dict(_EMPTY_STEP)]
        result = {"content": said.turn.text, "extra": as_extra(ResultRemarks(content="unasked"))}
        steps[-1].setdefault("observation", {"results": []})["results"].append(result)
    return steps or [_EMPTY_STEP]


def _step(said: Utterance, tree: RunTree, losses: Losses) -> Body:
    turn, model_call, made = said.turn, said.model_call, said.made
    thoughts = [text for part in turn.other if model_call and (text := reasoning(part)) is not None]
    media = [part for part in turn.other if _is_media(part)]
    losses.count_parts(part for part in turn.other if part not in media and not (thoughts and reasoning(part)))
    losses["calls that a model asked for and that were not recorded as made"] += len(turn.calls) - len(said.asked)
    named = [call.provider_id for call in made]
    ids = [name if name and named.count(name) == 1 else f"call_{made[0].seq}_{i}" for i, name in enumerate(named)]
    results = [_result(call, name, tree) for call, name in zip(made, ids, strict=True) if call.end_seq is not None]
    fields = _present(
        timestamp=_time(said.ts),
        source=_SOURCES[turn.role],
        message=[{"type": "text", "text": turn.text}, *media] if media else turn.text,
        reasoning_content="\n".join(thoughts) or None,
        tool_calls=list(map(_call, made, ids)) or None,
        observation={"results": results} if results else None,
        llm_call_count=int(model_call is not None) if turn.role == "assistant" else None,
    )
    if model_call is None:
        return fields
    metrics = _present(
        prompt_tokens=model_call.input_tokens,
        completion_tokens=model_call.output_tokens,
        cached_tokens=model_call.cached_tokens,
        cost_usd=model_call.cost,
    )
    extra = as_extra(ReplyRemarks(model_call.latency_ms, model_call.error))
    return fields | _present(model_name=model_call.model, metrics=metrics or None, extra=extra)


def _call(call: ToolCall, call_id: str) -> Body:
    fits = call.sent is None and isinstance(call.args, dict) and TAG_BYTES not in canonical(call.args)
    return _present(
        tool_call_id=call_id,
        function_name=call.tool,
        arguments=call.args if isinstance(call.args, dict) else {},
        extra=as_extra(CallRemarks(None if fits else text_of(call.asked), call.witnessed)),
    )


def _result(call: ToolCall, call_id: str, tree: RunTree) -> Body:
    opened = [
        {"trajectory_id": inner.trace.id}
        for inner in tree.inner
        if inner.trace.start.outer_call_id == call.call_id
        or (call.provider_id and inner.trace.start.outer_provider_id == call.provider_id)
    ]
    content, said = result_text(call), ResultRemarks(call.ok, call.error, latency_ms=call.latency_ms)
    if call.sent is not None:
        said.sent = text_of(call.sent)
    if not isinstance(call.result, str):
        said.content = "json" if content == to_text(call.result) else "error"
    extra = as_extra(said)
    return _present(source_call_id=call_id, content=content, subagent_trajectory_ref=opened or None, extra=extra)


def _is_media(part: Plain) -> bool:
    """Whether a part is an image or a sound that names a file, which is the only way that ATIF holds one."""
    return dig(part, "type") in ("image", "audio") and isinstance(dig(part, "source", "path"), str)


def _time(ts: int | None) -> str | None:
    if ts is None or not 0 <= ts < 2**57:
        return None
    return (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=ts)).isoformat()


def _sum(numbers: Iterable[int | None]) -> int | None:
    known = [number for number in numbers if number is not None]
    return sum(known) if known else None


def _present(**fields: Any) -> Body:
    return {name: value for name, value in fields.items() if value is not None}
