"""Which of a server's requests get a run, and where that run comes from."""

import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Protocol

from msgspec.structs import replace

from tracestore.engine.running.servers import callers
from tracestore.engine.running.servers.served import Served, serving
from tracestore.engine.running.session import ASKED_BY_COMMAND, ASKED_FROM_OUTSIDE, SERVING, Session
from tracestore.engine.running.session_runs import ChildRunFactory
from tracestore.events import Request, RunStarted
from tracestore.log.writer import Copies
from tracestore.recording import scope
from tracestore.recording.journal import Journal, new_run_id
from tracestore.recording.run import Run

if TYPE_CHECKING:
    from tracestore.engine.running.servers.player import Played

Head = Callable[[], Request]
"""Gives a request as it came, without its body."""

Send = Callable[["Played"], None]
"""Has the app answer a recorded request, and returns once it has."""


class Site(Protocol):
    """What an app's requests are recorded into."""

    def open(self, head: Head) -> Served | None:
        """Begin a request's run. With None, the request is a part of whatever run the server is in."""

    def starting(self) -> Callable[[], None]:
        """Record the app's start-up, from here until the function that this returns is called."""

    def ready(self, send: Send, port: int | None = None) -> None:
        """The app can take requests now."""


def opened(site: Site, head: Head, is_inner: bool) -> Served | None:
    """Begin a request's run, unless the request gets none, or a wrapper further out has begun it."""
    if other := serving(scope.active.get(None)):
        if is_inner and not other.is_answered:
            return None
        scope.active.set(None)  # A connection's next request may inherit the context of its last.
    return site.open(head)


class SessionSite:
    """An app under `record`, `replay` or `fork`. Its requests are child runs of the command's."""

    def __init__(self, session: Session, *, is_asked_for: bool = False) -> None:
        """Where the middleware `is_asked_for`, the command's own requests get runs too."""
        self._session, self._is_asked_for = session, is_asked_for
        self._is_public = False
        self._is_in_main_thread = threading.current_thread() is threading.main_thread()
        is_started_by_agent = scope.ambient is not None and bool(scope.ambient.strand)
        if self._is_in_main_thread and not (is_asked_for or is_started_by_agent):
            session.claim(SERVING)

    def open(self, head: Head) -> Served | None:
        if self._session.setup.plan:
            from tracestore.engine.running.servers.player import counterpart

            self._session.claim(ASKED_BY_COMMAND)
            found = counterpart(self._session, head())
            return found and self.begin(partial(replace, head(), is_own=found.request.is_own), found.run_id)
        if self._is_public or not self._is_own(head()):
            return self.begin(head)
        return self.begin(lambda: replace(head(), is_own=True)) if self._is_asked_for else None

    def begin(self, head: Head, recorded_id: str | None = None) -> Served:
        setup = self._session.setup
        start = RunStarted(origin="recorded", agent=setup.agent, tags=setup.tags, parent_run_id=recorded_id)
        own = Run(Journal(Copies(), None, new_run_id()), (), start)
        return Served(ChildRunFactory(self._session, self._session.top)(own), head, is_held=recorded_id is None)

    def starting(self) -> Callable[[], None]:
        return lambda: None  # It is a part of the command's run.

    def ready(self, send: Send, port: int | None = None) -> None:
        if self._session.setup.plan and not self._session.is_of_block:  # A block sends its own requests.
            from tracestore.engine.running.servers.player import Player

            Player(self._session, self.begin, send).start(port, is_fallback=self._is_asked_for)

    def _is_own(self, request: Request) -> bool:
        """Asked until a request has come from outside, so a server that is in real use pays for it once."""
        is_own = (
            (self._is_asked_for and callers.is_from_test_client(request))
            or callers.is_from_command(request, self._session.folder)
            or not (callers.CAN_TELL or self._is_in_main_thread or self._is_asked_for)
        )
        self._is_public = not is_own
        self._session.claim(ASKED_BY_COMMAND if is_own else ASKED_FROM_OUTSIDE)
        return is_own


def session_of(here: scope.Scope | None) -> Session | None:
    """The session of the driver whose run this scope is in."""
    nest = here and here.run.nest
    return nest.session if isinstance(nest, ChildRunFactory) else None
