"""A run as a judge reads it: all that was said and done, in order, one JSON object a line."""

import heapq
import re
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from tracestore.dialects import Turn
from tracestore.errors import Unknown
from tracestore.events import Message, Output
from tracestore.traces import ToolCall, Trace
from tracestore.traces.conversation import ROLES, Conversation, answer_of, inserted_turns
from tracestore.traces.requests import readable
from tracestore.values import encode, to_text

_Entry = dict[str, Any]
_Placed = tuple[int, _Entry]

# JSON keeps a text on its own line. These could still pass for a line's end, a tag, or a chat template's own token.
_MARKUP = re.compile(r"[\x85\u2028\u2029]|<(?![ =\d])|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_))")
_BINARY = re.compile(r"[A-Za-z0-9+/]{1000,}=*")


def transcript(trace: Trace) -> str:
    """The text for a judge. Nothing in it depends on the run's id, its times or its store."""
    answer, answer_seq = answer_of(trace)
    trace = Trace(trace.stored.events, lost_events=trace.lost_events)
    conversation = Conversation(trace)
    if conversation.lost_requests:
        raise Unknown("a part of its conversation is missing from the log")
    beside = sorted(_beside_the_turns(trace, conversation, answer_seq), key=itemgetter(0))
    entries = [entry for _, entry in heapq.merge(_turns(conversation), beside, key=itemgetter(0))]
    shown = {entry.get("text") for entry in entries if entry["role"] == "system"}
    unshown = [text for text in (*conversation.system_prompts, conversation.planted_memory) if text not in shown]
    opening = [{"role": "system", "text": text} for text in unshown if text]
    if not answer and answer_seq is not None:  # No turn stands for an empty answer.
        entries.append({"role": "output", "text": ""})
    lines = "\n".join(map(to_text, [*opening, *entries]))
    return _MARKUP.sub(lambda match: f"\\u{ord(match[0]):04x}", lines)


def _turns(conversation: Conversation) -> Iterator[_Placed]:
    reply = None
    for one in conversation.utterances:
        unmade = [call for place, call in enumerate(one.turn.calls) if place not in one.asked]
        entry = _said(Turn(one.turn.role, one.turn.text, unmade, one.turn.other))
        if len(entry) == 1 and one.made:
            continue
        if one.model_call or entry != reply:  # An agent may log as a message what its model has just said.
            yield one.seq, entry
        reply = entry if one.model_call else None


def _beside_the_turns(trace: Trace, conversation: Conversation, answer_seq: int | None) -> Iterator[_Placed]:
    for number, call in enumerate(trace.tool_calls, 1):  # Calls that are made together may be answered in any order.
        yield call.seq, {"role": "tool_call", "call": number, "tool": call.tool, "args": call.asked}
        if call.end_seq is not None:
            yield call.end_seq, {"role": "tool_result", "call": number, "tool": call.tool, **_result(call)}
    for message in trace.of_type(Message):
        if message.role not in ROLES:
            yield message.seq, {"role": "other", "from": message.role, "text": message.content}
    for output in trace.of_type(Output):
        if output.seq != answer_seq:
            yield output.seq, {"role": "output", "text": output.value}
    for gap in trace.gaps:
        if gap.hides and set(gap.hides) - {"usage", "model_calls"}:
            yield gap.seq, {"role": "gap", "text": gap.detail}
    if trace.stdin:
        yield 0, {"role": "standard_input", "text": encode(trace.stdin)}
    # The turns leave out the calls that a run's first request came with, and what a source planted in one.
    for first in trace.conversation_calls[:1]:
        if any(turn.calls or turn.role == "tool" for turn in conversation.history):
            yield first.seq - 1, {"role": "history", "turns": list(map(_said, first.messages))}
    for model_call in trace.model_calls:
        if planted := inserted_turns(model_call):
            yield model_call.seq - 1, {"role": "history", "turns": list(map(_said, planted))}
            break


def _said(turn: Turn) -> _Entry:
    turn = readable(turn)
    parts = [_BINARY.sub("(binary data, not shown)", to_text(part)) for part in turn.other]
    calls = [{"tool": call.tool, "args": call.args} for call in turn.calls]
    fields = {"role": turn.role, "text": turn.text, "other_parts": parts, "asks_for": calls}
    return {name: value for name, value in fields.items() if value}


def _result(call: ToolCall) -> _Entry:
    fields = {"ran_with": call.sent, "review": call.decision, "error": call.error, "result": call.result}
    fields["failed"] = True if call.ok is False else None
    return {name: one for name, one in fields.items() if one is not None}
