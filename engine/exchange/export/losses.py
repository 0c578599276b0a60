"""A count of what a format could not hold."""

from collections import Counter
from collections.abc import Container, Iterable
from typing import Any

from tracestore.dialects.neutral import Body, dig
from tracestore.events import Gap, Message
from tracestore.traces import ModelCall, Trace
from tracestore.traces.conversation import ROLES, Conversation, Utterance, has_reply, offered_tools

# These make up the conversation, or belong to a call in it.
_CONVERSATION = {
    "run_start", "run_end", "message", "output", "model_call", "model_result", "tool_call", "tool_result", "chunk",
    "charge", "span", "inner_run",
}  # fmt: skip


def logged_gaps(trace: Trace) -> list[tuple[str, str, list[str]]]:
    """The gaps that an export carries, so that a run that was unknown does not pass once it is imported."""
    return [(gap.kind, gap.detail, gap.hides) for gap in trace.of_type(Gap)]


class Losses(Counter[str]):
    """How many of each kind of thing were left out."""

    def count_events(self, trace: Trace, held: Container[str] = ()) -> None:
        kinds = (event.type for event in trace.events)
        self.update(f"`{kind}` events" for kind in kinds if kind not in _CONVERSATION and kind not in held)
        self["the invariants that runs were run under"] += len(dig(trace.start.rules, "invariants") or ())
        self["events that are missing from the log"] += trace.lost_events

    def utterances(self, trace: Trace) -> list[Utterance]:
        """The run's conversation. What that leaves out is counted."""
        conversation, messages, calls = Conversation(trace), trace.of_type(Message), trace.conversation_calls
        self.update(f"messages of the role `{one.role}`" for one in messages if one.role not in ROLES)
        self.update(f"model calls for `{call.operation}`" for call in trace.model_calls if call.operation)
        self["model calls with no reply"] += sum(not has_reply(call) for call in calls)
        self["requests that are missing from the log"] += len(conversation.lost_requests)
        if calls and not (calls[0].reconstructed and messages):
            self["calls in the history that a run began with"] += sum(len(turn.calls) for turn in conversation.history)
        return conversation.utterances

    def function_tools(self, call: ModelCall) -> list[Body]:
        """The tools that a request offers as functions. The others are counted."""
        schemas = offered_tools(call)
        self["definitions of providers' built-in tools"] += schemas.count(None)
        return [schema for schema in schemas if schema]

    def count_parts(self, parts: Iterable[Any]) -> None:
        """Count items of `Turn.other`: typed parts of a message's content, or its further fields, one to an item."""
        for part in parts:
            if isinstance(part, dict) and len(part) == 1 and "type" not in part:
                self[f"`{next(iter(part))}` fields of messages"] += 1
            else:
                self[f"`{dig(part, 'type') or 'other'}` parts of messages"] += 1
