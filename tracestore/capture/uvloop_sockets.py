"""uvloop, which uvicorn uses wherever it is installed, looks names up and connects in C, where `sockets` cannot see.

These wrappers tell `sockets` of each connection, as asyncio's own loop would.
"""

import asyncio
import socket
import sys
from typing import Any

from tracestore.capture.connections import reach_of, watching
from tracestore.capture.seams import Replacement, seam
from tracestore.recording.scope import follow_concurrency


def adapt(module: Any) -> None:
    follow_concurrency()

    @seam(module.Loop, "getaddrinfo", watching)
    def _(original: Any, loop: Any, *args: Any, **options: Any) -> Replacement:
        return lambda: asyncio.to_thread(socket.getaddrinfo, *args, **options)

    @seam(module.Loop, "sock_connect", watching)
    def _(original: Any, loop: Any, sock: socket.socket, address: Any) -> Replacement:
        async def connect() -> None:
            sys.audit("socket.connect", sock, address)
            await original(loop, sock, address)

        return connect

    @seam(module.Loop, "create_connection", watching)
    def _(original: Any, loop: Any, protocol: Any, host: Any = None, port: Any = None, **options: Any) -> Replacement:
        async def connect() -> Any:
            here = watching()
            if here is None or reach_of(here.run) is None:  # A recording only looks on.
                with socket.socket() as stand_in:
                    sys.audit("socket.connect", stand_in, (host, int(port)))
                return await original(loop, protocol, host, port, **options)
            if options.get("ssl") and options.get("server_hostname") is None:
                options["server_hostname"] = host
            family, own_address = options.pop("family", 0), options.pop("local_addr", None)
            return await original(
                loop, protocol, sock=await _connected(loop, host, port, family, own_address), **options
            )

        return connect if host and str(port).isdecimal() else None


async def _connected(loop: Any, host: str, port: int, family: int, own_address: Any) -> socket.socket:
    """A socket of Python's own, which a sandbox can let out."""
    failure = OSError(f"{host} has no address")
    for *kind, _, address in await loop.getaddrinfo(host, port, family=family, type=socket.SOCK_STREAM):
        sock = socket.socket(*kind)
        try:
            sock.setblocking(False)
            if own_address:
                sock.bind(own_address)
            await loop.sock_connect(sock, address)
        except BaseException as error:
            sock.close()
            if not isinstance(error, OSError):
                raise
            failure = error
        else:
            return sock
    raise failure
