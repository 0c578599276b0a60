"""Send a fork's live model the recorded results of the uncaptured tools that ran before its point."""

from collections import defaultdict
from functools import cached_property
from typing import Any

from tracestore.dialects import Dialect
from tracestore.engine.diffs.uncaptured import CarriedResult, Slot, UncapturedCalls
from tracestore.engine.running.plan import Point
from tracestore.errors import Unknown
from tracestore.traces import Trace
from tracestore.values import decode, strings
from tracestore.values.redaction import PLACEHOLDER, restored


class RecordedHistory:
    """Puts the recorded results back into the conversations of a fork's live requests."""

    def __init__(self, trace: Trace, point: Point) -> None:
        self._trace, self._point = trace, point
        self._uncaptured = UncapturedCalls(trace)
        self._first_seen: dict[Slot, str] = {}

    def swapped(self, dialect: Dialect, request: Any, items: list[Any]) -> list[Any]:
        """The conversation `items` of `request`, with recorded results. It is the same list if none needs swapping."""
        swaps: defaultdict[int, list[tuple[CarriedResult, CarriedResult]]] = defaultdict(list)
        for slot, (place, new) in self._uncaptured.in_request(dialect, request).items() if self._recorded else ():
            # A result whose text has changed since is one that the agent has cut down, or a later call's.
            is_same = self._first_seen.setdefault(slot, new.turn.text) == new.turn.text
            if is_same and (old := self._recorded.get(slot)) and old.turn != new.turn:
                swaps[place].append((old, new))
        if not swaps:
            return items
        return [_swapped(dialect, item, swaps[place]) if place in swaps else item for place, item in enumerate(items)]

    @cached_property
    def _recorded(self) -> dict[Slot, CarriedResult]:
        """What the model was last told of each call. A parent that is itself a fork changed some of that."""
        point = self._point
        # Calls that one reply asked for end together. Any other call that is open at the point may hold its change.
        siblings = {
            call.end_seq for call in self._trace.tool_calls if point.kind == "unwitnessed" and call.seq == point.seq
        }
        calls = [call for call in self._trace.model_calls if call.seq <= point.seq or call.seq in siblings]
        found: dict[Slot, CarriedResult] = {}
        superseded: set[str | None] = set()
        for call in reversed(calls):
            try:
                if call.call_id not in superseded:
                    results = self._uncaptured.in_request(call.dialect, call.sent or call.request)
                    found = {slot: result for slot, (_, result) in results.items()} | found
                superseded.add(call.continuation()[0])
            except Unknown:
                continue
        return found


def _swapped(dialect: Dialect, item: Any, pairs: list[tuple[CarriedResult, CarriedResult]]) -> Any:
    recorded = decode(restored(pairs[0][0].item))
    if any(map(PLACEHOLDER.search, strings(recorded))):
        return item  # The log does not keep the secret that it held.
    for old, new in pairs:
        item = new.replaced(dialect, item, restored(old.turn.text), old.turn.failed)
    # A text cannot bring back an image. The recorded item can, if it is of the same calls.
    told, wanted = dialect.turns(item), dialect.turns(recorded)
    is_of_same_calls = [(turn.role, turn.answers) for turn in told] == [(turn.role, turn.answers) for turn in wanted]
    is_lacking = any(turn.role == "tool" and turn not in told for turn in wanted)
    return recorded if is_of_same_calls and is_lacking else item
