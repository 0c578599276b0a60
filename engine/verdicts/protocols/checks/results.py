"""What a check concludes, and its raw witnesses."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from tracestore.engine.verdicts.protocols.processes.bounds import Allowance, BoundReached, collector_paused
from tracestore.errors import InputError
from tracestore.limits import SEARCH_STATES_MAX

Events = tuple[str, ...]


class StableFailure(msgspec.Struct, frozen=True):
    """After `trace`, one side can stand still while it refuses all of `refusals`, and the other cannot."""

    trace: Events
    refusals: frozenset[str]


class Livelock(msgspec.Struct, frozen=True):
    """After `trace`, silent steps can go round these states for ever."""

    trace: Events
    loop: tuple[int, ...]


class Deadlock(msgspec.Struct, frozen=True):
    """After `trace` it can be in this state, which has no move and is not an end."""

    trace: Events
    state: int


class Round(NamedTuple):
    """With the sides in these states, one of them (0 or 1) does the event, and the other has to match it."""

    states: tuple[int, int]
    side: int
    event: str


class Play(msgspec.Struct, frozen=True):
    """A bisimulation game that is won in the fewest rounds, against the best answers. Its last has no answer."""

    rounds: tuple[Round, ...]


Witness = Events | StableFailure | Livelock | Deadlock | Play


class ProcessVerdict(msgspec.Struct, frozen=True):
    """Whether a check of processes holds, with a witness if it does not."""

    holds: bool | None
    """Whether it holds. None if the search reached a bound."""
    model: str
    states: int
    """How many the search visited."""
    witness: Witness | None = None
    unknown: str | None = None
    max_states: int | None = None

    def __bool__(self) -> bool:
        return self.holds is True


def conclude(model: str, max_states: int | None, search: Callable[[Allowance], Witness | None]) -> ProcessVerdict:
    allowance = Allowance(max_states, SEARCH_STATES_MAX, "the search visits")
    with collector_paused():
        try:
            witness = search(allowance)
        except BoundReached as reason:
            return ProcessVerdict(None, model, allowance.states, None, str(reason), max_states)
    return ProcessVerdict(witness is None, model, allowance.states, witness, None, max_states)


def require_model(model: str, models: tuple[str, ...]) -> None:
    if model not in models:
        raise InputError(f"there is no model {model!r}: choose from {', '.join(models)}")


def too_long(max_trace_length: int) -> BoundReached:
    return BoundReached(f"there are traces longer than {max_trace_length:,}, which is the bound (--max-trace-length)")
