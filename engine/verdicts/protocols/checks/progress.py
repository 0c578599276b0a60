"""Whether a process can get stuck: with nothing to do, or with only silent steps for ever."""

from collections.abc import Callable, Iterator
from functools import partial

from tracestore.engine.verdicts.protocols.checks.results import Deadlock, Livelock, ProcessVerdict, Witness, conclude
from tracestore.engine.verdicts.protocols.checks.search import Fault, first_fault
from tracestore.engine.verdicts.protocols.processes.bounds import Allowance
from tracestore.engine.verdicts.protocols.processes.semantics import system_of
from tracestore.engine.verdicts.protocols.processes.systems import (
    TICK,
    Process,
    System,
    closure,
    silent_loop,
    targets_by_event,
)


def check_deadlock(
    process: Process, *, max_states: int | None = None, max_trace_length: int | None = None
) -> ProcessVerdict:
    """Whether a process is free of deadlock. One that has ended is not deadlocked."""
    search = partial(_search, system_of(process, max_states), _deadlock, max_trace_length)
    return conclude("deadlock", max_states, search)


def check_divergence(
    process: Process, *, max_states: int | None = None, max_trace_length: int | None = None
) -> ProcessVerdict:
    """Whether no loop of silent steps can be reached before the end."""
    search = partial(_search, system_of(process, max_states), _livelock, max_trace_length)
    return conclude("divergence", max_states, search)


def _deadlock(system: System, states: list[int]) -> Fault | None:
    return next((partial(Deadlock, state=state) for state in states if not system.moves(state)), None)


def _livelock(system: System, states: list[int]) -> Fault | None:
    return partial(Livelock, loop=loop) if (loop := silent_loop(system, states)) else None


def _search(
    system: System,
    fault_at: Callable[[System, list[int]], Fault | None],
    max_trace_length: int | None,
    allowance: Allowance,
) -> Witness | None:
    seen: set[int] = set()

    def enter(states: list[int]) -> list[int]:
        allowance.take_states(len(new := closure(system, states, seen)))
        return new

    def onward(states: list[int]) -> Iterator[tuple[str, list[int]]]:
        for event, targets in sorted(targets_by_event(system, states).items()):
            if event != TICK and (new := enter(targets)):
                yield event, new

    return first_fault(enter([system.initial]), onward, partial(fault_at, system), max_trace_length)
