"""One request's run, from the request's arrival to the end of the work that it started."""

import atexit
import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextvars import Context
from typing import Any

from msgspec.structs import replace

from tracestore import events
from tracestore.engine.running.servers.messages import Body, Headers, Scrubber, as_output
from tracestore.engine.running.servers.workers import follow_workers
from tracestore.events import Effect, Event, Gap, Output, Request, Response, RunStarted
from tracestore.events.vocabulary import Lane
from tracestore.recording import scope
from tracestore.recording.run import Run
from tracestore.values import printable

# A request may start a task that never ends, such as a connection's keep-alive.
_IDLE_S_MAX = 10.0
_POLL_S = 0.02
_HELD_MAX = 1000
_WORK_PRUNED_AT = 256
_TASK_CHARS_MAX = 200
_SERVER_ERROR = 500
_POOLS = ("anyio.", "concurrent.futures.", "multiprocessing.")
_CALLS = (events.ToolCalled, events.ModelCalled)
_RETURNS = (events.ToolReturned, events.ModelReturned)
_WAITING = (
    RunStarted, events.RunEnded, events.Error, Gap, Effect, events.Reading, events.State, events.Message, Output,
    events.Score, events.Stdio,
)  # fmt: skip


class ErrorResponse(Exception):
    """Stands for the exception that an app's framework has turned into a response."""


class Served:
    """A request that an app is answering. It is its run's `Holder`, so nothing is logged until the first call.

    Code that works on the request runs in a `with` block of this, as many times as it takes, and then calls `end`.
    """

    def __init__(
        self,
        run: Run,
        head: Callable[[], Request] | None,
        *,
        is_held: bool = True,
        on_release: Callable[[Run], None] | None = None,
    ) -> None:
        """`head` is not asked unless the request is logged. An app's start-up is held likewise, and has none."""
        self.run, self._head, self._on_release = run, head, on_release
        self.received, self.sent = Body(), Body()
        self.status: int | None = None
        self.is_answered = False
        self.has_ended = threading.Event()
        self._headers: Iterable[tuple[str, str]] = ()
        self._held: list[tuple[Event, Lane]] | None = []
        self._logged_size = self._open_calls = 0
        self._work: list[Any] = []
        self._error: BaseException | None = None
        self._active_at = 0.0
        self._outer = scope.active.get(None)
        self._entered: list[scope.Scope | None] = []
        follow_workers()
        run.journal.holder = self
        run.__enter__()
        if run in scope.open_runs:
            scope.open_runs[run] = False  # A thread that is in no run does not work for a request.
        self._scope = scope.active.get()
        scope.active.set(self._outer)
        if not is_held:
            self.release()

    def __enter__(self) -> None:
        self._entered.append(scope.active.get(None))
        scope.active.set(self._scope)

    def __exit__(self, kind: object, error: BaseException | None, stack: object) -> None:
        scope.active.set(self._entered.pop())  # Not a reset: an abandoned coroutine is finalised in some other context.
        self._error = self._error or error

    def respond(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        self.status, self._headers = status, headers

    def end(self) -> None:
        """Log the response. The run ends now, or else once its tasks and threads have."""
        self._active_at = time.monotonic()
        if self._error is None and (self.status or 0) >= _SERVER_ERROR:
            self._error = ErrorResponse(f"the response has the status {self.status}")
        if self._is_working():
            _Lingering.add(self)
        else:
            self.finish()

    @property
    def is_idle(self) -> bool:
        is_overdue = not self._open_calls and time.monotonic() > self._active_at + _IDLE_S_MAX
        return is_overdue or not self._is_working()

    def finish(self) -> None:
        if self._held is None:
            self._log_response()
        Context().run(self.run.__exit__, None, self._error, None)
        with self.run.journal.lock:
            self._hand_over()
        self.has_ended.set()

    # These four make it a `Holder`.

    @property
    def is_held(self) -> bool:
        return self._held is not None

    def keeps(self, event: Event, lane: Lane) -> bool:
        kind = type(event)
        if self._held is not None and kind in _WAITING and len(self._held) < _HELD_MAX:
            self._held.append((event, lane))
            return True
        self.release()
        if kind in _CALLS or kind in _RETURNS:
            self._open_calls += 1 if kind in _CALLS else -1
            self._active_at = time.monotonic()
        return False

    def release(self) -> None:
        with self.run.journal.lock:
            if (held := self._held) is None:
                return
            self._held, journal, request = None, self.run.journal, self._request()
            if held and isinstance(start := held[0][0], RunStarted):  # Or else a replay's driver has logged it.
                journal.write(replace(start, task=_task(request)) if request else start)
                del held[0]
            if self._on_release:
                self._on_release(self.run)
            if request:
                journal.write(request)
            for event, lane in held:
                journal.write(event, lane)

    def follow(self, work: Any) -> None:
        body = getattr(work, "_target", None) or type(work)
        if isinstance(work, threading.Thread) and str(getattr(body, "__module__", "")).startswith(_POOLS):
            return  # Its jobs are followed instead.
        self._work.append(work)
        if len(self._work) % _WORK_PRUNED_AT == 0:
            with self.run.journal.lock:
                self._work[:_WORK_PRUNED_AT] = filter(_is_running, self._work[:_WORK_PRUNED_AT])

    def _is_working(self) -> bool:
        return any(map(_is_running, self._work))

    def _request(self) -> Request | None:
        if self._head is None:
            return None
        self._logged_size = self.received.size
        request = Scrubber(self.run.journal.redactor).request(self._head(), self.received)
        # Before it is cut short for the task, which could leave half of a secret.
        redactor = self.run.journal.redactor
        return replace(request, body=redactor.clean(request.body)) if redactor else request

    def _log_response(self) -> None:
        journal = self.run.journal
        if self.received.size > self._logged_size and (request := self._request()):
            journal.write(request)
        if self.status is None:
            return
        headers: Headers = Scrubber(journal.redactor).headers(self._headers)
        journal.write(
            Response(status=self.status, headers=headers, size=self.sent.size, unfinished=not self.is_answered)
        )
        if self._error is None:  # An error page has a traceback, and only some of the app's layers see it.
            journal.write(Output(value=as_output(self.sent, headers)))

    def _hand_over(self) -> None:
        """Give the server's own run what a request without a run has done unseen."""
        if not self._held or (outer := scope.ambient) is None:
            return
        for event, _ in self._held:
            if isinstance(event, Gap | Effect):
                what = event.detail if isinstance(event, Gap) else event.target
                if outer.run.claim(f"{outer.run.id} of a request: {event.kind} {printable(what)}"):
                    outer.log(event)
        self._held.clear()


def _task(request: Request) -> str:
    return f"{request.line} {request.body[:_TASK_CHARS_MAX]}" if isinstance(request.body, str) else request.line


def _is_running(work: Any) -> bool:
    return (work.is_alive() or work.ident is None) if isinstance(work, threading.Thread) else not work.done()


def serving(here: scope.Scope | None) -> Served | None:
    """The request that a scope is in."""
    return here.run.journal.holder if here and isinstance(here.run.journal.holder, Served) else None


class _Lingering:
    """The requests that have been answered while their work goes on. One thread finishes them."""

    lock = threading.RLock()
    waiting: set[Served] = set()  # noqa: RUF012
    watcher: threading.Thread | None = None

    @classmethod
    def add(cls, served: Served) -> None:
        with cls.lock:
            cls.waiting.add(served)
            if cls.watcher is None:
                cls.watcher = threading.Thread(target=cls._watch, name="tracestore-requests", daemon=True)
                start_apart(cls.watcher)

    @classmethod
    def _watch(cls) -> None:
        while True:
            time.sleep(_POLL_S)
            with cls.lock:
                cls.finish(served for served in cls.waiting if served.is_idle)
                if not cls.waiting:
                    cls.watcher = None
                    return

    @classmethod
    def finish(cls, requests: Iterable[Served]) -> None:
        for served in list(requests):
            cls.waiting.discard(served)
            with contextlib.suppress(Exception):  # Its journal has said why, and the others must still end.
                served.finish()

    @classmethod
    def forget(cls) -> None:
        cls.lock, cls.waiting, cls.watcher = threading.RLock(), set(), None


def start_apart(thread: threading.Thread) -> None:
    """Start a thread of our own, which must not count among the agent's."""
    context = Context()
    context.run(scope.leave)
    context.run(thread.start)


@atexit.register
def finish_lingering() -> None:
    """End the runs of the requests that have been answered, since the server is about to stop."""
    with _Lingering.lock:
        for served in _Lingering.waiting:
            if served._open_calls:
                served._error = served._error or KeyboardInterrupt("the server stopped during a call")
        _Lingering.finish(_Lingering.waiting)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Lingering.forget)
