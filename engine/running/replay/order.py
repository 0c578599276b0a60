"""Give concurrent calls their answers in the recorded order, so that races end alike, and without their delays."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from tracestore.engine.running.replay.entries import CallEntry
from tracestore.engine.running.replay.pool import CallPool
from tracestore.engine.running.session import STOPPED, Session

_WAIT_S_MAX = 2.0
_POLL_S = 0.0005
# An answer takes a few turns of an event loop to reach whoever awaits it: more through an SDK, a task and a `wait`.
_LOOP_TURNS = 32
# Answers that came closer than this reached the agent in one turn of its event loop.
_TOGETHER_S = 0.001
_SETTLING_S_MIN = 0.05
_OTHER_PROCESS_S = 0.02
_THREADS = Path("/proc/self/task")


class Order:
    """Makes each answer wait for the calls that other strands had made by then, and the answers that they had got.

    Changed code may never make those calls. Then the first wait runs out, and nothing waits for the like again.
    """

    def __init__(self, session: Session, pool: CallPool, is_served: Callable[[CallEntry], bool]) -> None:
        """`is_served` says which calls the plan answers from the recording, and so which keep their order."""
        served = [entry for entry in pool.entries if entry.kind != "reading" and not entry.is_by_hand]
        served = list(filter(is_served, served))
        served = served if len({entry.strand for entry in served}) > 1 else []
        ending = sorted(filter(_has_an_end, served), key=lambda entry: entry.returned.seq)
        self._session = session
        self._previous = dict(zip(ending, [None, *ending], strict=False))
        self._lines = (
            _DueList("calls", [(entry.seq, entry) for entry in served], pool.is_taken),
            _DueList("answers", [(entry.returned.seq, entry) for entry in ending], self._is_answered),
        )
        self._pausing: set[int] = set()
        self._unsettled_s = 0.0

    def cue(self, entry: CallEntry) -> "_Cue | None":
        return _Cue(self, entry) if entry in self._previous else None

    def answered(self, entries: Iterable[CallEntry]) -> None:
        for entry in entries:
            if entry in self._previous:
                self._session.claim(_flag(entry))

    def pauses_before(self, entry: CallEntry, *, in_loop: bool) -> Iterator[float]:
        """The pauses to make before giving an answer. One of zero is a turn of the event loop."""
        # An event loop's thread does other work while one of its tasks pauses.
        own = set() if in_loop else {threading.get_native_id()}
        self._pausing |= own
        try:
            for line in self._lines:
                yield from self._waiting(line, entry, in_loop)
            yield from self._settling(entry, in_loop)
        finally:
            self._pausing -= own

    def _is_answered(self, entry: CallEntry) -> bool:
        return self._session.has(_flag(entry))

    def _waiting(self, line: "_DueList", entry: CallEntry, in_loop: bool) -> Iterator[float]:
        deadline, turns = time.monotonic() + _WAIT_S_MAX, _LOOP_TURNS if in_loop else 0
        while not (self._session.has(line.given_up) or self._session.has(STOPPED)) and line.holds_up(entry):
            if time.monotonic() > deadline:
                self._session.claim(line.given_up)
            turns -= 1
            yield 0 if turns >= 0 else _POLL_S

    def _settling(self, entry: CallEntry, in_loop: bool) -> Iterator[float]:
        """Pauses until the agent has taken in the answer before this one. It may act on it with no call that we see."""
        previous = self._previous[entry]
        if previous is None or previous.strand == entry.strand or previous.returned.seq < entry.seq:
            return
        apart_s = (entry.returned.clock - previous.returned.clock) / 1e6
        if in_loop and apart_s < _TOGETHER_S:
            return
        # Even the short pause keeps the two apart in the new log, which may be replayed in its turn.
        yield _TOGETHER_S if previous.returned.writer == entry.returned.writer else min(apart_s, _OTHER_PROCESS_S)
        started, patience_s = time.monotonic(), max(apart_s, _SETTLING_S_MIN)
        while True:
            yield from repeat(0, _LOOP_TURNS if in_loop else 0)
            # Twice, since one look can miss a thread that wakes as another goes to sleep.
            if self._unsettled_s > _WAIT_S_MAX or not (self._is_busy() or self._is_busy()):
                break
            if (waited_s := time.monotonic() - started) > min(patience_s, _WAIT_S_MAX):
                self._unsettled_s += waited_s  # An agent that is always busy is not waited for again and again.
                break
            yield _POLL_S

    def _is_busy(self) -> bool:
        """Whether another thread of the agent has work to do. Only Linux tells."""
        idle = {*self._pausing, threading.get_native_id()}
        return any(_is_running(thread.native_id) for thread in threading.enumerate() if thread.native_id not in idle)


class _Cue(NamedTuple):
    """One recorded call's place in an `Order`, as the `Cue` of its answer."""

    order: Order
    entry: CallEntry

    def pauses(self, *, in_loop: bool) -> Iterator[float]:
        return self.order.pauses_before(self.entry, in_loop=in_loop)

    def ended(self) -> None:
        self.order.answered([self.entry])


class _DueList:
    """Things that are due in order, each with the event at which it was recorded."""

    def __init__(self, name: str, due: list[tuple[int, CallEntry]], is_done: Callable[[CallEntry], bool]) -> None:
        self.given_up = f"{name}-out-of-order"
        self._due, self._is_done = due, is_done
        self._done_count = 0

    def holds_up(self, entry: CallEntry) -> bool:
        for place in range(self._done_count, len(self._due)):
            seq, other = self._due[place]
            if seq >= entry.returned.seq:
                break
            if self._is_done(other):
                self._done_count = place + 1 if place == self._done_count else self._done_count
            elif other.strand != entry.strand:
                return True
        return False


def _has_an_end(entry: CallEntry) -> bool:
    """Whether a call ended by itself. A stream that the agent left ends when the agent says so."""
    if entry.returned is None or not entry.returned.streamed:
        return entry.returned is not None
    return entry.returned.unfinished is None if entry.kind == "model" else entry.returned.ok is not None


def _flag(entry: CallEntry) -> str:
    return f"{entry.called.run_id}-{entry.seq}-answered"


def _is_running(thread_id: int | None) -> bool:
    try:
        return (_THREADS / f"{thread_id}/stat").read_bytes().rpartition(b") ")[2].startswith((b"R", b"D"))
    except OSError:
        return False
