"""Calls from one process of a run to another, over a Unix socket in the run's private folder.

A call is a name and arguments, and an answer is a value. Either may carry open descriptors, which is how things
cross a sandbox's wall. Only data is decoded, so the other side can run no code here.
"""

import _socket  # gevent replaces `socket`, and a call must not let other greenlets run.
import array
import contextlib
import os
import struct
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tracestore import errors
from tracestore.values import printable

_LENGTH = struct.Struct("<I")
_DESCRIPTORS_MAX = 4
_PATH_BYTES_MAX = 100
_LAST_WORDS_S_MAX = 10


class Carrying(NamedTuple):
    """An answer with descriptors, which become the caller's to close."""

    value: Any
    descriptors: Sequence[int]


Handlers = Mapping[str, Callable[..., Any]]
"""Each is given the call's arguments, and then the descriptors that came with it."""


class Channel:
    """The calling end, which threads may share. A call raises what its handler did, or `OSError` if none answers."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._idle: list[tuple[int, _socket.socket]] = []
        """Free connections with the process that opened each, since a forked child must not use its parent's."""

    def call(self, name: str, *arguments: Any, descriptors: Sequence[int] = ()) -> Carrying:
        with self._using(self._idle_connection() or self._new_connection()) as connection:
            _send(connection, (name, arguments, True), descriptors)
            (failure, value), received = _receive(connection)
        if failure is not None:
            raise getattr(errors, failure)(*value) if failure in errors.__all__ else OSError(*value)
        return Carrying(value, received)

    def tell(self, name: str, *arguments: Any) -> None:
        """Call without waiting for an answer. A connection's first call does wait, so that it is sure to be heard."""
        if (connection := self._idle_connection()) is None:
            self.call(name, *arguments)
            return
        with self._using(connection):
            _send(connection, (name, arguments, False))

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    @contextlib.contextmanager
    def _using(self, connection: _socket.socket) -> Iterator[_socket.socket]:
        try:
            yield connection
        except BaseException:
            connection.close()  # Half a message may be on it.
            raise
        self._idle.append((os.getpid(), connection))

    def _idle_connection(self) -> _socket.socket | None:
        with contextlib.suppress(IndexError):
            while True:
                owner, connection = self._idle.pop()
                if owner == os.getpid():
                    return connection
                connection.close()
        return None

    def _new_connection(self) -> _socket.socket:
        connection = _new_socket()
        try:
            with _short(self._path) as address:
                connection.connect(address)
        except OSError:
            connection.close()
            raise
        return connection


@contextlib.contextmanager
def answering(path: Path, handlers: Handlers) -> Iterator[None]:
    """Answer calls in the background, with a thread for each caller. All that has been sent is heard before the end."""
    listener = _new_socket()
    with _short(path) as address:
        listener.bind(address)
    listener.listen(128)
    is_over = threading.Event()
    callers: dict[threading.Thread, _socket.socket] = {}

    def answer(connection: _socket.socket) -> None:
        try:
            _answer(connection, handlers)
        finally:
            callers.pop(threading.current_thread(), None)

    def accept() -> None:
        with contextlib.closing(listener), contextlib.suppress(OSError):
            while True:
                connection = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
                if is_over.is_set():
                    return connection.close()
                thread = threading.Thread(target=answer, args=[connection], daemon=True)
                callers[thread] = connection
                thread.start()

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()
        with contextlib.closing(_new_socket()) as waking, contextlib.suppress(OSError), _short(path) as address:
            waking.connect(address)
        for thread, connection in list(callers.items()):
            with contextlib.suppress(OSError, RuntimeError):
                connection.shutdown(_socket.SHUT_RD)  # What has come can still be read.
                thread.join(_LAST_WORDS_S_MAX)


def _answer(connection: _socket.socket, handlers: Handlers) -> None:
    connection.setblocking(True)
    with contextlib.closing(connection), contextlib.suppress(OSError, ValueError):
        while True:
            (name, arguments, is_awaited), received = _receive(connection)
            failure, (value, given) = _outcome(handlers[name], [*arguments, *received])
            try:
                if is_awaited:
                    _send(connection, (failure, value), given)
            finally:
                for descriptor in (*received, *given):
                    os.close(descriptor)


def _outcome(handler: Callable[..., Any], arguments: list[Any]) -> tuple[str | None, Carrying]:
    """The name of what it raised, if anything, and its answer or the exception's arguments."""
    try:
        answer = handler(*arguments)
    except errors.TracestoreError as error:
        return type(error).__name__, Carrying([printable(error)], ())
    except OSError as error:
        return "OSError", Carrying(error.args, ())
    return None, answer if isinstance(answer, Carrying) else Carrying(answer, ())


def _new_socket() -> _socket.socket:
    connection = _socket.socket(_socket.AF_UNIX)
    connection.setblocking(True)  # The program may have set a default timeout.
    return connection


@contextlib.contextmanager
def _short(path: Path) -> Iterator[str]:
    """An address for the socket. One holds about a hundred bytes, and a temporary folder's path may be longer."""
    if len(os.fsencode(path)) <= _PATH_BYTES_MAX:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def _send(connection: _socket.socket, message: Any, descriptors: Sequence[int] = ()) -> None:
    body = msgspec.msgpack.encode(message)
    frame = _LENGTH.pack(len(body)) + body
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, array.array("i", descriptors))] if descriptors else []
    if (sent := connection.sendmsg([frame], rights)) < len(frame):
        connection.sendall(memoryview(frame)[sent:])


def _receive(connection: _socket.socket) -> tuple[Any, list[int]]:
    descriptors = array.array("i")
    room = _socket.CMSG_SPACE(_DESCRIPTORS_MAX * descriptors.itemsize)
    head, rights, _, _ = connection.recvmsg(_LENGTH.size, room, _socket.MSG_WAITALL)
    for _, _, data in rights:
        descriptors.frombytes(data)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    if len(head) < _LENGTH.size:
        raise ConnectionResetError("the other process has gone")
    body = bytearray(_LENGTH.unpack(head)[0])
    rest = memoryview(body)
    while rest:
        if not (count := connection.recv_into(rest)):
            raise ConnectionResetError("the other process has gone")
        rest = rest[count:]
    return msgspec.msgpack.decode(body), list(descriptors)
