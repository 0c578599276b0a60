"""`http.client`, and so `urllib.request`. A request is held back as it is written, and made once it is whole.

The agent's response is one that `http.client` itself has parsed from the reply, so it behaves as any other does.
"""

import io
import os
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from http.client import HTTPS_PORT, HTTPException, HTTPResponse, IncompleteRead, responses
from types import SimpleNamespace
from typing import Any
from urllib.parse import SplitResult, urlsplit

from tracestore.capture.connections import Address, may_reach
from tracestore.capture.http.base_urls import may_serve_a_model
from tracestore.capture.http.exchange import Exchange, is_watched
from tracestore.capture.http.messages import Body, Fields, Request, as_bytes, field, is_chunked
from tracestore.capture.seams import Replacement, capturing, seam
from tracestore.capture.sockets import is_own
from tracestore.recording.sources import Reply

READ_BYTES = 64 * 1024

_REQUEST_LINE = re.compile(rb"(?!CONNECT)([A-Z]+) (\S+) HTTP/1\.[01]\r\n")
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]+)[^\r\n]*\r\n")
_HELD = "_tracestore_exchange"
_STATE = "_HTTPConnection__state"


def adapt(client: Any) -> None:
    connection_class = client.HTTPConnection
    getresponse = connection_class.getresponse

    @seam(connection_class, "send", is_watched)
    def _(original: Any, connection: Any, data: Any) -> Replacement:
        if (held := vars(connection).get(_HELD)) and not held.is_whole:
            return partial(held.add, data)
        if type(data) is not bytes or (head := read_head(data)) is None:
            return None
        method, target, headers, rest = head
        host, port = connection._tunnel_host or connection.host, connection._tunnel_port or connection.port
        scheme = "https" if connection.default_port == HTTPS_PORT else "http"
        request = Request(method, url_of(scheme, host, port, target), headers)
        exchange = _Exchange(connection, request, data[: len(data) - len(rest)], original, getresponse)
        return partial(exchange.add, rest)

    @seam(connection_class, "getresponse", lambda: True)
    def _(original: Any, connection: Any, **options: Any) -> Replacement:
        held = None if options else vars(connection).pop(_HELD, None)  # urllib3 1.26 tries one, to get a TypeError.
        return held.response if held else None

    def put_off_connecting(original: Any, connection: Any) -> Replacement:
        """Some clients connect before they ask. Where that would be refused, the request may yet be answered."""
        here, address = capturing(), Address(connection.host, connection.port)
        if here is None or vars(connection).get(_HELD) or may_reach(here, address) or is_own(here.run, address):
            return None
        is_expected = may_serve_a_model(address) or (here.run.capture and here.run.capture.http)
        return (lambda: None) if is_expected else None

    for kind in filter(None, (connection_class, getattr(client, "HTTPSConnection", None))):
        seam(kind, "connect", is_watched)(put_off_connecting)

    @seam(connection_class, "close", lambda: True)
    def _(original: Any, connection: Any) -> None:
        vars(connection).pop(_HELD, None)


def url_of(scheme: str, host: str, port: int | None, target: str) -> SplitResult:
    if not target.startswith("/"):  # It is for a proxy of the user's.
        return urlsplit(target)
    path, _, query = target.partition("?")
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    return SplitResult(scheme, f"{host}:{port}" if port else host, path, query, "")


def read_head(data: bytes) -> tuple[str, str, Fields, bytes] | None:
    """The method, the target and the headers of the request that `data` begins, and what follows them."""
    if (line := _REQUEST_LINE.match(data)) is None or (end := data.find(b"\r\n\r\n")) < 0:
        return None
    lines = (each.partition(":") for each in data[line.end() : end].decode("latin-1").split("\r\n") if each)
    headers = [(name, value.strip()) for name, _, value in lines]
    return line[1].decode(), line[2].decode("latin-1"), headers, data[end + 4 :]


def whole_body(headers: Fields, written: bytes | bytearray) -> bytes | None:
    """The body of a request, if all of it has been written."""
    if "chunked" not in field(headers, "transfer-encoding").lower():
        length = field(headers, "content-length")
        return bytes(written) if len(written) >= (int(length) if length.isdecimal() else 0) else None
    chunks: list[bytes | bytearray] = []
    start = 0
    while written.endswith(b"\r\n\r\n") and (line := _CHUNK_SIZE.match(written, start)):
        if not (size := int(line[1], 16)):
            return b"".join(chunks)
        chunks.append(written[line.end() : line.end() + size])
        start = line.end() + size + 2
    return None


def pieces_of(body: Any, encoding: str = "latin-1") -> Iterator[bytes]:
    """What `http.client` and urllib3 send for a body: bytes or the like, a file, or an iterable."""
    if read := getattr(body, "read", None):
        body = iter(lambda: read(READ_BYTES) or b"", b"")
    elif isinstance(body, str | bytes | bytearray | memoryview) or hasattr(body, "tobytes"):
        body = [body]
    return (piece.encode(encoding) if isinstance(piece, str) else bytes(piece) for piece in body or ())


def written(first_line: str, headers: Fields) -> bytes:
    # Headers may come from a log, which can hold anything.
    lines = [b"%s: %s" % (name, value) for name, value in as_bytes(headers)]
    kept = [line for line in lines if b"\n" not in line and b"\r" not in line]
    return b"\r\n".join([first_line.encode("latin-1", "replace"), *kept, b"", b""])


def unread(response: Any, owner: Any) -> tuple[int, Fields, Body]:
    """The status, the headers and the body of a live `HTTPResponse`."""

    def pieces() -> Iterator[bytes]:
        for piece in iter(partial(response.read1, READ_BYTES), b""):
            # Each piece becomes a chunk again, and some clients take a chunk for one JSON object.
            try:
                rest = response.read(response.chunk_left) if response.chunked and response.chunk_left else b""
            except Exception:
                yield piece
                raise
            yield piece + rest
        if response.length:
            raise IncompleteRead(b"", response.length)

    headers = [(name, " ".join(value.split()) if "\n" in value else value) for name, value in response.msg.items()]
    return response.status, headers, Body(pieces(), owner)


def parsed(reply: Reply, live: Any, method: str, response_class: Any = HTTPResponse) -> Any:
    """An `HTTPResponse` that reads `reply`. `live` is the server's own, if there was one."""
    wire = Wire(reply, live)
    response = response_class(SimpleNamespace(makefile=lambda mode: io.BufferedReader(wire)), method=method)
    response.begin()
    if response.length == 0:  # Nobody will read on to the stream's end.
        wire.finish()
    return response


def _unwrapped(live: Any) -> Any:
    """The file that a live response reads, be it `http.client`'s or urllib3's."""
    return getattr(getattr(live, "_fp", live), "fp", None)


class _NoSocket:
    def settimeout(self, seconds: float | None) -> None:
        """Nothing is waited for."""

    @staticmethod
    @cache
    def fileno() -> int:
        return os.open(os.devnull, os.O_RDONLY)


class Wire(io.RawIOBase):
    """A reply as a server would send it. A piece of its stream is asked for only when the reader needs more."""

    def __init__(self, reply: Reply, live: Any = None) -> None:
        self._body = Body.of(reply)
        # Clients reach for the socket, to wait on it or to set a timeout. Where there is none, all is ready.
        self._sock = getattr(getattr(_unwrapped(live), "raw", None), "_sock", None) or _NoSocket()
        headers, length = reply.headers, field(reply.headers, "content-length")
        self._is_chunked = is_chunked(headers)
        if reply.stream is None and not (self._is_chunked or length or live):
            headers = [*headers, ("content-length", str(len(reply.content)))]
        elif not (self._is_chunked or length or live):
            headers, self._is_chunked = [*headers, ("transfer-encoding", "chunked")], True
        self._bytes_left = int(length) if length.isdecimal() and not self._is_chunked else -1
        is_servers = live is not None and live.status == reply.status
        reason = live.reason if is_servers else responses.get(reply.status, "")
        version = "1.0" if is_servers and live.version == 10 else "1.1"
        self._ready = memoryview(written(f"HTTP/{version} {reply.status} {reason}", headers))

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._sock.fileno()

    def readinto(self, buffer: Any) -> int:
        if not self._ready:
            self._ready = memoryview(self._next())
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size

    def _next(self) -> bytes:
        piece = self._body.next()
        if self._is_chunked:
            self._is_chunked = bool(piece)
            return b"%x\r\n%s\r\n" % (len(piece), piece)
        self._bytes_left -= len(piece)
        if self._bytes_left == 0:  # The reader knows the length, and will not look for the end.
            self.finish()
        return piece

    def finish(self) -> None:
        self._body.next()

    def close(self) -> None:
        self._body.close()
        super().close()


class _Exchange(Exchange):
    knows_address = False

    def __init__(self, connection: Any, request: Request, head: bytes, send: Any, getresponse: Any) -> None:
        super().__init__(request)
        self._connection, self._head = connection, head
        self._send: Callable[[bytes], None] = partial(send, connection)
        self._getresponse = partial(getresponse, connection)
        self._written = bytearray()
        self._outcome: Any = None
        self.is_whole = False

    def add(self, data: Any) -> None:
        """Take more of the body. The request is made here, as it is without us, and not in `getresponse`."""
        vars(self._connection)[_HELD] = self
        for piece in pieces_of(data):
            self._written += piece
        if self.may_be_captured and self.read_body() is None:
            return
        self.is_whole = True
        try:
            self._outcome = self.run()
        except (TimeoutError, ConnectionResetError, HTTPException) as error:
            if getattr(error, "in_request", False):
                raise
            self._outcome = error
        vars(self._connection)[_HELD] = self if self._outcome is not None else None

    def response(self) -> Any:
        setattr(self._connection, _STATE, "Idle")
        outcome, self._outcome = self._outcome, None
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def read_body(self) -> Any:
        return whole_body(self.request.headers, self._written)

    def send(self, request: Request) -> Any:
        head = self._head
        if request is not self.request:
            is_proxied = not head.split()[1].startswith(b"/")
            if request.address != self.request.address and not is_proxied:
                raise ConnectionError(f"this connection does not lead to {request.address}")
            target = request.url.geturl() if is_proxied else request.target
            head = written(f"{request.method} {target} HTTP/1.1", request.headers)
        try:
            self._send(head + (self._written if request.body is None else request.body))
        except (OSError, HTTPException) as error:
            vars(error)["in_request"] = True  # It is logged, so a replay too raises it from `request`.
            raise
        return self._getresponse() if self.is_captured else None

    def receive(self, response: Any) -> tuple[int, Fields, Body]:
        return unread(response, response)

    def respond(self, reply: Reply) -> Any:
        return parsed(reply, self.live, self.request.method, self._connection.response_class)

    def error(self, message: str, *, is_timeout: bool) -> BaseException:
        return TimeoutError(message) if is_timeout else ConnectionRefusedError(message)
