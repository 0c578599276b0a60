"""lm15, the socket client that comes with DSPy."""

import dataclasses
from collections.abc import Callable
from functools import partial
from http.client import responses
from typing import Any
from urllib.parse import urlsplit

from tracestore.capture.http.exchange import Exchange, is_watched
from tracestore.capture.http.messages import Body, Fields, Request, without
from tracestore.capture.seams import Replacement, seam
from tracestore.recording.sources import Reply


def adapt(lm15: Any) -> None:
    @seam(lm15.StdlibTransport, "stream", is_watched)
    def _(original: Any, transport: Any, request: Any) -> Replacement:
        return _Exchange(lm15, request, partial(original, transport)).run

    @seam(lm15.StdlibAsyncTransport, "_do_stream", is_watched)
    def _(original: Any, transport: Any, request: Any) -> Replacement:
        return _AsyncExchange(lm15, request, partial(original, transport)).run_async


class _Exchange(Exchange):
    decodes = True

    def __init__(self, lm15: Any, made: Any, send: Callable[[Any], Any]) -> None:
        self._lm15, self._made, self._send = lm15, made, send
        super().__init__(Request(made.method, urlsplit(made.url), list(made.headers)))

    def read_body(self) -> Any:
        return self._made.body or b""

    def send(self, request: Request) -> Any:
        if request is self.request:
            return self._send(self._made)
        changes = {"method": request.method, "url": request.url.geturl()}
        headers, body = (
            without(request.headers, "content-length"),
            self._made.body if request.body is None else request.body,
        )
        return self._send(dataclasses.replace(self._made, headers=headers, body=body, **changes))

    def receive(self, response: Any) -> tuple[int, Fields, Body]:
        return response.status, response.headers, Body(response)

    def respond(self, reply: Reply) -> Any:
        body = Body.of(reply)
        return self._lm15.TransportResponse(**self._head(reply), chunks=body, release=lambda is_read: body.close())

    def _head(self, reply: Reply) -> dict[str, Any]:
        reason = responses.get(reply.status, "")
        return {"status": reply.status, "reason": reason, "headers": reply.headers, "http_version": "HTTP/1.1"}

    def error(self, message: str, *, is_timeout: bool) -> BaseException:
        error: BaseException = (self._lm15.ReadTimeout if is_timeout else self._lm15.ConnectError)(message)
        return error


class _AsyncExchange(_Exchange):
    async def read_body(self) -> Any:
        return super().read_body()

    async def respond(self, reply: Reply) -> Any:
        body = Body.of(reply)
        return self._lm15.AsyncTransportResponse(
            **self._head(reply), chunks=body, release=lambda is_read: body.aclose()
        )
