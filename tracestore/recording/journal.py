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
from tracestore.events import Event, Gap, ModelCalled
from tracestore.events.history import HistoryPacker
from tracestore.events.lines import from_lines, to_line, to_lines
from tracestore.events.vocabulary import Lane
from tracestore.log.writer import Log
from tracestore.recording.scope import is_joined
from tracestore.values import printable

if TYPE_CHECKING:
    from tracestore.values.redaction import Redactor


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

    def __init__(
        self, log: Log, redactor: "Redactor | None", run_id: str, clock: int = 0, forgiving: bool = False
    ) -> None:
        """A `forgiving` journal reports its failures and raises none.

        That is for captured agents, whose frameworks would swallow the exception and tell the model that a tool failed.
        """
        self.forgiving = forgiving
        self.log = log
        self.redactor = redactor
        self.run_id = run_id
        self.clock = clock
        self._writer = os.urandom(4).hex()
        self._n = 0
        self._has_failed = False
        self._calls = count(1)
        self._history = HistoryPacker()
        self.lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        self.release()
        return Journal, (self.log, self.redactor, self.run_id, self.clock, self.forgiving)

    def for_another_writer(self) -> "Journal":
        return Journal(self.log, self.redactor, self.run_id, self.clock, self.forgiving)

    def release(self) -> None:
        """Have a run that is held back logged, since another writer or another run is about to refer to it."""
        if self.holder is not None:
            self.holder.release()

    def failed(self, error: TracestoreError) -> None:
        if not self.forgiving:
            raise error from None
        if self._has_failed:
            return
        self._has_failed = True
        if is_joined():
            # The gap only says why. Readers know what is lost from `n`, or from a value that is marked inexact.
            with contextlib.suppress(TracestoreError), self.lock:
                gap = Gap(kind="not_logged", detail=printable(str(error)))
                self._append(self._stamped(gap, (), now_us()), False)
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
            n = self._n
            event = self._stamped(event, lane, time.time_ns() // 1000)
            try:
                if type(event) is ModelCalled:
                    event = self._history.pack(event)
                self._append(event, sync)
            except BaseException as error:
                self._history = HistoryPacker()
                if self.forgiving and isinstance(error, TracestoreError):
                    return self.failed(error)
                # A fact that the disk would not take leaves a gap in `n`, which tells readers. A refusal does not.
                if isinstance(error, LimitError) and self._n == n + 1:
                    self._n = n
                raise

    def write_together(self, events: Sequence[Event], lane: Lane = ()) -> None:
        """Write small events of a call that is under way, for much less than one at a time."""
        with self.lock:
            ts = now_us()
            try:
                self._append_all([self._stamped(event, lane, ts) for event in events], False)
            except TracestoreError as error:
                self._history = HistoryPacker()
                self.failed(error)

    def write_or_raise(self, events: list[Event], lane: Lane = (), *, sync: bool = False) -> None:
        """Write, in one piece, what must be on the record before the agent goes on. This forgives nothing."""
        with self.lock:
            self.release()
            if self._has_failed:
                raise StoreError("earlier events of the run could not be written")
            ts = now_us()
            self._append_all([self._stamped(event, lane, ts) for event in events], sync)

    def _stamped(self, event: Event, lane: Lane, ts: int) -> Event:
        n = self._n
        self.clock, self._n = ts if ts > self.clock else self.clock + 1, n + 1
        return replace(event, run_id=self.run_id, writer=self._writer, n=n, clock=self.clock, ts=ts, lane=lane)

    def _append(self, event: Event, sync: bool) -> None:
        self.log.append(to_line(event, self.redactor), sync=sync)

    def _append_all(self, events: list[Event], sync: bool) -> None:
        self.log.append(to_lines(events, self.redactor), sync=sync)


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

    def _append_all(self, events: list[Event], sync: bool) -> None:
        self._waiting += events
        self.flush()

    def flush(self) -> None:
        with self.lock:
            if events := self._waiting:
                self._waiting = []
                self.log.append(lines := to_lines(events, self.redactor))
                self.lines.append(lines)
