"""Record a WSGI app's requests. Each piece of a body passes as it comes."""

import contextlib
import io
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from tracestore.engine.running.servers.messages import Body
from tracestore.engine.running.servers.served import Served
from tracestore.engine.running.servers.sites import Site, opened
from tracestore.events import Request

if TYPE_CHECKING:
    from tracestore.engine.running.servers.player import Played

Environ = dict[str, Any]
StartResponse = Callable[..., Callable[[bytes], object]]

_UNPREFIXED = ("CONTENT_TYPE", "CONTENT_LENGTH")
_UNQUOTED = "/:@!$&'()*+,;="


class WsgiApp:
    """A WSGI app whose requests get runs."""

    def __init__(self, app: Any, site: Site, *, is_inner: bool = False) -> None:
        """One that `is_inner` may be inside another."""
        self.app, self._site, self.is_inner = app, site, is_inner

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("app"), name)

    def __call__(self, environ: Environ, start_response: StartResponse) -> Any:
        if served := opened(self._site, partial(_head, environ.copy()), self.is_inner):
            return self._serve(served, environ, start_response)
        return self.app(environ, start_response)

    def ready(self, port: int | None = None) -> None:
        self._site.ready(self._play, port)

    def _serve(self, served: Served, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        def starting(
            status: str, headers: list[tuple[str, str]], *error: Any, **named: Any
        ) -> Callable[[bytes], object]:
            write = start_response(status, headers, *error, **named)
            served.respond(int(status.split()[0]), tuple(headers))

            def writing(data: bytes) -> object:
                served.sent.add(data)
                return write(data)

            return writing

        environ["wsgi.input"] = _Input(environ["wsgi.input"], served.received)
        try:
            with served:
                pieces: Iterable[bytes] = self.app(environ, starting)
        except BaseException:
            served.end()
            raise
        # A server takes the length of a list, and sends a file without reading it.
        is_file = type(pieces) is environ.get("wsgi.file_wrapper") and served.is_held
        if not (is_file or type(pieces) in (list, tuple)):
            return _Output(pieces, served)
        for piece in () if is_file else pieces:
            served.sent.add(piece)
        served.is_answered = True
        served.end()
        return pieces

    def _play(self, played: "Played") -> None:
        served = played.begin()
        with contextlib.suppress(BaseException):  # The run has it.
            pieces = self._serve(served, _environ(played.request, played.body), lambda *head, **named: len)
            if isinstance(pieces, _Output):
                with contextlib.closing(pieces):
                    for _ in pieces:
                        if played.leaves_after is not None and served.sent.size >= played.leaves_after:
                            break


class _Input:
    """A request's body, which is noted as the app reads it."""

    def __init__(self, stream: Any, body: Body) -> None:
        self._stream, self._body = stream, body

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._stream, name)
        return partial(self._read, name, found) if name.startswith("read") and name != "readable" else found

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.readline, b"")

    def _read(self, name: str, read: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        got = read(*args, **kwargs)
        if name.startswith("readinto"):
            self._body.add(bytes(memoryview(args[0])[: got or 0]))
        else:
            self._body.add(b"".join(got) if name == "readlines" else got or b"")
        return got


class _Output:
    """A response's body, each piece of which is made inside the request's run."""

    def __init__(self, pieces: Iterable[bytes], served: Served) -> None:
        self._pieces, self._served, self._is_closed = pieces, served, False

    def __iter__(self) -> Iterator[bytes]:
        with self._served:
            pieces = iter(self._pieces)
        while True:
            with self._served:
                piece = next(pieces, None)
            if piece is None:
                self._served.is_answered = True
                return
            self._served.sent.add(piece)
            yield piece

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        try:
            with self._served:
                getattr(self._pieces, "close", lambda: None)()
        finally:
            self._served.end()


def _head(environ: Environ) -> Request:
    root, port = environ.get("SCRIPT_NAME", ""), str(environ.get("SERVER_PORT"))
    return Request(
        method=environ["REQUEST_METHOD"],
        path=quote(root + environ.get("PATH_INFO", ""), _UNQUOTED, "latin-1", "replace"),
        query=environ.get("QUERY_STRING", ""),
        headers=[
            (name.removeprefix("HTTP_").replace("_", "-").lower(), str(value))
            for name, value in environ.items()
            if name.startswith("HTTP_") or (name in _UNPREFIXED and value)
        ],
        scheme=environ.get("wsgi.url_scheme", "http"),
        root_path=root,
        host=environ.get("SERVER_NAME"),
        port=int(port) if port.isdecimal() else None,
        client=environ.get("REMOTE_ADDR"),
    )


def _environ(request: Request, body: bytes) -> Environ:
    names = ((name.upper().replace("-", "_"), value) for name, value in request.headers)
    return {
        **{name if name in _UNPREFIXED else f"HTTP_{name}": value for name, value in names},
        "REQUEST_METHOD": request.method,
        "SCRIPT_NAME": request.root_path,
        "PATH_INFO": unquote(request.path, "latin-1").removeprefix(request.root_path),
        "QUERY_STRING": request.query,
        "SERVER_NAME": request.host or "localhost",
        "SERVER_PORT": str(request.port or ""),
        "SERVER_PROTOCOL": "HTTP/1.1",
        "REMOTE_ADDR": request.client or "",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": request.scheme,
        "wsgi.input": io.BytesIO(body),
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": False,
        "wsgi.run_once": False,
    }
