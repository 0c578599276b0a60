"""The one search behind every check of traces."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

from tracestore.engine.verdicts.protocols.checks.results import Events, Witness, too_long

Place = TypeVar("Place")

Fault = Callable[[Events], Witness]
"""Makes the witness, given the trace that led to it."""


def first_fault(
    start: Place,
    onward: Callable[[Place], Iterable[tuple[str, Place]]],
    fault_at: Callable[[Place], Fault | None],
    max_trace_length: int | None,
) -> Witness | None:
    """The first fault, breadth first. `onward` gives the places not yet visited, in the order of their events.

    So the witness has a shortest trace, and of those the first in the alphabet, however the system was written.
    """
    if fault := fault_at(start):
        return fault(())
    parents, events, waiting = [0], [""], deque([(0, 0, start)])
    while waiting:
        number, length, place = waiting.popleft()
        for event, further in onward(place):
            if max_trace_length is not None and length >= max_trace_length:
                raise too_long(max_trace_length)
            if fault := fault_at(further):
                trace = [event]
                while number:
                    trace.append(events[number])
                    number = parents[number]
                return fault(tuple(reversed(trace)))
            waiting.append((len(parents), length + 1, further))
            parents.append(number)
            events.append(event)
    return None
