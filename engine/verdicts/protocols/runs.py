"""Stored runs as sequences of events, and as one process that does just what they did."""

from collections.abc import Callable, Iterable, Iterator

import msgspec

from tracestore.engine.verdicts.invariants.check import describe_failure
from tracestore.engine.verdicts.invariants.inquiry import Deferrals, Inquiry
from tracestore.engine.verdicts.invariants.strict_trace import InOuterRun, StrictTrace
from tracestore.engine.verdicts.protocols.processes.systems import LTS
from tracestore.engine.verdicts.protocols.projection import ProtocolEvent, Sequences
from tracestore.errors import InputError, Unknown, short_id
from tracestore.traces import Trace
from tracestore.values import printable


class Doubt(msgspec.Struct):
    """Why a check of some runs or processes is incomplete."""

    reason: str
    run_id: str | None = None
    """The first of the runs that it is about."""
    runs: int = 0


def holds_unless(*, is_broken: bool, doubts: list[Doubt]) -> bool | None:
    """A check's answer. What was found counts despite any doubt, and finding nothing does not."""
    if is_broken:
        return False
    return None if doubts else True


class Sighting(msgspec.Struct):
    """The first run that has some trace, and the event at which that trace ends."""

    run_id: str
    seq: int | None
    key: str | None
    runs: int = 0
    """How many have it."""


class RunReader:
    """Projects runs, and keeps count of those that it could not read whole."""

    def __init__(
        self, project: Callable[[Trace], Sequences], unseen: Callable[[Trace], Unknown | None] = lambda trace: None
    ) -> None:
        """`unseen` says why a run may have had events that its projection lacks."""
        self._project, self._unseen = project, unseen
        self._doubts: dict[str, Doubt] = {}
        self.runs = 0

    def sequences(self, traces: Iterable[Trace]) -> Iterator[tuple[str, Sequences]]:
        deferrals = Deferrals()
        for trace in traces:
            self.runs += 1
            inquiry = Inquiry(StrictTrace.of(trace))
            deferrals.meet(inquiry.strict)
            try:
                found = self._project(inquiry.trace)
            except Unknown as reason:
                self.doubt(trace.id, printable(reason))
                continue
            except (Exception, SystemExit) as error:
                raise InputError(
                    f"the projection failed on run {short_id(trace.id)}: {describe_failure(error)}"
                ) from None
            inquiry.note(self._unseen(trace))
            if isinstance(inquiry.doubt, InOuterRun) and not trace.cut_short:
                deferrals.defer(trace.id, "", inquiry.doubt)
            elif doubt := trace.cut_short or inquiry.doubt:
                self.doubt(trace.id, printable(doubt))
            yield trace.id, found
        for run_id, _, deferred in deferrals.unsettled():
            self.doubt(run_id, str(deferred))

    def doubt(self, run_id: str, reason: str) -> None:
        self._doubts.setdefault(reason, Doubt(reason, run_id)).runs += 1

    @property
    def doubts(self) -> list[Doubt]:
        return list(self._doubts.values()) if self.runs else [Doubt("nothing was selected")]


class PrefixTree:
    """Runs as one process, with a state for each sequence of events that some run starts with."""

    def __init__(self) -> None:
        self._children: dict[tuple[int, str], int] = {}
        self._sightings: dict[int, Sighting] = {}

    def add(self, run_id: str, sequences: dict[str | None, list[ProtocolEvent]]) -> None:
        visited = set()
        for key, sequence in sequences.items():
            state = 0
            for event, seq, _ in sequence:
                state = self._children.setdefault((state, event), len(self._children) + 1)
                if state not in self._sightings:
                    self._sightings[state] = Sighting(run_id, seq, key)
                visited.add(state)
        for state in visited:
            self._sightings[state].runs += 1

    def system(self) -> LTS:
        return LTS((source, event, target) for (source, event), target in self._children.items())

    def sighting(self, trace: Iterable[str]) -> Sighting | None:
        state = 0
        for event in trace:
            state = self._children.get((state, event), -1)
        return self._sightings.get(state)
