"""One writer's events in one run: stamped, packed, redacted and appended."""

import contextlib
import os
import threading
import time
from collections.abc import Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol

from msgspec.structs import replace

from tracestore.errors import LimitError, StoreError, TracestoreError
from tracestore.events import Event, Gap, InnerRun, ModelCalled, RunEnded, RunStarted
from tracestore.events.gaps import EVERYTHING, NOT_LOGGED, NOT_READ, UNCOUNTED
from tracestore.events.history import HistoryPacker
from tracestore.events.lines import from_lines, to_line, to_lines
from tracestore.events.vocabulary import Lane
from tracestore.log.roll import Roll, enlist
from tracestore.log.writer import Log, LogWriter
from tracestore.recording.scope import is_joined
from tracestore.values import Object, Plain, encode, printable
from tracestore.values.objects import type_name

if TYPE_CHECKING:
    from tracestore.values.redaction import Redactor


_HIDDEN_WITH_A_VALUE = ["tool_calls", "model_calls", "text"]


def now_us() -> int:
    return time.time_ns() // 1000


def new_run_id() -> str:
    return os.urandom(12).hex()


class Holder(Protocol):
    """Keeps a run out of the log until it is known to be worth logging."""

    @property
    def is_held(self) -> bool: ...

    def keeps(self, event: Event, lane: Lane) -> bool:
        """Whether this event is kept back. One that is not has released those before it."""

    def release(self) -> None:
        """Log what was kept back, and keep no more."""

    def follow(self, work: Any) -> None:
        """Note a thread, task or future that the run has started."""


class Journal:
    """One process's writer for a run. Its clock follows the wall's, so that a machine's processes interleave truly."""

    holder: Holder | None = None
    outer: "Journal | None" = None
    """This process's writer for the run inside which this one is about to begin."""
    _roll: Roll | None = None
    _is_opener = False
    _count: "memoryview | list[int] | None" = None

    def __init__(
        self,
        log: Log,
        redactor: "Redactor | None",
        run_id: str,
        clock: int = 0,
        forgiving: bool = False,
        roll_path: str | None = None,
    ) -> None:
        """A `forgiving` journal reports its failures and raises none.

        That is for agents, which would take the exception for a tool's own, and call again a tool that has acted.
        `roll_path` is where the run's roll is, or is to be if this journal opens the run.
        """
        self._roll_path = roll_path
        self.forgiving = forgiving
        self.log = log
        self.redactor = redactor.for_run(run_id) if redactor else None
        self.run_id = run_id
        self.clock = clock
        self._writer = os.urandom(4).hex()
        self._n = 0
        self._has_failed = False
        self._omissions: set[str] = set()
        self._calls = count(1)
        self._history = HistoryPacker()
        self.lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        self.share()
        return Journal, (self.log, self.redactor, self.run_id, self.clock, self.forgiving, self._roll_path)

    def for_another_writer(self) -> "Journal":
        return Journal(self.log, self.redactor, self.run_id, self.clock, self.forgiving, self._roll_path)

    def share(self) -> None:
        """Prepare for another writer, which is about to join the run."""
        self.release()
        if self._is_opener:
            self.open_roll()

    def open_roll(self) -> None:
        """Count the writers that join from now on, for the run's end to name."""
        with self.lock:
            if self._roll is None:
                self._roll = Roll(self._roll_path)
                self._roll_path = self._roll.path

    def release(self) -> None:
        """Have a run that is held back logged, since another writer or another run is about to refer to it."""
        if self.holder is not None:
            self.holder.release()

    def plain(self, value: Any, place: str, *, wire: bool = False) -> Plain:
        """The plain form of one of the agent's values. What it lacks is logged as a gap, which names the `place`."""
        unread: list[str] = []
        try:
            plain = encode(value, wire=wire, unread=unread)
        except LimitError as error:
            self.omit(NOT_LOGGED, f"a value of {place} was not logged: {error}")
            if type(value) is dict and all(type(key) is str for key in value):
                with contextlib.suppress(LimitError):  # Its other arguments, or fields, can still be read.
                    return encode({key: item if _fits(item) else _stand_in(item) for key, item in value.items()})
            return encode(_stand_in(value))
        for kind in unread:
            advice = "Use a list or a dict, or tracestore.register_codec"
            self.omit(NOT_READ, f"the items of a {kind} of {place} were not logged, lest reading change it. {advice}")
        return plain

    def omit(self, kind: str, detail: str) -> None:
        """Log, once, that a value is left out."""
        if detail not in self._omissions:
            self._omissions.add(detail)
            self.write(Gap(kind=kind, detail=printable(detail), hides=_HIDDEN_WITH_A_VALUE))

    def failed(self, error: TracestoreError) -> None:
        if not self.forgiving:
            raise error from None
        if self._has_failed:
            return
        self._has_failed = True
        if is_joined():
            # The gap only says why. Readers know what is lost from counts.
            with contextlib.suppress(TracestoreError), self.lock:
                self._write_all([Gap(kind=NOT_LOGGED, detail=printable(str(error)))], (), False)
                return
        message = f"tracestore: error: {error}\ntracestore: the agent goes on, but run {self.run_id} has a gap.\n"
        with contextlib.suppress(OSError):
            os.write(2, message.encode(errors="backslashreplace"))

    def new_call_id(self) -> str:
        return f"{self._writer}.{next(self._calls)}"

    def tick(self) -> int:
        """A clock value that no event has, to mark the start of a lane."""
        with self.lock:
            self.clock = max(self.clock + 1, now_us())
            return self.clock

    def write(self, event: Event, lane: Lane = (), *, sync: bool = False) -> None:
        with self.lock:
            if self.holder is not None and self.holder.keeps(event, lane):
                return None
            ts = time.time_ns() // 1000
            # No call lies between here and the `try`, so no signal handler can run there.
            n, clock = self._n, ts if ts > self.clock else self.clock + 1
            self._n, self.clock = n + 1, clock
            try:
                placed = replace(event, run_id=self.run_id, writer=self._writer, n=n, clock=clock, ts=ts, lane=lane)
                if n == 0 and type(placed) is RunStarted:
                    self._begin(placed)
                else:
                    self._append(self._history.pack(placed) if type(placed) is ModelCalled else placed, sync)
            except TracestoreError as error:
                self._history = HistoryPacker()
                if self.forgiving:
                    return self.failed(error)
                # A fact that the disk would not take leaves a gap in `n`, which tells readers. A refusal does not.
                if isinstance(error, LimitError) and self._n == n + 1:
                    self._n = n
                raise
            except BaseException:
                # Most likely a signal handler has raised. If the event is in the log already, readers drop the repeat.
                self._history = HistoryPacker()
                with contextlib.suppress(Exception):
                    placed = replace(event, run_id=self.run_id, writer=self._writer, n=n, clock=clock, ts=ts, lane=lane)
                    self._append(placed, sync)
                raise
            finally:
                # Only now, so that a kill before the write is no loss: what the event stands for has not happened.
                if self._roll_path is not None:
                    (self._count or self._enlisted())[0] = self._n

    def write_together(self, events: Sequence[Event], lane: Lane = ()) -> None:
        """Write small events of a call that is under way, for much less than one at a time."""
        with self.lock:
            try:
                self._write_all(events, lane, False)
            except TracestoreError as error:
                self._history = HistoryPacker()
                self.failed(error)

    def write_or_raise(self, events: list[Event], lane: Lane = (), *, sync: bool = False) -> None:
        """Write, in one piece, what must be on the record before the agent goes on. This forgives nothing."""
        with self.lock:
            self.release()
            if self._has_failed:
                raise StoreError("earlier events of the run could not be written")
            self._write_all(events, lane, sync)

    def end(self, end: RunEnded, *, sync: bool = True) -> None:
        """Write the run's end, which names its other writers."""
        with self.lock:
            self._is_opener = False
            try:
                if (roll := self._roll) is not None:
                    if (counts := roll.counts()) is None:
                        detail = "the events of the run's other processes could not be counted, so some may be missing"
                        self.write(Gap(kind=UNCOUNTED, detail=detail, hides=EVERYTHING))
                    end = replace(end, writers=counts or None)
                    roll.remove()
                self.write(end, sync=sync)
            finally:
                if isinstance(self.log, LogWriter):
                    self.log.openings.pop(self.run_id, None)

    @property
    def is_shared(self) -> bool:
        """Whether the run that this journal opened may have other writers."""
        return self._roll is not None

    def _begin(self, start: RunStarted) -> None:
        self._is_opener, self._count = True, [0]  # The `n` of its end is an opener's count.
        outer, self.outer = self.outer, None
        if self.redactor and outer and outer.redactor:
            self.redactor.found = outer.redactor.found  # Values pass between the two, both ways.
        try:
            self._append_start(start)
        except StoreError:
            if outer is not None:
                outer._skip()
            raise
        if outer is not None:
            outer.write(InnerRun(inner_run_id=self.run_id))

    def _skip(self) -> None:
        """Count an event as lost."""
        with self.lock:
            self._n += 1
            (self._count or self._enlisted())[0] = self._n

    def _enlisted(self) -> "memoryview | list[int]":
        self._count = enlist(self._roll_path, self._writer)
        return self._count

    def _write_all(self, events: Sequence[Event], lane: Lane, sync: bool) -> None:
        ts = now_us()
        try:
            self._append_all([self._stamped(event, lane, ts) for event in events], sync)
        finally:
            (self._count or self._enlisted())[0] = self._n

    def _stamped(self, event: Event, lane: Lane, ts: int) -> Event:
        n = self._n
        self.clock, self._n = ts if ts > self.clock else self.clock + 1, n + 1
        return replace(event, run_id=self.run_id, writer=self._writer, n=n, clock=self.clock, ts=ts, lane=lane)

    def _append_start(self, start: RunStarted) -> None:
        if isinstance(self.log, LogWriter):
            self.log.append_opening(self.run_id, to_line(start, self.redactor), insists=self.forgiving)
        else:
            self._append(start, False)

    def _append(self, event: Event, sync: bool) -> None:
        self.log.append(to_line(event, self.redactor), sync=sync)

    def _append_all(self, events: list[Event], sync: bool) -> None:
        self.log.append(to_lines(events, self.redactor), sync=sync)


def _fits(item: Any) -> bool:
    try:
        encode([item])
    except LimitError:
        return False
    return True


def _stand_in(value: Any) -> Object:
    return Object(type_name(type(value)), repr="<past a limit>", inexact=True)


def add_afterwards(log: Log, redactor: "Redactor | None", last: Event, event: Event, *, sync: bool = False) -> Event:
    """Log an event after a run's `last`, and return it as readers will find it, which is redacted."""
    [redacted] = from_lines(to_line(event, redactor))
    Journal(log, None, last.run_id, last.clock).write(redacted, sync=sync)
    return redacted


class GatheringJournal(Journal):
    """A journal that writes in batches, for a campaign's quick runs. Its owner flushes it, and syncs the log."""

    def __init__(self, log: Log, redactor: "Redactor | None", run_id: str, *, waits: bool) -> None:
        """Unless it `waits`, each event is written at once."""
        Journal.__init__(self, log, redactor, run_id, forgiving=True)
        self.lines: list[bytes] = []
        """All that it has written."""
        self._waits = waits
        self._waiting: list[Event] = []

    def _append(self, event: Event, sync: bool) -> None:
        self._waiting.append(event)
        if not self._waits:
            self.flush()
        elif self.redactor:  # A stream is redacted as it comes, and may repeat a secret of an event that waits.
            self.redactor.catch_up = self._write_waiting

    def _write_waiting(self) -> None:
        self.write_together(())

    def _append_start(self, start: RunStarted) -> None:
        self._append(start, False)

    def _append_all(self, events: list[Event], sync: bool) -> None:
        self._waiting += events
        self.flush()

    def flush(self) -> None:
        with self.lock:
            if events := self._waiting:
                self._waiting = []
                if self.redactor:
                    self.redactor.catch_up = None
                self.log.append(lines := to_lines(events, self.redactor))
                self.lines.append(lines)
