"""An HTTP server on loopback that hands on each piece of an answer as it comes."""

import contextlib
import socket
import ssl
from collections.abc import Callable, Iterable, Iterator
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import urlsplit

import httpx2

from tracestore.capture.http import SEEN_HEADER
from tracestore.engine.support.listener import accepting, listen
from tracestore.limits import EVENT_BYTES_MAX
from tracestore.recording.sources import Reply

Headers = list[tuple[str, str]]

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_OF_ONE_HOP = {"host", "connection", "keep-alive", "transfer-encoding", "content-length", "te", "upgrade", "expect"}


class ClientLeft(Exception):
    pass


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    body: bytes
    has_started: bool

    def __init__(self, connection: socket.socket, answer: Callable[["Exchange"], None]) -> None:
        """Serves the connection's requests, one after another, until it closes."""
        self._answer = answer
        super().__init__(connection, ("127.0.0.1", 0), None)  # type: ignore[arg-type]

    def _serve(self) -> None:
        self.has_started = False
        try:
            # A web page can reach loopback too, but cannot hide where it is from.
            hosts = [f"//{self.headers.get('host', 'localhost')}", self.headers.get("origin", "//localhost")]
            if any(urlsplit(host).hostname not in _LOOPBACK for host in hosts):
                return self.send_error(403)
            self.body = self._read_body()
        except ValueError:
            return self.send_error(400)
        try:
            self._answer(self)
        except ClientLeft:
            self.close_connection = True
        return None

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = _serve

    def _read_body(self) -> bytes:
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self._read(int(self.headers.get("content-length", 0)), 0)
        body = bytearray()
        while size := int(self.rfile.readline(1024).partition(b";")[0], 16):
            body += self._read(size, len(body))
            self.rfile.readline(1024)
        self.rfile.readline(1024)
        return bytes(body)

    def _read(self, size: int, so_far: int) -> bytes:
        if not 0 <= size <= EVENT_BYTES_MAX - so_far:
            raise ValueError("the body is too large")
        return self.rfile.read(size)

    def headers_to_pass_on(self) -> list[tuple[bytes, bytes]]:
        # Without accept-encoding, since the client may know an encoding that we could not read.
        dropped = {*_OF_ONE_HOP, "accept-encoding", SEEN_HEADER}
        kept = (field for field in self.headers.items() if field[0].lower() not in dropped)
        return [(name.encode(), value.encode("latin-1")) for name, value in kept]

    def start(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        self.has_started, self._has_body = True, self.command != "HEAD" and status not in (204, 304)
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in _OF_ONE_HOP and value.isprintable():
                self.send_header(name, value.encode("latin-1", "replace").decode("latin-1"))
        if self._has_body:
            self.send_header("transfer-encoding", "chunked")
        self._write(self.end_headers)

    def add(self, piece: bytes) -> None:
        if piece and self._has_body:
            self._write(lambda: self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece)))

    def end(self) -> None:
        if self._has_body:
            self._write(lambda: self.wfile.write(b"0\r\n\r\n"))

    def send(self, reply: Reply) -> None:
        self.start(reply.status, reply.headers)
        self.add(reply.content)
        self.end()

    def hang_up(self) -> None:
        """The client sees a failure of the connection, as it would have without us."""
        self.close_connection = True
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def _write(self, write: Callable[[], object]) -> None:
        try:
            write()
        except OSError:
            raise ClientLeft from None

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass


def new_client(trusted: ssl.SSLContext | None = None) -> httpx2.Client:
    """For sending requests on. How long to wait, and for how many at once, is the agent's to decide."""
    return httpx2.Client(verify=trusted or True, timeout=None, limits=httpx2.Limits(max_connections=None))


@contextlib.contextmanager
def serving(answer: Callable[[Exchange], None], at: int | socket.socket = 0) -> Iterator[str]:
    """Serve in the background, and give the URL. `at` is a port, or a listener that the caller will close."""
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(listen(at)) if isinstance(at, int) else at
        yield stack.enter_context(accepting(listener, lambda connection: Exchange(connection, answer)))
