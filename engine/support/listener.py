"""Accept connections in the background. It imports little, since every recorded command has a listener."""

import contextlib
import selectors
import socket
import threading
from collections.abc import Callable, Iterator

from tracestore.errors import InputError

_BACKLOG = 256


def listen(port: int = 0) -> socket.socket:
    """A socket that listens on loopback."""
    try:
        return socket.create_server(("127.0.0.1", port), backlog=_BACKLOG)
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {(error.strerror or '').partition(' (')[0]}") from None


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
                with contextlib.suppress(OSError):  # The client may have left already.
                    threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()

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
