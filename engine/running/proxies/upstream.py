"""What the proxies share when they send a request on."""

import ssl

import httpx2

from tracestore.capture.http import SEEN_HEADER
from tracestore.engine.support.http_server import OF_ONE_HOP, Exchange

# The client may know an encoding that we could not read.
_NOT_PASSED_ON = frozenset(name.encode() for name in (*OF_ONE_HOP, "accept-encoding", SEEN_HEADER))


def new_client(trusted: ssl.SSLContext | None = None) -> httpx2.Client:
    """Return a client with no limits. How long to wait, and for how many at once, is the agent's to decide."""
    return httpx2.Client(verify=trusted or True, timeout=None, limits=httpx2.Limits(max_connections=None))


def new_async_client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(timeout=None, limits=httpx2.Limits(max_connections=None))


def headers_to_pass_on(exchange: Exchange) -> list[tuple[bytes, bytes]]:
    return [field for field in exchange.raw_headers if field[0].lower() not in _NOT_PASSED_ON]
