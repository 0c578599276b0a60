"""Carry a websocket through the proxy, unread, so that a program which opens one works as it does without us."""

import contextlib
import select
from typing import Any

import httpcore2
import httpx2

from tracestore.engine.support.http_server import Exchange

UPGRADE = [(b"connection", b"Upgrade"), (b"upgrade", b"websocket")]

_READ_BYTES = 64 * 1024
# Over TLS a socket may be readable and give no data, and the other direction must not wait for some.
_READ_S_MAX = 0.05


def is_asked_for(exchange: Exchange) -> bool:
    return exchange.headers.get("upgrade", "").lower() == "websocket"


def carry(exchange: Exchange, accepted: httpx2.Response) -> None:
    """Pass on the server's 101, and then all that either side sends, until one of them closes."""
    client, early = exchange.switch_protocols(accepted.headers.raw)
    server: Any = accepted.extensions["network_stream"]
    ends = [client, server.get_extra_info("socket")]
    with contextlib.suppress(OSError, httpcore2.NetworkError):
        server.write(early)
        readable = ends[1:]  # The first frames may have come with the head.
        while True:
            if client in readable:
                if not (data := client.recv(_READ_BYTES)):
                    return
                server.write(data)
            if ends[1] in readable:
                with contextlib.suppress(httpcore2.ReadTimeout):
                    if not (data := server.read(_READ_BYTES, _READ_S_MAX)):
                        return
                    client.sendall(data)
            readable = select.select(ends, [], [])[0]
