"""SWE-agent's `.traj`: `trajectory` has each command and its output, and `history` what the model was shown."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from tracestore.dialects import CHAT, Requested
from tracestore.dialects.neutral import arguments, count, dig
from tracestore.events import Error, Event, Gap, Message, ModelReturned, Output, RunEnded, RunStarted
from tracestore.events.gaps import unread
from tracestore.importers.fields import Measure, number, parse, rest, text_at
from tracestore.importers.leftovers import unread_blocks, unread_fields, unread_in_message
from tracestore.importers.protocol import Imported, Importer
from tracestore.importers.trace_file import TraceFile
from tracestore.importers.transcript import Transcript
from tracestore.values import TAG, Plain, decode, encode, printable, to_text

_REASONS = {
    "submitted": "completed",
    "exit_command": "completed",
    "exit_forfeit": "completed",
    "early_exit": "error",
    "exit_cost": "budget_cost",
    "exit_total_execution_time": "timeout",
    "exit_command_timeout": "timeout",
    "exit_context": "error",
    "exit_format": "error",
    "exit_api": "error",
    "exit_error": "error",
    "exit_environment_error": "error",
    "skipped": "aborted",
}

_OF_A_STEP = ("action", "observation", "response", "thought", "state", "query", "messages", "extra_info")
_OF_AN_ENTRY = ("agent", "action", "thought", "message_type", "tool_call_ids")


class _SweTrajectory(msgspec.Struct):
    trajectory: list[Any]
    history: list[dict[str, Any]] = []


class _SweStep(msgspec.Struct):
    action: Any = None
    observation: Any = None
    response: Any = None
    execution_time: Measure = None
    query: list[dict[str, Any]] | None = None


def _sent(entry: dict[str, Plain]) -> dict[str, Plain]:
    """An entry of the history, without the agent's bookkeeping."""
    message = {key: entry[key] for key in ("role", "content", "tool_calls") if entry.get(key) is not None}
    return message | ({"tool_call_id": ids[0]} if isinstance(ids := entry.get("tool_call_ids"), list) and ids else {})


class _HistoryReader:
    def __init__(self, history: list[dict[str, Plain]], model: str | None) -> None:
        self.transcript = Transcript(model=model)
        self._history = history
        self._sent = list(map(_sent, history))
        self._read = 0

    def take(self, step: _SweStep, extra: Plain) -> None:
        """Add one step. A reply that was refused and asked for again is a step, but is not in the history."""
        place = self._next_reply()
        entry = {} if place == len(self._history) else self._history[place]
        is_kept = bool(entry) and entry.get("action", step.action) == step.action
        self.catch_up(place)
        request = list(map(_sent, step.query)) if step.query and any(step.query) else self._sent[: self._read]
        reply = self._sent[place] if is_kept else {"role": "assistant", "content": step.response}
        self._read += is_kept
        # Not exact even from `query`, which lacks the tools and the settings.
        call_id = self.transcript.asked({"messages": request}, model=self.transcript.model, reconstructed=True)
        self.transcript.events.append(ModelReturned(call_id=call_id, response=reply, extra=extra))
        self.transcript.events += unread_in_message(entry if is_kept else reply, _OF_AN_ENTRY)
        if not (words := printable(decode(step.action) or "").split()):
            return
        provider_id = next((call.provider_id for call in CHAT.reply(reply).calls), None)
        self.transcript.claimed([Requested(provider_id, words[0], {"command": step.action})])
        if step.observation is not None and (is_kept or step.observation or not self._history):
            latency_ms = number(step.execution_time, 1000)
            self.transcript.returned(provider_id, step.observation, None, tool=words[0], latency_ms=latency_ms)
            # The message that follows is the observation again, in a template.
            follows = self._history[self._read : self._read + 1]
            self._read += is_kept and any(entry.get("role") in ("user", "tool") for entry in follows)

    def catch_up(self, place: int) -> None:
        for entry in self._history[self._read : place]:
            role, extra = to_text(entry.get("role", "user")), rest(entry, "role", "content")
            self.transcript.events.append(Message(role=role, content=entry.get("content"), extra=extra))
            self.transcript.events += unread_blocks(entry.get("content"), "user")
        self._read = place

    def _next_reply(self) -> int:
        places = range(self._read, len(self._history))
        replies = (
            n for n in places if self._history[n].get("role") == "assistant" and not self._history[n].get("is_demo")
        )
        return next(replies, len(self._history))


def _unread_in_step(step: Plain) -> list[Gap]:
    if not isinstance(step.get("action"), str | None) and not dig(step, "action", TAG):
        return [unread("a step's field", "action", ["tool_calls"])]
    needs = [key for key in ("action", "response") if key not in step]
    return unread_fields(step, "a step", _OF_A_STEP, needs=needs, hides=["tool_calls", "text"])


def _ending(info: Plain) -> list[Event]:
    """A run's last events. An agent that is stopped submits what it has, as in `submitted (exit_cost)`."""
    events: list[Event] = [Output(value=patch)] if (patch := dig(info, "submission")) else []
    if not (status := dig(info, "exit_status")):
        return events  # The file is saved after every step.
    reason = _REASONS.get(to_text(status).removeprefix("submitted (").removesuffix(")"))
    stats = dig(info, "model_stats")
    end = RunEnded(
        reason=reason,
        cost=number(dig(stats, "instance_cost")),
        input_tokens=count(stats, "tokens_sent"),
        output_tokens=count(stats, "tokens_received"),
    )
    if reason == "error":
        events.append(Error(error=to_text(status)))
    return [*events, end]


def _prompt_after_demonstration(history: list[dict[str, Plain]]) -> Plain:
    """The run's own first prompt, if a demonstration's comes before it and would be taken for the task."""
    prompts = [entry for entry in history if entry.get("role") == "user"]
    if not (prompts and prompts[0].get("is_demo")):
        return None
    return next((entry.get("content") for entry in prompts if not entry.get("is_demo")), None)


def _run(record: Plain, file: TraceFile) -> Imported:
    whole, extra = parse(record, _SweTrajectory, "a SWE-agent trajectory")
    config, ending = arguments(record.get("replay_config")), _ending(record.get("info"))
    model = text_at(config, "agent", "model", "name")
    conversation = _HistoryReader(whole.history, model)
    steps = [parse(step, _SweStep, f"a SWE-agent step (number {n})") for n, step in enumerate(whole.trajectory, 1)]
    # The step that says why the agent was stopped is the harness's, and no model's.
    was_stopped = "exit_" in to_text(dig(record, "info", "exit_status")) and bool(steps) and not steps[-1][0].action
    for (step, others), given in zip(steps, whole.trajectory, strict=True):
        if not (was_stopped and step is steps[-1][0]):
            conversation.take(step, others)
        conversation.transcript.events += _unread_in_step(given)
    conversation.catch_up(len(whole.history))
    name = Path(file.name).name
    start = RunStarted(
        origin="imported",
        agent="swe-agent",
        scenario_id=to_text(dig(config, "problem_statement", "id") or name.partition(".traj")[0]),
        task=dig(config, "problem_statement", "text") or _prompt_after_demonstration(whole.history),
        tags={"model": model} if model else None,
        unrecorded=["score"],  # Submitted is not solved.
        extra=rest({**(extra or {}), "last_step": whole.trajectory[-1] if was_stopped else None}),
    )
    closing = [record["info"]] if dig(record, "info", "exit_status") else []
    so_far = [[model, whole.history[:2]], *whole.trajectory, *closing]
    return Imported(record, [start, *conversation.transcript.events, *ending], steps=so_far)


def _read(file: TraceFile) -> Iterator[Imported]:
    for record in map(encode, file.json().records()):
        attempts = dig(record, "attempts")  # An agent that tries again keeps each attempt's whole record.
        for trial, attempt in enumerate(attempts if isinstance(attempts, list) and attempts else [record]):
            run = _run(attempt, file)
            if attempt is not record:
                about = {**(run.events[0].extra or {}), "file": rest(record, "attempts", "trajectory", "history")}
                run.events[0] = msgspec.structs.replace(run.events[0], trial=trial, extra=about)
            yield run


def _recognises(file: TraceFile) -> bool:
    attempts = file.first.get("attempts")
    first = attempts[0] if isinstance(attempts, list) and attempts else file.first
    if not isinstance(steps := dig(first, "trajectory"), list):
        return False
    if not steps:
        return "history" in first
    needed = {"action"} if "history" in first else {"action", "observation", "response"}
    return isinstance(steps[0], dict) and needed <= steps[0].keys()


IMPORTER = Importer("swe-agent", _recognises, _read)
