"""The bounds of a search. Reaching one is never an answer."""

import contextlib
import gc
from collections.abc import Iterator

from tracestore.errors import InputError, Unknown

MOVES_PER_STATE = 20
"""A state can be large or have very many moves, so a bound on states also allows only this many moves for each."""


class BoundReached(Unknown):
    """A search stopped before it had an answer."""


class Allowance:
    """Counts the states and moves of a search, and raises `BoundReached` when there are too many."""

    def __init__(self, max_states: int | None, default: int, what: str) -> None:
        if max_states is not None and max_states < 1:
            raise InputError(f"max_states must be at least 1, not {max_states}")
        self._what = what
        self._max = default if max_states is None else max_states
        self._moves_left = self._moves_max = MOVES_PER_STATE * max(self._max, 1000)
        self.states = 0

    def take_states(self, count: int) -> None:
        self.states += count
        if self.states > self._max:
            raise BoundReached(f"{self._what} more than {self._max:,} states, which is the bound (--max-states)")

    def take_moves(self, count: int) -> None:
        self._moves_left -= count
        if self._moves_left < 0:
            bound = f"all that the bound of {self._max:,} states allows (--max-states)"
            raise BoundReached(f"{self._what} more than {self._moves_max:,} moves, which is {bound}")


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector. It would double the time of a search, which makes many objects and no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
