"""Labelled transition systems, and walking their silent steps."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

TAU = "τ"
"""The silent event."""
TICK = "✓"
"""Successful termination. It is in traces, and never in a refusal."""

Move = tuple[str, int]
"""An event and the state that it leads to."""


class Process:
    """A CSP term or a transition system."""

    __slots__ = ()


class System(Process):
    """A transition system. Its states are integers, whose moves may be worked out only when they are asked for."""

    initial: int
    alphabet: frozenset[str]
    """The visible events that it names, whether or not it can ever do them."""
    names: dict[int, str]
    may_step_silently = True

    def moves(self, state: int) -> Sequence[Move]:
        raise NotImplementedError


class LTS(System):
    """A system given transition by transition, each as (source, event, target)."""

    def __init__(
        self,
        transitions: Iterable[tuple[int, str, int]] = (),
        initial: int = 0,
        *,
        alphabet: Iterable[str] = (),
        names: Mapping[int, str] | None = None,
    ) -> None:
        self._moves: dict[int, list[Move]] = {}
        events = {event: event for event in alphabet}  # One string for each event, however many transitions have it.
        for source, event, target in transitions:
            self._moves.setdefault(source, []).append((events.setdefault(event, event), target))
        self.initial, self.alphabet, self.names = initial, frozenset(events) - {TAU}, dict(names or {})
        self.may_step_silently = TAU in events

    def moves(self, state: int) -> Sequence[Move]:
        return self._moves.get(state, ())

    @property
    def states(self) -> list[int]:
        """The states that can be reached, nearest first."""
        return list(reachable(self))

    @property
    def transitions(self) -> list[tuple[int, str, int]]:
        """The transitions that can be reached."""
        return [(state, *move) for state in self.states for move in dict.fromkeys(self.moves(state))]

    def __repr__(self) -> str:
        return f"<LTS: {len(self.states)} states, {len(self.transitions)} transitions>"


def reachable(system: System) -> Iterator[int]:
    found, seen = [system.initial], {system.initial}
    for state in found:
        yield state
        for _, target in system.moves(state):
            if target not in seen:
                seen.add(target)
                found.append(target)


def closure(system: System, states: Iterable[int], seen: set[int]) -> list[int]:
    """These states and all that silent steps lead to, without those in `seen`, to which they are added."""
    found = []
    for state in states:
        if state not in seen:
            seen.add(state)
            found.append(state)
    for state in found if system.may_step_silently else ():
        for event, target in system.moves(state):
            if event == TAU and target not in seen:
                seen.add(target)
                found.append(target)
    return found


def targets_by_event(system: System, states: Iterable[int]) -> dict[str, list[int]]:
    """The states that each visible event leads to from these."""
    targets: dict[str, list[int]] = {}
    for state in states:
        for event, target in system.moves(state):
            if event in targets:
                targets[event].append(target)
            elif event != TAU:
                targets[event] = [target]
    return targets


def acceptances(system: System, states: Iterable[int]) -> Iterator[frozenset[str]]:
    """What each stable one of these states offers. It refuses everything else."""
    for state in states:
        if TAU not in (offered := {event for event, _ in system.moves(state)}):
            offered.discard(TICK)
            yield frozenset(offered)


def silent_loop(system: System, states: Sequence[int]) -> tuple[int, ...]:
    """A cycle of silent steps among these states, if there is one."""
    steps = {state: after for state in states if (after := [to for event, to in system.moves(state) if event == TAU])}
    return tuple(cycle_in(steps)) if steps else ()


def cycle_in(successors: Mapping[int, Iterable[int]]) -> list[int]:
    try:
        TopologicalSorter(successors).prepare()
    except CycleError as error:
        return list(error.args[1][:0:-1])  # It lists a cycle against the edges, with its first node twice.
    return []
