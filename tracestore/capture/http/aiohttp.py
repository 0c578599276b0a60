"""aiohttp, and so aiobotocore and async LiteLLM, as the innermost of a session's middlewares."""

import asyncio
import errno
import inspect
from collections import deque
from collections.abc import AsyncIterator, Callable
from functools import cache, partial
from http.client import responses
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from tracestore.capture.http.exchange import Exchange, is_watched
from tracestore.capture.http.messages import Body, Fields, Request, as_bytes, as_text, field, is_chunked, without
from tracestore.capture.seams import Replacement, seam
from tracestore.recording.sources import Reply


def adapt(aiohttp: Any) -> None:
    if not hasattr(aiohttp.Payload, "as_bytes"):  # Before 3.12 there are no middlewares, and `sockets` logs a gap.
        return

    @seam(aiohttp.ClientSession, "_request", is_watched)
    def _(original: Any, session: Any, *args: Any, **options: Any) -> Replacement:
        async def capture(request: Any, send: Any) -> Any:
            return await _Exchange(aiohttp, request, send, options).run_async()

        given = options.get("middlewares")
        options["middlewares"] = (*((session._middlewares if given is None else given) or ()), capture)
        return partial(original, session, *args, **options)


class _Exchange(Exchange):
    def __init__(self, aiohttp: Any, made: Any, send: Callable[[Any], Any], options: dict[str, Any]) -> None:
        self._aiohttp, self._made, self._send, session = aiohttp, made, send, made.session
        self.knows_address = isinstance(session.connector, aiohttp.TCPConnector)
        self.decodes = session.auto_decompress if options.get("auto_decompress") is None else options["auto_decompress"]
        self._buffer_bytes = options.get("read_bufsize") or session._read_bufsize
        self._chunk_sizes: deque[int] = deque()
        super().__init__(Request(made.method, urlsplit(str(made.url)), list(made.headers.items())))

    async def read_body(self) -> bytes:
        body = self._made.body
        return await body.as_bytes() if isinstance(body, self._aiohttp.Payload) else b""

    async def send(self, request: Request) -> Any:
        made = self._made
        if request is not self.request:
            made.method, made.url = request.method, type(made.url)(request.url.geturl(), encoded=True)
            if request.body is not None:
                made.chunked = made.compress = None
                await made.update_body(request.body)
            made.headers.clear()
            made.headers.extend(
                [("Host", field(request.headers, "host") or request.host), *without(request.headers, "host")]
            )
        return await self._send(made)

    def receive(self, response: Any) -> tuple[int, Fields, Body]:
        # Releasing a response keeps its connection if all has been read, and closes it otherwise.
        owner = SimpleNamespace(close=response.release)
        headers = as_text(response.raw_headers)
        pieces = self._chunks(response.content) if is_chunked(headers) else response.content.iter_any()
        return response.status, headers, Body(pieces, owner)

    async def _chunks(self, content: Any) -> AsyncIterator[bytes]:
        """The whole chunks that have come, each time. Their sizes are noted, for an agent that reads chunk by chunk."""
        come, noted = bytearray(), 0
        async for part, is_end in content.iter_chunks():
            come += part
            if is_end and len(come) > noted:
                self._chunk_sizes.append(len(come) - noted)
                noted = len(come)
            if noted and not (is_end and content._http_chunk_splits):
                yield bytes(come[:noted])
                come, noted = come[noted:], 0
        yield bytes(come)

    async def respond(self, reply: Reply) -> Any:
        made, live = self._made, self.live
        options = {"writer": None, "continue100": None, "timer": made._timer, "request_info": made.request_info}
        options |= {"traces": made._traces, "loop": made.loop, "session": made.session}
        if _takes_a_writer(self._aiohttp.ClientResponse):
            options["stream_writer"] = SimpleNamespace(output_size=0)
        response = made.response_class(made.method, made.original_url, **options)
        is_servers = live is not None and live.status == reply.status
        head = SimpleNamespace(
            version=live.version if is_servers else self._aiohttp.HttpVersion11,
            code=reply.status,
            reason=live.reason if is_servers else responses.get(reply.status, ""),
            headers=type(made.request_info.headers)(type(made.headers)(reply.headers)),
            raw_headers=tuple(as_bytes(reply.headers)),
        )
        return await response.start(_Connection(self._aiohttp, head, reply, self._buffer_bytes, self._chunk_sizes))

    def error(self, message: str, *, is_timeout: bool) -> BaseException:
        aiohttp, refused = self._aiohttp, ConnectionRefusedError(errno.ECONNREFUSED, message)
        error: BaseException = (
            aiohttp.SocketTimeoutError(message)
            if is_timeout
            else aiohttp.ClientConnectorError(self._made.connection_key, refused)
        )
        return error


@cache
def _takes_a_writer(response_class: type) -> bool:
    return "stream_writer" in inspect.signature(response_class).parameters


class _Connection:
    """Stands for the connection and the protocol that a response is read from."""

    connected, upgraded, transport = True, False, None

    def __init__(self, aiohttp: Any, head: Any, reply: Reply, buffer_bytes: int, chunk_sizes: deque[int]) -> None:
        self.protocol, self.closed, self._chunk_sizes = self, False, chunk_sizes
        self._head, self._body = head, Body.of(reply)
        is_endless = reply.stream is not None and not field(reply.headers, "content-length")
        self._is_chunked = is_endless or is_chunked(reply.headers)
        self._callbacks: list[Callable[[], None]] = []
        self._fetching: asyncio.Task[None] | None = None
        self._content = _reader_class(aiohttp)(self, buffer_bytes, loop=asyncio.get_running_loop())
        if reply.stream is None:
            self._feed(reply.content)
            self._feed(b"")

    async def read(self) -> tuple[Any, Any]:
        return self._head, self._content

    def fetch(self) -> None:
        """Have the next piece fed to the reader. It is a task, so that a read can be cancelled and tried again."""
        if self._fetching is None or self._fetching.done():
            self._fetching = asyncio.Task(self._fetch())  # `create_task` would count it as work of the agent's.

    async def _fetch(self) -> None:
        try:
            self._feed(await self._body.next_async())
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            self._content.set_exception(error)

    def _feed(self, piece: bytes) -> None:
        if not piece:
            if not self._content.is_eof():
                self._content.feed_eof()
        elif self._is_chunked:
            start = 0
            while start < len(piece):
                size = self._chunk_sizes.popleft() if self._chunk_sizes else len(piece)
                self._content.begin_http_chunk_receiving()
                self._content.feed_data(piece[start : (start := start + size)])
                self._content.end_http_chunk_receiving()
        else:
            self._content.feed_data(piece)

    def add_callback(self, callback: Callable[[], None]) -> None:
        self._callbacks.append(callback)

    def close(self) -> None:
        self.closed = True
        while self._callbacks:
            self._callbacks.pop()()
        if self._fetching is not None and not (self._fetching.done() or self._content.is_eof()):
            self._fetching.cancel()  # So it is logged that the agent was waiting, and a replay lets it wait.
            self._fetching.add_done_callback(lambda task: self._body.close())
        else:
            self._body.close()

    release = close

    def pause_reading(self) -> None:
        """Nothing is read until it is asked for."""

    def resume_reading(self, resume_parser: bool = True) -> None:
        """Nor does anything need to be resumed."""

    _reading_paused = False


@cache
def _reader_class(aiohttp: Any) -> Any:
    class StreamReader(aiohttp.StreamReader):  # type: ignore[misc]
        async def _wait(self, name: str) -> None:
            self._protocol.fetch()
            await super()._wait(name)

        def read_nowait(self, n: int = -1) -> Any:
            if not self.is_eof():
                self._protocol.fetch()
            return super().read_nowait(n)

    return StreamReader
