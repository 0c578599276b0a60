"""A proxy for the model calls of every program that is not a joined Python.

Each command has one, and most never use it. So nothing that speaks HTTP is imported until a first connection comes.
"""

import contextlib
import os
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tracestore.capture.http import PROXY_PATH
from tracestore.engine.running.joining.proxy_variables import Redirection, pointed
from tracestore.engine.running.proxies.launchers import with_launchers
from tracestore.engine.running.proxies.routes import Routes, automatic_changes, bypassing, forced_variables
from tracestore.engine.running.session import Session
from tracestore.engine.support.coding_agents import started_by
from tracestore.engine.support.coding_agents.profile import Launch
from tracestore.engine.support.listener import accepting
from tracestore.recording.run import Run

if TYPE_CHECKING:
    from tracestore.engine.running.proxies.forwarder import Forwarder

_USERS_PROXIES = ("http_proxy", "https_proxy", "all_proxy")


@contextlib.contextmanager
def proxy(
    session: Session,
    run: Run,
    listener: socket.socket,
    argv: Sequence[str],
    cwd: Path,
    environment: Mapping[str, str],
    forced: Sequence[str],
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Serve on `listener`, and give the words and the environment that point a command at it.

    Requests go on to where they would have gone. A joined Python sees only the `forced` variables changed.
    """
    # Other users of this machine can reach the port, and cannot guess the path.
    routes = Routes(f"http://127.0.0.1:{listener.getsockname()[1]}", f"{PROXY_PATH}{os.urandom(12).hex()}/")
    command = _pointed_command(session, routes, list(argv), cwd, environment, forced)
    with contextlib.closing(_OnDemand(session, run, routes)) as forwarder, accepting(listener, forwarder.handle):
        yield command


def _pointed_command(
    session: Session, routes: Routes, argv: list[str], cwd: Path, environment: Mapping[str, str], forced: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    launch = Launch(argv[1:], cwd, environment)
    plan = session.setup.plan
    changes = list(automatic_changes(routes, launch, argv, forced, may_go_live=plan is None or plan.asks_model))
    values = forced_variables(routes, environment, forced)
    bypass = bypassing(environment)
    if forced:
        values |= bypass
    elif any(value and name.lower() in _USERS_PROXIES for name, value in environment.items()):
        changes.append(Redirection({name: environment.get(name) for name in bypass}, bypass))
    if started := started_by(argv):
        profile, start = started
        argv = [*argv[:start], *profile.redirected(launch._replace(arguments=argv[start:]), routes.to)]
    else:
        environment = with_launchers(launch, routes, session.folder, session.inner_folder)
    return argv, pointed({**environment, **values}, changes)


class _OnDemand:
    """A `Forwarder` that is made when the first connection comes."""

    def __init__(self, session: Session, run: Run, routes: Routes) -> None:
        self._session, self._run, self._routes = session, run, routes
        self._lock = threading.Lock()
        self._forwarder: Forwarder | None = None

    def handle(self, connection: socket.socket) -> None:
        with self._lock:
            if self._forwarder is None:
                from tracestore.engine.running.proxies.forwarder import Forwarder

                self._forwarder = Forwarder(self._session, self._run, self._routes)
        self._forwarder.handle(connection)

    def close(self) -> None:
        with self._lock:
            if self._forwarder is not None:
                self._forwarder.close()
