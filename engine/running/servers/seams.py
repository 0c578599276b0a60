"""Put our wrapper around the app of each server that we know, as it starts to serve."""

import functools
import inspect
import signal
import threading
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tracestore.capture import connections
from tracestore.capture.seams import Replacement, capturing, seam, unsupported
from tracestore.engine.running.servers.served import finish_lingering
from tracestore.engine.running.servers.sites import SessionSite, session_of
from tracestore.engine.running.servers.wsgi import WsgiApp
from tracestore.engine.running.session_log import SessionLog
from tracestore.recording import scope

if TYPE_CHECKING:
    from tracestore.engine.running.servers.asgi import AsgiApp


def adapt(module: Any) -> None:
    try:
        _ADAPTERS[module.__name__](module)
    except Exception as error:
        unsupported(module.__name__, error)


def is_asgi(app: Any) -> bool:
    return inspect.iscoroutinefunction(app) or inspect.iscoroutinefunction(type(app).__call__)


def asgi_app(*args: Any, **kwargs: Any) -> "AsgiApp":
    """Apart from the rest, so that a WSGI server does not load asyncio."""
    app: AsgiApp = import_module("tracestore.engine.running.servers.asgi").AsgiApp(*args, **kwargs)
    return app


def _is_the_commands() -> bool:
    """Whether a server that starts here is the command's, and no part of a tool, of an inner run or of a scenario."""
    here, session = capturing(), session_of(scope.ambient)
    if here is None or session is None or scope.ambient is None or session.setup.given:
        return False
    return here.run is scope.ambient.run and here.parent is None and here.run not in connections.tools_runs


def _site() -> SessionSite:
    session = session_of(scope.ambient)
    assert session is not None
    return SessionSite(session)


def _wind_up() -> None:
    """Do what `atexit` would, since the process is about to die of a signal."""
    finish_lingering()
    if session := session_of(scope.ambient):
        SessionLog.of(session).close()


def _uvicorn(module: Any) -> None:
    @seam(module.Server, "startup", _is_the_commands)
    def _(original: Any, server: Any, *args: Any, **kwargs: Any) -> Replacement:
        app = server.config.loaded_app = asgi_app(server.config.loaded_app, _site(), follows_lifespan=False)

        async def start() -> None:
            await original(server, *args, **kwargs)
            if server.started:
                sockets = [sock for listener in server.servers for sock in listener.sockets]
                app.ready(getattr(server.lifespan, "state", None), _port(*sockets))

        return start

    @seam(module.Server, "shutdown", _is_the_commands)
    def _(original: Any, *args: Any, **kwargs: Any) -> Replacement:
        async def stop() -> None:
            await original(*args, **kwargs)
            _wind_up()

        return stop


def _serving_wsgi(owner: Any, method: str, attribute: str) -> None:
    """For a server that keeps its app in `attribute`, and serves it until `method` returns."""

    @seam(owner, method, _is_the_commands)
    def _(original: Any, server: Any, *args: Any, **kwargs: Any) -> Replacement:
        if not isinstance(app := getattr(server, attribute), WsgiApp) or app.is_inner:
            setattr(server, attribute, app := WsgiApp(app, _site()))
            app.ready(_port(server.socket))
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _die)
        return functools.partial(original, server, *args, **kwargs)


def _die(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)
    try:
        _wind_up()
    finally:
        signal.raise_signal(number)


def _wrapping_after(owner: Any, method: str, attribute: str) -> None:
    """For a server whose `method` leaves an app of either kind in `attribute`."""

    @seam(owner, method, _is_the_commands)
    def _(original: Any, server: Any, *args: Any, **kwargs: Any) -> Replacement:
        def load() -> None:
            original(server, *args, **kwargs)
            if is_asgi(app := getattr(server, attribute)):
                setattr(server, attribute, asgi_app(app, _site()))
            else:
                setattr(server, attribute, app := WsgiApp(app, _site()))
                app.ready(_port(*getattr(server, "sockets", ())))

        return None if type(server).__module__.startswith("uvicorn") else load  # gunicorn's worker for uvicorn.


def _hypercorn(module: Any) -> None:
    for wrapper in (module.ASGIWrapper, module.WSGIWrapper):
        _wrapping_after(wrapper, "__init__", "app")


def _port(*sockets: Any) -> int | None:
    addresses = (sock.getsockname() for sock in sockets)
    return next((address[1] for address in addresses if isinstance(address, tuple)), None)


_ADAPTERS: dict[str, Callable[[Any], None]] = {
    "uvicorn.server": _uvicorn,
    "hypercorn.app_wrappers": _hypercorn,
    "gunicorn.workers.base": lambda module: _wrapping_after(module.Worker, "load_wsgi", "wsgi"),
    "gunicorn.workers.gasgi": lambda module: _wrapping_after(module.ASGIWorker, "load_wsgi", "asgi"),
    "werkzeug.serving": lambda module: _serving_wsgi(module.BaseWSGIServer, "serve_forever", "app"),
    "waitress.server": lambda module: _serving_wsgi(module.BaseWSGIServer, "run", "application"),
    "wsgiref.simple_server": lambda module: _serving_wsgi(module.WSGIServer, "serve_forever", "application"),
}
