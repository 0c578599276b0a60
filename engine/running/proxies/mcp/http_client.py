"""Requests to an MCP server that can be broken off at any moment, since that is how a client cancels one.

A thread that waits for a response cannot be interrupted, and a task can. So they are sent from an event loop.
"""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any

import httpx2

from tracestore.capture.seams import uncaptured
from tracestore.engine.running.proxies.mcp.headers import Headers
from tracestore.engine.running.proxies.mcp.link import POLL_S
from tracestore.engine.running.proxies.upstream import new_async_client
from tracestore.engine.support.http_server import ClientLeft


class HttpServer:
    """The real MCP server, at its URL."""

    def __init__(self, url: str) -> None:
        self._url, self._client = url, new_async_client(url)
        self._started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True)
        self._thread.start()
        self._started.wait()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closed.set)
        self._thread.join()

    async def _serve(self) -> None:
        self._loop, self._closed = asyncio.get_running_loop(), asyncio.Event()
        self._started.set()
        async with self._client:
            await self._closed.wait()

    @contextlib.contextmanager
    def fetch(
        self, method: str, headers: Headers, body: bytes, has_left: Callable[[], bool]
    ) -> Iterator[tuple[int, list[tuple[str, str]], Iterator[bytes]]]:
        """Give a response's status, headers and decoded pieces. A wait raises `ClientLeft` once the client has."""
        request = httpx2.Request(method, self._url, headers=headers, content=body)
        with contextlib.closing(self._arrivals(request, has_left)) as arrivals:
            response = next(arrivals)
            fields = [field for field in response.headers.multi_items() if field[0] != "content-encoding"]
            yield response.status_code, fields, arrivals

    def _arrivals(self, request: httpx2.Request, has_left: Callable[[], bool]) -> Generator[Any, None, None]:
        arrived: queue.SimpleQueue[Any] = queue.SimpleQueue()
        sending = uncaptured(lambda: asyncio.run_coroutine_threadsafe(self._send(request, arrived.put), self._loop))
        sending.add_done_callback(lambda _: arrived.put(None))
        try:
            while not has_left():
                with contextlib.suppress(queue.Empty):
                    if (item := arrived.get(timeout=POLL_S)) is not None:
                        yield item
                    elif sending.cancelled():  # The wrapper is ending.
                        break
                    else:
                        return sending.result()
            raise ClientLeft
        finally:
            sending.cancel()

    async def _send(self, request: httpx2.Request, put: Callable[[Any], None]) -> None:
        async with contextlib.aclosing(await self._client.send(request, stream=True)) as response:
            put(response)
            async for piece in response.aiter_bytes():
                put(piece)
