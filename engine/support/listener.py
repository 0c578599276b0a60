"""Accept connections in the background. It imports little, since every recorded command has a listener."""

import contextlib
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import NoReturn

from tracestore.errors import InputError

_BACKLOG = 256
_RETRY_S = 0.02


def listen(port: int = 0, host: str = "127.0.0.1") -> socket.socket:
    """Return a listening socket. With port 0, it has any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, TypeError) as error:  # A host's name that cannot be encoded is a TypeError.
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InputError(f"cannot listen on port {port} of {host}: {cause}") from None


@contextlib.contextmanager
def accepting(listener: socket.socket, handle: Callable[[socket.socket], object]) -> Iterator[str]:
    """Hand each connection to `handle` in a thread of its own, and give the URL. The caller closes the listener."""

    def serve(connection: socket.socket) -> None:
        with connection:
            connection.setblocking(True)
            handle(connection)
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_WR)

    def accept() -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(listener, selectors.EVENT_READ)
            selector.register(woken, selectors.EVENT_READ)
            while all(key.fileobj is listener for key, _ in selector.select()):
                try:
                    threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()
                except (OSError, RuntimeError):  # The client has left, or there is no descriptor or thread for it.
                    time.sleep(_RETRY_S)  # One that is still waiting would make this loop spin.

    listener.setblocking(False)
    waker, woken = socket.socketpair()
    with waker, woken:
        thread = threading.Thread(target=accept, daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            waker.send(b".")
            thread.join()


def idle() -> NoReturn:
    """Keep a server's main thread waiting until a signal's handler raises."""
    while True:
        time.sleep(0.1)  # A signal that another thread takes wakes no sleep here, so each is short.
