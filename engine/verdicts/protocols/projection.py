"""Turn a run into sequences of events."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from heapq import merge
from itertools import pairwise
from typing import Any, NamedTuple

from tracestore.arguments import as_list
from tracestore.dialects.neutral import dig
from tracestore.engine.verdicts.invariants.strict_trace import hidden, took_effect
from tracestore.engine.verdicts.protocols.file_events import is_touch, touches
from tracestore.engine.verdicts.protocols.processes.systems import TAU, TICK
from tracestore.errors import InputError, Unknown
from tracestore.traces import Trace
from tracestore.traces.calls import LOST_REPLY
from tracestore.values import printable

FAILED = ".failed"
UNKNOWN = ".unknown"
"""The ending of the event for a call that has no answer, or whose source does not say whether it failed."""

_MARKS = {True: "", False: FAILED, None: UNKNOWN}


class ProtocolEvent(NamedTuple):
    """One thing that happened in a run, as a protocol names it."""

    event: str
    seq: int | None = None
    """The event of the log that it stands for."""
    key: Any = None
    """Each key has a sequence of its own. An event with none is in all of them."""


EventsOf = Callable[[Trace], Iterable[ProtocolEvent | tuple[Any, ...] | str]]

Sequences = dict[str | None, list[ProtocolEvent]]


def tool_events(trace: Trace, per: str | None = None) -> Iterator[ProtocolEvent]:
    """Each tool call, in the order made. Its key is its argument `per`, which may be a dotted path."""
    path = per.split(".") if per else []
    for call in trace.tool_calls:
        tool = f"'{call.tool}'" if call.tool in ("", TAU, TICK) else call.tool
        yield ProtocolEvent(tool + _MARKS[took_effect(call)], call.seq, dig(call.args, *path) if path else None)


def late_answers(trace: Trace) -> dict[int | None, int]:
    """Maps the `seq` of each call that was still running when the next was made to the `seq` of its answer.

    A reply that was lost comes after every event, since the agent cannot have waited for it.
    """
    calls = trace.tool_calls
    lost: dict[int | None, int] = {call.seq: sys.maxsize for call in calls if call.fault == LOST_REPLY}
    return {one.seq: one.end_seq for one, then in pairwise(calls) if one.end_seq and one.end_seq > then.seq} | lost


def tool_of(event: str) -> str:
    if is_touch(event):
        return event
    return event.removesuffix(FAILED) if event.endswith(FAILED) else event.removesuffix(UNKNOWN)


def matches(event: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(event, glob) or fnmatchcase(tool_of(event), glob) for glob in patterns)


@dataclass(frozen=True)
class Projection:
    """How a run becomes sequences of events."""

    per: str | None = None
    ignore: tuple[str, ...] = ()
    events: EventsOf | None = None
    """The user's function from a run to its events, in place of `tool_events`."""
    exact: tuple[str, ...] = ()
    """Globs for the protocol's names that are meant as written, whatever they resemble."""

    @classmethod
    def of(
        cls, per: str | None, ignore: Iterable[str], events: EventsOf | None, exact: Iterable[str] = ()
    ) -> "Projection":
        return cls(per, tuple(as_list(ignore)), events, tuple(as_list(exact)))

    def sequences(
        self,
        trace: Trace,
        *,
        watches: Callable[[str], bool] = lambda event: True,
        with_end: bool = True,
        with_tools: bool = True,
        file_events: Sequence[str] = (),
        renamed: Mapping[str, str] | None = None,
    ) -> Sequences:
        """A sequence for each key. It has no end if the run was cut short, or its calls may not all be known."""
        if trace.lost_events:  # What a later event needed may be among them, so not even a violation is certain.
            raise Unknown(trace.cut_short)
        shared: list[ProtocolEvent] = []
        keyed: Sequences = {}
        events = self.events_in(trace, with_tools, file_events)
        for one in (_renamed(one, renamed) for one in events) if renamed else events:
            if self.ignore and matches(one.event, self.ignore):
                continue
            if one.key is None:
                owners = [shared, *keyed.values()]
            else:  # As text, since a model may send 17 once and "17" the next time.
                key = printable(one.key)
                owners = [keyed[key] if key in keyed else keyed.setdefault(key, shared.copy())]
            if watches(one.event):
                for sequence in owners:
                    sequence.append(one)
        found = keyed or {None: shared}
        if with_end and trace.end and not trace.cut_short and not (with_tools and hidden(trace, "tool_calls")):
            for sequence in found.values():
                sequence.append(ProtocolEvent(TICK, trace.end.seq))
        return found

    def events_in(
        self, trace: Trace, with_tools: bool = True, file_events: Sequence[str] = ()
    ) -> Iterable[ProtocolEvent]:
        if self.events:
            return map(_checked, self.events(trace))
        calls = tool_events(trace, self.per) if with_tools else ()
        if not file_events:
            return calls
        changes = (ProtocolEvent(event, change.seq) for event, change in touches(trace, file_events))
        return merge(calls, changes, key=lambda one: one.seq or 0)


def _renamed(one: ProtocolEvent, names: Mapping[str, str]) -> ProtocolEvent:
    tool = tool_of(one.event)
    return one._replace(event=names.get(tool, tool) + one.event.removeprefix(tool))


def _checked(given: Any) -> ProtocolEvent:
    fields = given if isinstance(given, tuple) else (given,)
    if not 1 <= len(fields) <= 3 or not isinstance(fields[0], str) or fields[0] in ("", TAU, TICK):
        raise InputError(f"a projection gives names of events, or (event, seq) or (event, seq, key), not {given!r}")
    return ProtocolEvent(printable(fields[0]), *fields[1:])
