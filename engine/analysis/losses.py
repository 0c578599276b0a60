"""A count of what a format could not hold."""

from collections import Counter
from collections.abc import Container, Iterable
from typing import Any

from tracestore.dialects.neutral import dig
from tracestore.events import Gap
from tracestore.traces import Trace

# These make up the conversation, or belong to a call in it.
_CONVERSATION = {
    "run_start", "run_end", "message", "output", "model_call", "model_result", "tool_call", "tool_result", "chunk",
    "charge", "span",
}  # fmt: skip


def logged_gaps(trace: Trace) -> list[tuple[str, str, list[str]]]:
    """An export carries them, so that a run that was unknown does not pass once it is imported again."""
    return [(gap.kind, gap.detail, gap.hides) for gap in trace.of_type(Gap)]


class Losses(Counter[str]):
    """How many of each kind of thing were left out."""

    def count_events(self, trace: Trace, held: Container[str] = ()) -> None:
        kinds = (event.type for event in trace.events)
        self.update(f"`{kind}` events" for kind in kinds if kind not in _CONVERSATION and kind not in held)
        self["events that are missing from the log"] += trace.lost_events

    def count_parts(self, parts: Iterable[Any]) -> None:
        """Takes items of `Turn.other`: typed parts of a message's content, or its further fields, one to an item."""
        for part in parts:
            if isinstance(part, dict) and len(part) == 1 and "type" not in part:
                self[f"`{next(iter(part))}` fields of messages"] += 1
            else:
                self[f"`{dig(part, 'type') or 'other'}` parts of messages"] += 1
