"""A proxy within this process, for a client that no adapter sees.

Its connection to a model's base URL is given one end of a socket pair. A thread reads the requests at the other end,
and makes each with `http.client`, in the scope of the code that wrote it. So the client finds its base URL unchanged,
and TLS is made with the client's own context. What is not plain HTTP/1 is carried unread, and is a gap.
"""

import _thread
import asyncio
import contextlib
import os
import select
import socket
import ssl
from collections.abc import Iterator
from functools import cache, partial
from http.client import HTTPConnection, HTTPSConnection
from typing import Any
from weakref import WeakKeyDictionary

from tracestore.capture import connections
from tracestore.capture.connections import Address
from tracestore.capture.http.exchange import remote_client
from tracestore.capture.http.http_client import READ_BYTES, Wire, read_head, unread, whole_body
from tracestore.capture.http.messages import Fields, field
from tracestore.capture.seams import Clearance, Replacement, seam
from tracestore.recording import scope
from tracestore.recording.boundary import RemoteCaller
from tracestore.recording.scope import Scope
from tracestore.recording.sources import Reply

# A client that does not block is held up while we connect for it. Past this, it is left to connect by itself.
_CONNECT_S_MAX = 2.0
_HEAD_BYTES_MAX = 256 * 1024

_relays: WeakKeyDictionary[socket.socket, "_Relay"] = WeakKeyDictionary()


def divert(here: Scope, sock: socket.socket, given: Any, address: Address) -> bool:
    """Connect `sock` to a new relay. False if the server cannot be reached, which the client must find out itself."""
    _hook_tls()
    reached = None
    if not here.run.is_replay and connections.reach_of(here.run) is None:
        try:
            with Clearance(here):
                reached = socket.create_connection(given[:2], sock.gettimeout() or _CONNECT_S_MAX)
        except OSError:
            return False
        reached.settimeout(None)  # How long to wait is the client's to decide.
    near, far = socket.socketpair()
    with near:
        os.set_blocking(near.fileno(), os.get_blocking(sock.fileno()))
        os.dup2(near.fileno(), sock.fileno(), inheritable=sock.get_inheritable())
    far.settimeout(None)
    sock.__class__ = _DivertedSocket
    _relays[sock] = relay = _Relay(here, far, address, reached, given)
    _thread.start_new_thread(relay.serve, ())  # A `Thread` would count as work of the agent's.
    return True


class _DivertedSocket(socket.socket):
    """The client's socket. It notes who writes, and answers for the connection that it stands for."""

    __slots__ = ()

    def send(self, *args: Any) -> int:
        _relays[self].note_writer()
        return super().send(*args)

    def sendall(self, *args: Any) -> None:
        _relays[self].note_writer()
        super().sendall(*args)

    def setsockopt(self, level: int, *args: Any) -> None:
        if level == socket.SOL_SOCKET:
            super().setsockopt(level, *args)

    def getpeername(self) -> Any:
        return _relays[self].peer

    def getsockname(self) -> Any:
        return ("127.0.0.1", 0)

    # The rest is for a client that takes it for an `SSLSocket`.

    write = send

    def read(self, size: int = 1024) -> bytes:
        return self.recv(size)

    def pending(self) -> int:
        return 0

    def selected_alpn_protocol(self) -> None:
        return None

    def getpeercert(self, *args: Any, **options: Any) -> Any:
        secured = _relays[self].server.sock
        return secured and secured.getpeercert(*args, **options)


@cache
def _hook_tls() -> None:
    """Move a client's TLS to the far side of its relay, for the two usual ways to begin it."""

    @seam(ssl.SSLContext, "wrap_socket", lambda: True)
    def _(original: Any, context: Any, sock: Any, *args: Any, **options: Any) -> Replacement:
        if type(sock) is not _DivertedSocket or args or not options.get("do_handshake_on_connect", True):
            return None
        if not _relays[sock].secure(context, options.get("server_hostname")):
            return None
        return lambda: _relays[sock].shake_hands(sock)

    @seam(asyncio.BaseEventLoop, "_create_connection_transport", lambda: True)
    def _(original: Any, loop: Any, sock: Any, protocol: Any, tls: Any, name: Any, *_: Any, **__: Any) -> Replacement:
        if type(sock) is not _DivertedSocket or not tls:
            return None
        context = ssl.create_default_context() if tls is True else tls
        return partial(original, loop, sock, protocol, None, None) if _relays[sock].secure(context, name) else None


class _Relay:
    """Serves one connection of a client."""

    def __init__(self, here: Scope, client: socket.socket, address: Address, reached: Any, peer: Any) -> None:
        self.peer = peer
        self._here, self._client, self._address, self._reached = here, client, address, reached
        self._is_written = self._is_idle = False
        self._buffer = bytearray()
        self._lead_to(HTTPConnection(address.host, address.port, timeout=None))

    def _lead_to(self, server: Any) -> None:
        def connect(target: Any, *args: Any) -> socket.socket:
            reached, self._reached = self._reached, None
            return reached or socket.create_connection((self._address.host, self._address.port), *args)

        self.server, server._create_connection = server, connect

    def note_writer(self) -> None:
        self._is_written, self._here = True, scope.current() or self._here

    def secure(self, context: Any, name: str | None) -> bool:
        """Speak TLS to the server in the client's place, unless they have begun to talk, as through a tunnel."""
        if self._is_written:
            return False
        context.set_alpn_protocols(["http/1.1"])
        self._lead_to(HTTPSConnection(name or self._address.host, self._address.port, timeout=None, context=context))
        return True

    def shake_hands(self, sock: socket.socket) -> socket.socket:
        """Let the client meet a bad certificate where it would without us."""
        if self._reached is not None:
            self._reached.settimeout(sock.gettimeout())
            self.server.connect()
            self.server.sock.settimeout(None)
        return sock

    def serve(self) -> None:
        remote_client.set(RemoteCaller(lambda: None, self._has_client_left))
        # The client learns of any failure by losing its connection. The call that failed has logged why.
        with self._client, contextlib.suppress(BaseException):
            while self._receive() and self._answer():
                self._is_idle = True
        for far_side in filter(None, (self.server, self._reached)):
            far_side.close()

    def _has_client_left(self) -> bool:
        """Whether it has closed its socket. One that has only said that it will write no more still listens."""
        watch = select.poll()
        watch.register(self._client, select.POLLHUP)
        return bool(watch.poll(0))

    def _receive(self) -> bool:
        """Wait for the client to write. False if it closes instead, or the server does so first."""
        ends = [self._client, *filter(None, [self.server.sock if self._is_idle else None])]
        while self._client not in _readable(ends):
            if _available(ends[1]) is not None:
                return False
        data = self._client.recv(READ_BYTES)
        self._buffer += data
        self._is_idle = False
        return bool(data)

    def _answer(self) -> bool:
        """Answer the request that has begun to come, and say if another may follow."""
        while self._buffer[:1].isupper() and b"\r\n\r\n" not in self._buffer and len(self._buffer) < _HEAD_BYTES_MAX:
            if not self._receive():
                return False
        scope.active.set(self._here)
        head = read_head(bytes(self._buffer))
        if head is None or not head[1].startswith("/") or field(head[2], "upgrade"):
            return self._carry()
        method, target, headers, rest = head
        is_last = (
            field(headers, "connection").lower() == "close" or b" HTTP/1.0\r\n" in self._buffer[: len(target) + 24]
        )
        del self._buffer[: len(self._buffer) - len(rest)]
        if field(headers, "expect").lower() == "100-continue":
            self._client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        while whole_body(headers, self._buffer) is None:
            if not self._receive():
                return False
        with self._sent(method, target, headers) as response:
            status, headers, body = unread(response, response)
            has_body = method != "HEAD"
            wire = Wire(Reply(status, headers, stream=body), response)
            while piece := wire.read(READ_BYTES):
                self._client.sendall(piece)
                if not has_body:
                    break
            return not (is_last or response.will_close)

    @contextlib.contextmanager
    def _sent(self, method: str, target: str, headers: Fields) -> Iterator[Any]:
        body, self._buffer = bytes(self._buffer), bytearray()
        self.server.putrequest(method, target, skip_host=True, skip_accept_encoding=True)
        for name, value in headers:
            self.server.putheader(name, value)
        self.server.endheaders(body or None)
        with self.server.getresponse() as response:
            yield response

    def _carry(self) -> bool:
        if not connections.admit(self._here, self._address):
            return False
        with Clearance(self._here):
            if self.server.sock is None:
                self.server.connect()
        client, server = self._client, self.server.sock
        server.sendall(self._buffer)
        while True:
            for end in _readable([client, server]):
                if (data := _available(end)) == b"":
                    return False
                (server if end is client else client).sendall(data or b"")


def _readable(ends: list[socket.socket]) -> list[socket.socket]:
    """Wait for any of them. Not with `select`, which fails in a process that has over 1,024 files open."""
    watch = select.poll()
    for end in ends:
        watch.register(end, select.POLLIN)
    ready = dict(watch.poll())
    return [end for end in ends if end.fileno() in ready]


def _available(end: socket.socket) -> bytes | None:
    """What a readable socket gives. None if TLS has had only messages of its own."""
    end.setblocking(False)
    try:
        return end.recv(READ_BYTES)
    except ssl.SSLWantReadError:
        return None
    except OSError:
        return b""
    finally:
        end.setblocking(True)
