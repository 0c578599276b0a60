"""httpx2 and httpx, at the innermost transport. So each attempt of a transport that retries is a call."""

import contextlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any
from urllib.parse import urlsplit

from tracestore.capture import connections
from tracestore.capture.http.exchange import Exchange, is_watched
from tracestore.capture.http.messages import Body, Fields, Request, as_bytes, as_text
from tracestore.capture.seams import Replacement, seam
from tracestore.recording.model_calls import kept_headers
from tracestore.recording.sources import Reply
from tracestore.values.objects import USER_CODECS

_WRAPPERS_DEEP_MAX = 8


def adapt(httpx: Any) -> None:
    _register_codecs(httpx)
    _adapt_client(httpx, httpx.Client, httpx.HTTPTransport, "handle_request")
    _adapt_client(httpx, httpx.AsyncClient, httpx.AsyncHTTPTransport, "handle_async_request")


def _adapt_client(httpx: Any, client_class: type, own: type, method: str) -> None:
    @cache
    def hook(kind: type) -> None:
        @seam(kind, method, is_watched)
        def _(original: Any, transport: Any, request: Any) -> Replacement:
            if kind is not own and connections.tools_runs:  # In a project's tests, which an agent runs, it is a mock.
                return None
            send = partial(original, transport)
            if method == "handle_request":
                return _Exchange(httpx, request, send, is_own=kind is own).run
            return _AsyncExchange(httpx, request, send, is_own=kind is own).run_async

    def hook_innermost(transport: Any, depth: int = 0) -> None:
        # A transport to an ASGI or WSGI app runs more of the agent, whose own calls are the ones to capture.
        if isinstance(transport, (own, client_class)) or hasattr(transport, "app") or depth > _WRAPPERS_DEEP_MAX:
            return
        held = getattr(transport, "__dict__", {}).values()
        inner = [each for each in held if hasattr(type(each), method) or isinstance(each, client_class)]
        for each in inner:
            hook_innermost(each, depth + 1)
        if not inner and hasattr(type(transport), method):
            hook(transport.__class__)

    hook(own)

    @seam(client_class, "_transport_for_url", is_watched)
    def _(original: Any, client: Any, url: Any) -> None:
        hook_innermost(original(client, url))


class _Exchange(Exchange):
    def __init__(self, httpx: Any, made: Any, send: Callable[[Any], Any], *, is_own: bool) -> None:
        self._httpx, self._made, self._send = httpx, made, send
        self.revision, self.knows_address = 1 if is_own else 2, is_own
        super().__init__(Request(made.method, urlsplit(str(made.url)), as_text(made.headers.raw)))

    def read_body(self) -> Any:
        return self._made.read()

    def send(self, request: Request) -> Any:
        made = self._made
        if request is not self.request:
            body = {"stream": made.stream} if request.body is None else {"content": request.body}
            headers = as_bytes(request.headers)
            made = self._httpx.Request(
                request.method, request.url.geturl(), headers=headers, extensions=made.extensions, **body
            )
        return self._send(made)

    def receive(self, response: Any) -> tuple[int, Fields, Body]:
        self.decodes = response.is_stream_consumed  # A transport may have read its response, as a mock's has.
        body = Body([response.content]) if self.decodes else Body(response.stream)
        return response.status_code, as_text(response.headers.raw), body

    def respond(self, reply: Reply) -> Any:
        httpx, live = self._httpx, self.live
        if live is not None and self.decodes and reply.stream is None and reply.content == live.content:
            return live
        stream = httpx.ByteStream(reply.content) if reply.stream is None else _stream_class(httpx)(reply.stream)
        extensions = None if live is None else live.extensions
        return httpx.Response(reply.status, headers=as_bytes(reply.headers), stream=stream, extensions=extensions)

    def error(self, message: str, *, is_timeout: bool) -> BaseException:
        kind = self._httpx.ReadTimeout if is_timeout else self._httpx.ConnectError
        error: BaseException = kind(message, request=self._made)
        return error


class _AsyncExchange(_Exchange):
    def read_body(self) -> Any:
        return self._made.aread()

    async def respond(self, reply: Reply) -> Any:
        return super().respond(reply)


@cache
def _stream_class(httpx: Any) -> type:
    """`Body`, given the base classes that httpx insists on."""
    return type("ByteStream", (Body, httpx.SyncByteStream, httpx.AsyncByteStream), {})


def _register_codecs(httpx: Any) -> None:
    """Let requests and responses be logged, since tools return them and their exceptions hold them."""

    def from_request(request: Any) -> Any:
        return {"method": request.method, "url": str(request.url.copy_with(query=None, userinfo=b""))}

    def from_response(response: Any) -> Any:
        value = {"status_code": response.status_code}
        value["headers"] = kept_headers(Reply(headers=response.headers.multi_items()))
        with contextlib.suppress(RuntimeError):  # It may have none, or not have been read.
            value["request"] = response.request
        with contextlib.suppress(RuntimeError):
            value["content"] = response.content
        return value

    USER_CODECS.setdefault(httpx.Request, (from_request, lambda value: httpx.Request(**value)))
    USER_CODECS.setdefault(httpx.Response, (from_response, lambda value: httpx.Response(**value)))
