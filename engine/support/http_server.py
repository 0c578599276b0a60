"""The HTTP/1.1 server of the proxies, MCP, the viewer, the demo's model and the OTLP receiver.

A server is a function that answers an `Exchange`: all at once with `send`, or as it comes with `start`, `add` and
`end`. It may raise `Refusal` instead. Each connection has a thread of its own, and h11 does the framing.
"""

import contextlib
import re
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

import h11

from tracestore.engine.support.http_guard import Refusal, RequestGuard
from tracestore.engine.support.listener import accepting, listen
from tracestore.limits import EVENT_BYTES_MAX, MIB
from tracestore.recording.sources import Reply

OF_ONE_HOP = frozenset(
    {"host", "connection", "keep-alive", "transfer-encoding", "content-length", "te", "upgrade", "expect"}
)
"""Headers that describe one connection, and that a proxy does not pass on."""

_READ_BYTES = 64 * 1024
_HEAD_BYTES_MAX = 256 * 1024  # The viewer's URLs hold SQL, and a browser sends it every local site's cookies.
_DISCARD_S_MAX = 60
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9a-zA-Z]+")
_REASONS = {status.value: status.phrase for status in HTTPStatus}

_Fields = list[tuple[bytes, bytes]]


class ClientLeft(Exception):
    """The response cannot be written. It ends the answer, and is no error."""


class _ClientConnection:
    """A connection to a client, as h11's events."""

    def __init__(self, connection: socket.socket, patience_s: float | None) -> None:
        self.socket, self.patience_s = connection, patience_s
        self.is_admitted = False
        self.h11 = h11.Connection(h11.SERVER, _HEAD_BYTES_MAX)

    def events(self, seconds_max: float | None) -> Iterator[object]:
        """Yield what the client sends, and raise `TimeoutError` once all of it has taken `seconds_max`."""
        deadline = None if seconds_max is None else time.monotonic() + seconds_max
        while True:
            if (event := self.h11.next_event()) is h11.NEED_DATA:
                self.h11.receive_data(self._receive(deadline))
            else:
                yield event

    def _receive(self, deadline: float | None) -> bytes:
        if deadline is None:
            return self.socket.recv(_READ_BYTES)
        if (left_s := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self.socket.settimeout(left_s)
        try:
            return self.socket.recv(_READ_BYTES)
        finally:
            self.socket.settimeout(self.patience_s)

    def write(self, *events: h11.Event) -> None:
        pieces = [piece for event in events for piece in self.h11.send_with_data_passthrough(event) or ()]
        try:
            self.socket.sendall(b"".join(pieces))
        except OSError:
            self.h11.send_failed()
            raise ClientLeft from None


class Exchange:
    """One request, and the way to answer it."""

    def __init__(self, client: _ClientConnection, request: h11.Request) -> None:
        self.method = request.method.decode()
        self.path = request.target.decode()
        """With its query."""
        self.raw_headers = request.headers.raw_items()
        self.headers = {name.lower().decode(): value.decode("latin-1") for name, value in reversed(self.raw_headers)}
        """The first value of each, by its name in lower case."""
        self.has_started = False
        self._client = client
        self._body: bytes | None = None
        self._carries_body = False

    @property
    def body(self) -> bytes:
        """The request's body, which is read when it is first asked for."""
        if self._body is None:
            self._body = self.read_body(_check_size)
        return self._body

    def read_body(self, check_size: Callable[[int], None]) -> bytes:
        """Read the body under a limit of the caller's: `check_size` raises if the size, declared or so far, is over."""
        check_size(int(self.headers.get("content-length", 0)))
        client, body = self._client, bytearray()
        if client.h11.they_are_waiting_for_100_continue:
            client.write(h11.InformationalResponse(status_code=100, headers=[], reason="Continue"))
        try:
            for event in client.events(client.patience_s):
                if not isinstance(event, h11.Data):
                    return bytes(body)
                body += event.data
                check_size(len(body))
        except h11.RemoteProtocolError as error:
            _, has_closed = client.h11.trailing_data
            if not has_closed:
                raise Refusal(HTTPStatus.BAD_REQUEST, "the body's chunks are malformed", connection="close") from error
        except OSError:
            pass
        raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the body did not arrive whole", connection="close")

    def send(self, reply: Reply, *, is_last: bool = False) -> None:
        """Answer in one piece. After the last answer, the connection is closed."""
        framing = [(b"connection", b"close")] if is_last else []
        if reply.status not in (204, 304):
            framing.append((b"content-length", b"%d" % len(reply.content)))
        head = self._head(reply.status, reply.headers, framing)
        self._client.write(head, h11.Data(reply.content if self._carries_body else b""), h11.EndOfMessage())

    def start(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        self._client.write(self._head(status, headers, []))

    def add(self, piece: bytes) -> None:
        if piece and self._carries_body:
            self._client.write(h11.Data(piece))

    def end(self) -> None:
        self._client.write(h11.EndOfMessage())

    def _head(self, status: int, headers: Iterable[tuple[str, str]], framing: _Fields) -> h11.Response:
        self.has_started = True
        self._carries_body = self.method != "HEAD" and status not in (204, 304)
        # Headers may come from a log, which can hold anything.
        fields = [
            (name.encode(), value.strip().encode("latin-1", "replace"))
            for name, value in headers
            if name.lower() not in OF_ONE_HOP and _HEADER_NAME.fullmatch(name) and value.isprintable()
        ]
        if self._client.h11.they_are_waiting_for_100_continue:  # Its body may or may not follow.
            fields.append((b"connection", b"close"))
        return h11.Response(status_code=status, headers=fields + framing, reason=_REASONS.get(status, ""))

    def switch_protocols(self, headers: _Fields) -> tuple[socket.socket, bytes]:
        """Accept an upgrade, once the body is read. Return the connection, and what the client has sent on it since."""
        self.has_started = True
        self._client.write(h11.InformationalResponse(status_code=101, headers=headers, reason=_REASONS[101]))
        return self._client.socket, self._client.h11.trailing_data[0]

    def has_client_left(self) -> bool:
        """Whether the client has closed the connection. Ask only once the body is read."""
        connection = self._client.socket
        try:
            connection.setblocking(False)
            try:
                return not connection.recv(1, socket.MSG_PEEK)
            finally:
                connection.settimeout(self._client.patience_s)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def hang_up(self) -> None:
        """Break the connection, so that the client sees the failure that it would have seen without us."""
        self._client.h11.send_failed()
        with contextlib.suppress(OSError):
            self._client.socket.shutdown(socket.SHUT_RDWR)


def _check_size(size: int) -> None:
    if size > EVENT_BYTES_MAX:
        message = f"the body is over the limit of {EVENT_BYTES_MAX // MIB} MiB"
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message, connection="close")


def _as_text(exchange: Exchange, message: str) -> tuple[str, bytes]:
    return "text/plain; charset=utf-8", f"{message}\n".encode()


class ServerOptions(NamedTuple):
    guard: RequestGuard = RequestGuard()
    word_refusal: Callable[[Exchange, str], tuple[str, bytes]] = _as_text
    """Gives the media type and the body that tell a client why it is refused."""
    patience_s: float | None = None
    """How long a client may take over a request's head, or over its body."""


_DEFAULTS = ServerOptions()
# As the model proxy and a scenario's tools are. The agent that they serve may have given up root.
BEHIND_A_SECRET_PATH = ServerOptions(RequestGuard(any_user=True))


@contextlib.contextmanager
def serving(
    answer: Callable[[Exchange], None], at: int | socket.socket = 0, options: ServerOptions = _DEFAULTS
) -> Iterator[str]:
    """Serve in the background, and give the URL. `at` is a port on loopback, or a listener that the caller closes."""
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(listen(at)) if isinstance(at, int) else at
        yield stack.enter_context(accepting(listener, partial(serve_connection, answer=answer, options=options)))


def serve_connection(
    connection: socket.socket, answer: Callable[[Exchange], None], options: ServerOptions = BEHIND_A_SECRET_PATH
) -> None:
    """Answer a connection's requests, one after another, until either side is done with it."""
    with contextlib.suppress(OSError):  # Otherwise a piece waits 40 ms for the one before to be acknowledged.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(options.patience_s)
    client = _ClientConnection(connection, options.patience_s)
    with contextlib.suppress(ClientLeft):
        while request := _next_request(client):
            _respond(client, request, answer, options)
            _discard_body(client)
            if not (client.h11.our_state is h11.DONE and client.h11.their_state is h11.DONE):
                return
            client.h11.start_next_cycle()


def _next_request(client: _ClientConnection) -> h11.Request | None:
    try:
        event = next(client.events(client.patience_s))
    except OSError:
        return None
    except h11.RemoteProtocolError as error:
        status, body = error.error_status_hint, f"the request cannot be read: {error}\n".encode()
        fields = [("content-type", "text/plain"), ("content-length", str(len(body))), ("connection", "close")]
        head = h11.Response(status_code=status, headers=fields, reason=_REASONS[status])
        client.write(head, h11.Data(body), h11.EndOfMessage())
        return None
    return event if isinstance(event, h11.Request) else None


def _respond(
    client: _ClientConnection, request: h11.Request, answer: Callable[[Exchange], None], options: ServerOptions
) -> None:
    exchange = Exchange(client, request)
    try:
        if not client.is_admitted:
            options.guard.check_user(client.socket)
            client.is_admitted = True
        options.guard.check(exchange.headers)
        answer(exchange)
    except Refusal as refusal:
        media_type, body = options.word_refusal(exchange, refusal.message)
        reply = Reply(refusal.status.value, [("content-type", media_type), *refusal.headers], body)
        exchange.send(reply, is_last=("connection", "close") in refusal.headers)


def _discard_body(client: _ClientConnection) -> None:
    """Read what the answer left unread. A client that is still sending would otherwise never see the response."""
    if client.h11.their_state is h11.SEND_BODY:
        with contextlib.suppress(OSError, h11.RemoteProtocolError):
            for event in client.events(_DISCARD_S_MAX):
                if not isinstance(event, h11.Data):
                    return
