"""Let Ctrl-C stop a query. Python sees a signal only between instructions, and DuckDB may not return for hours."""

import contextlib
import signal
import socket
import sys
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def interruptible_queries() -> Iterator[None]:
    heard, alarm = socket.socketpair()
    alarm.setblocking(False)

    def listen() -> None:
        with heard:
            while numbers := heard.recv(64):
                if signal.SIGINT in numbers and (database := sys.modules.get("tracestore.index.database")):
                    database.interrupt_all()

    threading.Thread(target=listen, daemon=True).start()
    earlier = signal.set_wakeup_fd(alarm.fileno(), warn_on_full_buffer=False)
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        alarm.close()
