"""Run the receiver on uvicorn, in the background."""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from tracestore.dialects.otel import protobuf
from tracestore.engine.exchange.receiver.endpoint import Endpoint
from tracestore.engine.exchange.receiver.guard import check_listening
from tracestore.engine.exchange.receiver.intake import Intake
from tracestore.errors import InputError
from tracestore.limits import MIB
from tracestore.store import Store

_SHUTDOWN_SECONDS_MAX = 5


class Receiver:
    def __init__(self, url: str, intake: Intake) -> None:
        self.url = url
        """What OTEL_EXPORTER_OTLP_ENDPOINT should be."""
        self._intake = intake

    @property
    def spans(self) -> int:
        """How many have been acknowledged, repeats included."""
        return self._intake.spans


@contextlib.contextmanager
def receive_spans(
    store: Store,
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    campaign: str | None = None,
    token: str | None = None,
    max_body_bytes: int = 20 * MIB,
    say: Callable[[str], None] = lambda text: None,
) -> Iterator[Receiver]:
    """Serve OTLP/HTTP for the length of a `with` block. `say` is told once of each reason for keeping nothing."""
    check_listening(host, token)
    try:
        import uvicorn
    except ImportError:
        raise InputError("receiving spans needs an extra: pip install 'tracestore[otlp]'") from None
    protobuf.require()
    if token and store.redactor:
        store.redactor.learn(token)  # An application may put its own settings in a span.
    say = lru_cache(256)(say)
    with (
        _listening(host, port) as listener,
        contextlib.closing(Intake(store, campaign, max_body_bytes, say)) as intake,
        ThreadPoolExecutor(1) as worker,
    ):
        config = uvicorn.Config(
            Endpoint(intake, worker, token, say), interface="asgi3", http="h11", ws="none",
            lifespan="off", log_config=None, log_level="critical", access_log=False, server_header=False,
            proxy_headers=False, timeout_graceful_shutdown=_SHUTDOWN_SECONDS_MAX,
        )  # fmt: skip
        server = uvicorn.Server(config)
        address = f"[{host}]" if ":" in host else host
        receiver = Receiver(f"http://{address}:{listener.getsockname()[1]}", intake)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield receiver
        finally:
            server.should_exit = True
            thread.join()


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InputError(f"cannot listen on port {port} of {host}: {cause}") from None
    # Connections inherit this. Without it, a response's body waits 40 ms for its head to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
