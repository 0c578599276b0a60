"""`tracestore.middleware`: a run for each request to an app that no `record` has started."""

import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from os import environ
from pathlib import Path
from typing import Any, TypeVar, cast

from msgspec.structs import replace

import tracestore.store
from tracestore.arguments import StrPath
from tracestore.capture import install
from tracestore.engine.running.servers import callers
from tracestore.engine.running.servers.seams import asgi_app, is_asgi
from tracestore.engine.running.servers.served import Served
from tracestore.engine.running.servers.sites import Head, Send, SessionSite, Site, session_of
from tracestore.engine.running.servers.wsgi import WsgiApp
from tracestore.engine.running.session import Session
from tracestore.engine.running.subprocess.provenance import describe, signed_for
from tracestore.errors import InputError
from tracestore.events import Command, Request
from tracestore.recording import scope
from tracestore.recording.run import Run
from tracestore.recording.settings import Capture
from tracestore.store import Store

App = TypeVar("App")


def middleware(
    app: App,
    *,
    store: Store | StrPath | None = None,
    agent: str | None = None,
    campaign: str | None = None,
    tags: Mapping[str, Any] | Iterable[str] | None = None,
    capture: Capture | None = None,
) -> App:
    """Wrap an ASGI or WSGI app, so that each request which calls a model or a tool is recorded as a run.

    Under `record`, the runs are children of the command's, and its options hold in place of these.
    """
    if not callable(app):
        raise InputError(f"tracestore.middleware takes an ASGI or WSGI app, not {app!r}")
    scope.join_if_invited()
    opened = store if isinstance(store, Store) else tracestore.store.open(store)
    install(capture := capture or Capture())
    site = _ChosenSite(_StoreSite(partial(opened.run, agent, campaign=campaign, tags=tags, capture=capture)))
    return cast(App, asgi_app(app, site, is_inner=True) if is_asgi(app) else WsgiApp(app, site, is_inner=True))


class _ChosenSite:
    """Leaves each request to the driver that it comes under, if any. One app may live through many tests' replays."""

    def __init__(self, own: Site) -> None:
        self._own = own
        self._driven: tuple[Session, Site] | None = None

    def open(self, head: Head) -> Served | None:
        return site.open(head) if (site := self._site()) else None

    def starting(self) -> Callable[[], None]:
        return site.starting() if (site := self._site()) else lambda: None

    def ready(self, send: Send, port: int | None = None) -> None:
        if site := self._site():
            site.ready(send, port)

    def _site(self) -> Site | None:
        if (here := scope.current()) is None or here.run.nest is None:
            return self._own
        if (session := session_of(here)) is None or session.setup.given:  # A scenario is judged by one run.
            return None
        if self._driven is None or self._driven[0] is not session:
            self._driven = session, SessionSite(session, is_asked_for=True)
        return self._driven[1]


class _StoreSite:
    """Records requests straight into a store, with the command that replays them.

    If the start-up makes calls, it is a run that has the command, and the requests are its children.
    """

    def __init__(self, new_run: Callable[..., Run]) -> None:
        self._new_run = new_run
        self._argv, self._cwd = _command_line(), Path.cwd()
        self._start_up: Run | None = None
        self._is_public = False
        if scope.current() is None:
            new_run()  # Bad options are refused now, and not at each request.

    def open(self, head: Head) -> Served:
        run = self._new_run()
        if (outer := self._start_up) and run.start:
            run.start = replace(run.start, parent_run_id=outer.id, outer_run_id=outer.id)
        return Served(run, partial(self._marked, head), on_release=None if outer else self._log_command)

    def starting(self) -> Callable[[], None]:
        served = Served(self._new_run(task="start-up"), None, on_release=self._log_command)
        served.__enter__()

        def started() -> None:
            scope.leave()
            served.finish()
            self._start_up = None if served.is_held else served.run

        return started

    def ready(self, send: Send, port: int | None = None) -> None:
        pass

    def _marked(self, head: Head) -> Request:
        self._is_public = self._is_public or not callers.is_from_test_client(head())
        return replace(head(), is_own=not self._is_public)

    def _log_command(self, run: Run) -> None:
        run.journal.write(signed_for(run.id, self._command))

    @cached_property
    def _command(self) -> Command:
        return describe("", self._argv, self._cwd, environ, (), self._new_run().journal.redactor, None, None)


def _command_line() -> list[str]:
    """The command that started the server, also in a worker that multiprocessing has spawned."""
    if "--multiprocessing-fork" not in sys.orig_argv:
        return [sys.executable, *sys.orig_argv[1:]]
    script, *words = sys.argv
    if (path := Path(script)).name == "__main__.py":
        return [sys.executable, "-m", path.parent.name, *words]
    return [sys.executable, script, *words]
