"""`Protocol`: a process that runs must keep to. It is an invariant like any other."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from tracestore.arguments import as_list
from tracestore.engine.verdicts.coverage.groups import Coverpoint
from tracestore.engine.verdicts.invariants.strict_trace import hidden
from tracestore.engine.verdicts.protocols.file_events import is_touch, unseen
from tracestore.engine.verdicts.protocols.naming import Naming
from tracestore.engine.verdicts.protocols.phrases import after, one_of
from tracestore.engine.verdicts.protocols.processes.bounds import BoundReached
from tracestore.engine.verdicts.protocols.processes.normal import NormalForm
from tracestore.engine.verdicts.protocols.processes.semantics import system_of
from tracestore.engine.verdicts.protocols.processes.systems import TICK, Process, reachable
from tracestore.engine.verdicts.protocols.projection import (
    FAILED,
    UNKNOWN,
    EventsOf,
    Projection,
    ProtocolEvent,
    Sequences,
    late_answers,
    matches,
    tool_of,
)
from tracestore.engine.verdicts.protocols.transitions import transition_group
from tracestore.errors import Unknown
from tracestore.traces import Trace, Violation

UNKNOWN_OUTCOME = "it depends on whether a call failed, and the record does not say"

_UNSEEN_STATES_MAX = 10_000
_HOLDS, _IN_DOUBT, _BROKEN = range(3)


class Departure(NamedTuple):
    """Where a sequence of events first leaves a protocol, and the events that were allowed there."""

    place: int
    allowed: frozenset[str]


class WrittenAs(NamedTuple):
    """The text that a protocol was read from, which is how the log keeps it."""

    text: str
    unnamed: str
    """What an expression with no name is called in it."""
    part: str
    """The protocol's name in it."""


class Protocol:
    """A process as a rule for runs.

    It sees the tools that its process names and those in `watch`, less those in `ignore`. Both take globs.
    With `per`, each value of that argument is held to it separately. `events` replaces the projection.
    A name that is a near miss of one in a run makes that run unknown, unless it is in `exact`.
    """

    def __init__(
        self,
        process: Process,
        name: str | None = None,
        *,
        per: str | None = None,
        watch: Iterable[str] = (),
        ignore: Iterable[str] = (),
        events: EventsOf | None = None,
        exact: Iterable[str] = (),
        is_pattern: bool = False,
    ) -> None:
        self.process, self.watch = process, tuple(as_list(watch))
        self.__name__: str = name or getattr(process, "name", "protocol")
        self.projection = Projection.of(per, ignore, events, exact)
        self.is_pattern = is_pattern
        """A pattern says nothing of other events, even when it is compared with a process."""
        self.written_as: WrittenAs | None = None
        self._system = system_of(process)
        self._tools = {tool_of(event) for event in self._system.alphabet} - {TICK}
        self._file_events = sorted(filter(is_touch, self._tools))
        self._sees_tools = bool(self.watch) or not self._file_events or len(self._file_events) < len(self._tools)
        self._watched: dict[str, bool] = {}

    def __repr__(self) -> str:
        return f"<Protocol {self.__name__}>"

    def using(
        self,
        *,
        name: str | None = None,
        per: str | None = None,
        ignore: Iterable[str] = (),
        events: EventsOf | None = None,
    ) -> "Protocol":
        """The same process under another name or projection."""
        changed, own = copy.copy(self), self.projection
        for cached in ("transitions", "naming"):
            vars(changed).pop(cached, None)
        changed.__name__ = name or self.__name__
        ignored = (*own.ignore, *as_list(ignore))
        changed.projection = replace(own, per=per or own.per, ignore=ignored, events=events or own.events)
        changed.written_as = None if per or events or ignored != own.ignore else self.written_as
        return changed

    def __call__(self, trace: Trace) -> Violation | None:
        found = self.violations(trace)
        return found[0] if found else None

    def violations(self, trace: Trace) -> list[Violation]:
        """The first violation for each key, earliest first. Raises `Unknown` if there is none but might have been."""
        found, doubt, sequences = [], None, self.sequences(trace)
        for key, sequence in sequences.items():
            try:
                if breach := self.breach(sequence):
                    found.append(self._violation(trace, key, sequence, breach))
            except Unknown as reason:
                doubt = reason
        if found and self.is_broken_by_spelling(trace):
            found = []
        if not found and (doubt := self.unseen(trace) or doubt):
            raise doubt
        return sorted(found, key=lambda violation: len(trace.events) if violation.seq is None else violation.seq)

    def sequences(self, trace: Trace, renamed: Mapping[str, str] | None = None) -> Sequences:
        found = self.projection.sequences(
            trace,
            watches=self.watches,
            with_end=self.can_end,
            with_tools=self._sees_tools,
            file_events=self._file_events,
            renamed=renamed,
        )
        if self.projection.events:
            return found
        if self.is_pattern and self._sees_tools and (answers := late_answers(trace)):
            found = {key: self._as_answered(sequence, answers) for key, sequence in found.items()}
        if missed := [event for event in self._file_events if unseen(trace, event)]:
            found = {key: self._while_certain(sequence, missed) for key, sequence in found.items()}
        return found

    def unseen(self, trace: Trace) -> Unknown | None:
        """Why the run may have had events that its sequences lack, or had them under other names."""
        if self._sees_tools and (doubt := self.naming.doubt(trace)):
            return Unknown(doubt)
        if self.projection.events:
            return None
        doubts = [hidden(trace, "tool_calls")] if self._sees_tools else []
        return next(filter(None, [*doubts, *(unseen(trace, event) for event in self._file_events)]), None)

    def is_broken_by_spelling(self, trace: Trace) -> bool:
        """Whether it has misspelt names, and the run would not be sure to break it if they were put right."""
        if not self._sees_tools or not (misspelt := self.naming.misspellings(trace)):
            return False
        key = next((one.meant for one in misspelt if one.kind == "parameter"), None)
        renamed = {one.meant: one.written for one in misspelt if one.kind == "tool" and one.meant not in self._tools}
        return _BROKEN not in map(self._gravity, self.using(per=key).sequences(trace, renamed).values())

    @cached_property
    def naming(self) -> Naming:
        return Naming(self._tools - set(self._file_events), self.watch, self.projection, is_pattern=self.is_pattern)

    def _while_certain(self, sequence: list[ProtocolEvent], missed: list[str]) -> list[ProtocolEvent]:
        """The sequence, cut before a breach that would be none if some of the `missed` events had happened."""
        if self._gravity(sequence) != _BROKEN or (breach := self.breach(sequence)) is None:
            return sequence
        nodes = {self.normal.START}
        for event, _, _ in sequence:
            waiting = list(nodes)
            while waiting and len(nodes) < _UNSEEN_STATES_MAX:
                offers = self.normal.after(waiting.pop())
                waiting += (reached := {offers[one] for one in missed if one in offers} - nodes)
                nodes |= reached
            if waiting:
                break
            if not (nodes := {node for node in self._onward(nodes, event) if node is not None}):
                return sequence
        return sequence[: breach.place]

    def _as_answered(self, sequence: list[ProtocolEvent], answers: dict[int | None, int]) -> list[ProtocolEvent]:
        """The sequence, cut where it matters that a call was still running and so had not yet succeeded.

        Such calls are left out. It matters only to `before`, which stays met, so each event is tried only once.
        """
        tried = {TICK}
        for place, one in enumerate(sequence):
            if one.event not in tried:
                tried.add(one.event)
                made = sequence[: place + 1]
                answered = [call for call in made[:-1] if answers.get(call.seq, -1) < (one.seq or 0)] + [one]
                if len(answered) < len(made) and self._gravity(answered) > self._gravity(made):
                    return answered
        return sequence

    def _gravity(self, sequence: list[ProtocolEvent]) -> int:
        """How badly a sequence fares: it holds, that is unknown, or it is broken."""
        try:
            return _BROKEN if self.breach(sequence) else _HOLDS
        except Unknown:
            return _IN_DOUBT

    def watches(self, event: str) -> bool:
        if (found := self._watched.get(event)) is None:
            found = self._watched[event] = tool_of(event) in self._tools or matches(event, self.watch)
        return found

    def is_ambiguous(self, event: str) -> bool:
        """Whether this is a call that may have succeeded or failed, and that the process does not name as such."""
        return event.endswith(UNKNOWN) and event not in self._system.alphabet

    def breach(self, sequence: Sequence[ProtocolEvent]) -> Departure | None:
        """Where a sequence breaks it however the unknown outcomes went. Raises `Unknown` if they decide."""
        nodes, is_in_doubt = {self.normal.START}, False
        for place, (event, _, _) in enumerate(sequence):
            onward = set(self._onward(nodes, event))
            if not (surviving := {node for node in onward if node is not None}):
                return Departure(place, frozenset[str]().union(*map(self.normal.after, nodes)))
            nodes, is_in_doubt = surviving, is_in_doubt or None in onward
        if is_in_doubt:
            raise Unknown(UNKNOWN_OUTCOME)
        return None

    def _onward(self, nodes: set[int], event: str) -> Iterator[int | None]:
        for node in nodes:
            offers = self.normal.after(node)
            if not self.is_ambiguous(event):
                yield offers.get(event)
                continue
            for reading in (tool_of(event), tool_of(event) + FAILED):
                yield node if matches(reading, self.projection.ignore) else offers.get(reading)

    def _violation(self, trace: Trace, key: str | None, sequence: list[ProtocolEvent], breach: Departure) -> Violation:
        event, seq, _ = sequence[breach.place]
        whose = "" if key is None else f"{self.projection.per or 'key'} {key}: "
        if is_touch(event) and not self.projection.events:
            change = next(change for change in trace.all_file_changes if change.seq == seq)
            whose += f"{change.path} was {change.change}: "
        # A tool that is allowed may mostly fail too, and saying both would double the list.
        shown = {one for one in breach.allowed if tool_of(one) == one or tool_of(one) not in breach.allowed}
        allowed = one_of("the end" if one == TICK else one for one in shown)
        earlier = after([one.event for one in sequence[: breach.place]])
        return Violation(
            f"{whose}{'the run ends' if event == TICK else event} {earlier}; allowed there: {allowed}", seq
        )

    @cached_property
    def normal(self) -> NormalForm:
        return NormalForm(self._system)

    @property
    def can_end(self) -> bool:
        """Whether the process ever ends. If so, a run must end where it does, and otherwise may stop anywhere."""
        if self._can_end is None:
            raise Unknown("the protocol has too many states to tell whether it ever ends")
        return self._can_end

    @cached_property
    def _can_end(self) -> bool | None:
        system = self._system
        try:
            states = reachable(system) if TICK in system.alphabet else ()
            return any(event == TICK for state in states for event, _ in system.moves(state))
        except BoundReached:
            return None

    @cached_property
    def transitions(self) -> Coverpoint:
        """A coverage group with a bin for each transition."""
        try:
            return transition_group(self)
        except BoundReached:
            return Coverpoint(self.__name__, _too_large, ["all"])


def _too_large(trace: Trace) -> Any:
    raise Unknown("the protocol has too many transitions to be a coverage group")
