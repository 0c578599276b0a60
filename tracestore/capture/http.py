"""httpx2 and httpx, at the transport: every SDK's model calls, and other requests that the user asks for."""

import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from fnmatch import fnmatch
from functools import lru_cache, partial
from typing import Any

from tracestore import dialects
from tracestore.capture import connections, http_values, mocks, outer_calls, sockets, traffic
from tracestore.capture.connections import Address
from tracestore.capture.seams import Args, Clearance, Replacement, ToolExecution, capturing, is_passing, seam
from tracestore.dialects import Endpoint, sse
from tracestore.errors import ToolError, ToolTimeout
from tracestore.recording import strays
from tracestore.recording.model_calls import ModelCrossing, ModelRequest, body_bytes, body_value, kept_headers
from tracestore.recording.scope import Scope, current
from tracestore.recording.sources import Reply

PROXY_PATH = "/tracestore-proxy-"
SEEN_HEADER = "x-tracestore-seen"
"""Tells our own proxy that a request has been logged already, and in which run."""

_SECRET_NAME = re.compile(r"(?!idempotency).*(?:auth|key|token|secret|password|signature)|sig", re.IGNORECASE)
_COOKIE_VALUE = re.compile(r'(?:^|; *)(?!(?:path|domain|expires)=)[^=;]+="?([^;"]{16,})', re.IGNORECASE)
_OF_THE_WIRE = ("content-encoding", "content-length", "transfer-encoding")


def adapt(httpx: Any) -> None:
    http_values.register(httpx)

    @seam(httpx.HTTPTransport, "handle_request", _is_watched)
    def _(original: Any, transport: Any, request: Any) -> Replacement:
        sender = _Sender(httpx, partial(original, transport))
        captured = _captured_request(httpx, request, sender)
        return captured.run if captured else partial(sender.pass_on, request)

    adapt_async(httpx, httpx.AsyncHTTPTransport)


def adapt_async(httpx: Any, transport_class: type) -> None:
    @seam(transport_class, "handle_async_request", _is_watched)
    def _(original: Any, transport: Any, request: Any) -> Replacement:
        sender = _Sender(httpx, partial(original, transport))
        captured = _captured_request(httpx, request, sender)
        return captured.run_async if captured else partial(sender.pass_on_async, request)


def _is_watched() -> bool:
    return not is_passing() and bool(capturing() or (current() is None and strays.candidates()))


def _dialect_of(request: Any) -> Endpoint | None:
    return dialects.at_endpoint(_raw_path(request), request.method)


def _raw_path(request: Any) -> str:
    return str(request.url.raw_path.partition(b"?")[0].decode())


def _address_of(request: Any) -> Address:
    url = request.url
    return Address.of_url(url.scheme, url.host, url.port)


def _captured_request(httpx: Any, request: Any, sender: "_Sender") -> "_CapturedRequest | None":
    if (scope := capturing()) is not None:
        if connections.tools_runs and mocks.is_mock(scope.run, _address_of(request)):
            return None
        captured = _CapturedRequest(httpx, request, sender, scope)
        return captured if captured.may_be_captured() else None
    if _dialect_of(request) is not None:
        strays.log_gaps([run for run in strays.candidates() if run.capture], "a model call", "model_calls")
    return None


class _Sender:
    """The way out for a request. Only here is one seen that goes over a connection from the pool."""

    def __init__(self, httpx: Any, send: Callable[[Any], Any]) -> None:
        self._httpx, self._send = httpx, send

    def send(self, request: Any) -> Any:
        """Send a request that has crossed the boundary."""
        with Clearance(self._noted(request)):
            return self._send(request)

    async def send_async(self, request: Any) -> Any:
        with Clearance(self._noted(request)):
            return await self._send(request)

    def pass_on(self, request: Any) -> Any:
        """Send a request that nothing captures, or refuse it."""
        with self._admitted(request):
            return self._send(request)

    async def pass_on_async(self, request: Any) -> Any:
        with self._admitted(request):
            return await self._send(request)

    def _noted(self, request: Any) -> Scope | None:
        here = current()
        if request.url.path.startswith(PROXY_PATH):
            request.headers[SEEN_HEADER] = seen_by = here.run.id if here else "none"
            if here is not None:
                here.run.claim(f"{SEEN_HEADER} {seen_by}")
        if here is not None and here.run.surroundings is not None:
            here.run.claim(f"cleared {request.url.host}")  # gevent looks names up in a thread that has no scope.
        return here

    def _admitted(self, request: Any) -> AbstractContextManager[None]:
        if (here := connections.watching()) is None:
            return nullcontext()
        address = _address_of(request)
        if sockets.is_own(here.run, address):
            # Our proxy judges the request by where it goes next, but cannot see which call it was made in.
            is_covered = outer_calls.may_connect(here) or (not here.run.is_replay and outer_calls.is_served(here))
            if is_covered:
                self._noted(request)
            return nullcontext()
        seen = traffic.RequestHead(request.method, request.url.path, "upgrade" in request.headers)
        if not connections.admit(here, address, seen):
            raise self._httpx.ConnectError(connections.refusal(address), request=request)
        self._noted(request)
        return Clearance(here)


@lru_cache(256)
def _may_be_secret(header: bytes) -> bool:
    return header.isascii() and bool(header.lower().endswith(b"cookie") or _SECRET_NAME.match(header.decode()))


class _CapturedRequest:
    """One captured request and its response: a model call, or else a call of the tool `http`."""

    def __init__(self, httpx: Any, request: Any, sender: _Sender, scope: Scope) -> None:
        self._httpx, self._request, self._sender, self._scope = httpx, request, sender, scope
        self._dialect = _dialect_of(request)
        self._model: ModelRequest | None = None
        self._extensions: dict[str, Any] = {}
        self._live: tuple[object, Reply] | None = None

    def may_be_captured(self) -> bool:
        url, raw = self._request.url, self._request.headers.raw
        headers = [(name.decode().lower(), value.decode("latin-1")) for name, value in raw if _may_be_secret(name)]
        self._learn_secrets([*headers, *(url.params.multi_items() if url.query else ())])
        return self._dialect is not None or self._is_asked_for()

    def run(self) -> Any:
        self._request.read()
        try:
            if crossing := self._model_crossing(self._ask):
                return self._response(crossing.call())
            if not self._is_asked_for():
                return self._sender.pass_on(self._request)
            result = ToolExecution("http").call(
                made := self._as_args(), lambda args: self._as_result(self._ask(args, made))
            )
        except ToolError as fault:
            raise self._transport_error(fault) from None
        return self._response(self._from_result(result))

    async def run_async(self) -> Any:
        async def body(args: Args) -> Any:
            return self._as_result(await self._ask_async(args, made))

        await self._request.aread()
        try:
            if crossing := self._model_crossing(self._ask_async):
                return self._response(await crossing.call_async())
            if not self._is_asked_for():
                return await self._sender.pass_on_async(self._request)
            result = await ToolExecution("http").call_async(made := self._as_args(), body)
        except ToolError as fault:
            raise self._transport_error(fault) from None
        return self._response(self._from_result(result))

    def _model_crossing(self, ask: Callable[[Args | None], Any]) -> ModelCrossing | None:
        content, path = self._request.content, _raw_path(self._request)
        if self._dialect is None or not (request := ModelRequest.read(self._scope, self._dialect, content, path)):
            return None
        self._model, attempt = request, dialects.attempt(self._request.headers.get)
        return ModelCrossing(self._scope, request, ask, self._bare_url(), attempt)

    def _is_asked_for(self) -> bool:
        url, run = self._request.url, self._scope.run
        netloc = url.netloc.decode()
        names = (url.host, netloc, url.host + url.path, netloc + url.path, self._bare_url())
        # An endless stream could never be logged as one result.
        if run.capture is None or self._request.headers.get("accept") == sse.MEDIA_TYPE:
            return False
        return any(fnmatch(name, pattern) for pattern in run.capture.http for name in names)

    def _bare_url(self) -> str:
        url = self._request.url
        return f"{url.scheme}://{url.netloc.decode()}{url.path}"

    def _learn_secrets(self, fields: list[tuple[str, str]]) -> None:
        """Teach the redactor the secrets in these fields. No header is logged, but servers quote a wrong key."""
        if (redactor := self._scope.run.journal.redactor) is None:
            return
        for name, value in fields:
            if name.endswith("cookie"):
                for secret in _COOKIE_VALUE.findall(value):
                    redactor.learn(secret)
            elif _SECRET_NAME.match(name):
                redactor.learn(value.rpartition(" ")[2])

    # Going live.

    def _outgoing(self, changed: Args | None, made: Args | None) -> Any:
        request = self._request
        if changed is None or changed is made:
            return request
        method, url = request.method, request.url
        if self._model:
            path, body = self._model.outgoing(changed)
            url = url.copy_with(path=path)
        else:
            method, body = changed["method"], changed.get("body", b"")
            url = self._httpx.URL(changed["url"], params=changed.get("query"))
        headers = [(name, value) for name, value in request.headers.raw if name.lower().decode() not in _OF_THE_WIRE]
        return self._httpx.Request(
            method, url, headers=headers, content=body_bytes(body), extensions=request.extensions
        )

    def _ask(self, changed: Args | None, made: Args | None = None) -> Reply:
        response = self._sender.send(self._outgoing(changed, made))
        reply = self._head(response)
        if self._is_stream(response):
            reply.stream = _Pieces(response)
            return reply
        try:
            reply.content = response.read()
        finally:
            response.close()
        return reply

    async def _ask_async(self, changed: Args | None, made: Args | None = None) -> Reply:
        response = await self._sender.send_async(self._outgoing(changed, made))
        reply = self._head(response)
        if self._is_stream(response):
            reply.stream = _AsyncPieces(response)
            return reply
        try:
            reply.content = await response.aread()
        finally:
            await response.aclose()
        return reply

    def _head(self, response: Any) -> Reply:
        self._extensions = response.extensions
        headers = [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in response.headers.raw]
        self._learn_secrets([field for field in headers if field[0] == "set-cookie"])
        if "content-encoding" in response.headers:  # The body is handed on decoded.
            headers = [field for field in headers if field[0] not in _OF_THE_WIRE]
        return Reply(response.status_code, headers)

    def _is_stream(self, response: Any) -> bool:
        kind = response.headers.get("content-type", "")
        return self._model is not None and self._model.is_stream(response.status_code, kind)

    # Other requests, as calls of the tool `http`.

    def _as_args(self) -> Args:
        request, params = self._request, self._request.url.params
        content = request.content
        if boundary := request.headers.get("content-type", "").partition("boundary=")[2]:  # It is random.
            content = content.replace(boundary.encode(), b"boundary")
        query = {name: values if len(values := params.get_list(name)) > 1 else values[0] for name in params}
        optional = {"query": query, "body": content and body_value(content)}
        return {"method": request.method, "url": self._bare_url(), **{k: v for k, v in optional.items() if v}}

    def _as_result(self, reply: Reply) -> Any:
        result = {"status": reply.status, "headers": kept_headers(reply), "body": body_value(reply.content)}
        self._live = (result, reply)
        return result

    def _from_result(self, result: Any) -> Reply:
        if self._live and self._live[0] is result:
            return self._live[1]
        if not (isinstance(result, dict) and type(result.get("status")) is int):
            result = {"status": 200, "body": result}
        body = result.get("body", b"")
        content = body.encode() if isinstance(body, str) else body_bytes(body)
        return Reply(result["status"], list(result.get("headers", {}).items()), content)

    # Back to the agent.

    def _transport_error(self, fault: ToolError) -> Any:
        return (self._httpx.ReadTimeout if isinstance(fault, ToolTimeout) else self._httpx.ConnectError)(str(fault))

    def _response(self, reply: Reply) -> Any:
        httpx = self._httpx
        stream = httpx.ByteStream(reply.content) if reply.stream is None else _byte_stream(httpx, reply.stream)
        headers = [(name.encode("latin-1"), value.encode("latin-1", "replace")) for name, value in reply.headers]
        return httpx.Response(reply.status, headers=headers, stream=stream, extensions=self._extensions)


class _Pieces:
    """A response's body as the stream of a `Reply`, which closes the response when it is closed."""

    def __init__(self, response: Any) -> None:
        self._response, self.close = response, response.close

    def __iter__(self) -> Iterator[bytes]:
        pieces: Iterator[bytes] = self._response.iter_bytes()
        return pieces


class _AsyncPieces:
    def __init__(self, response: Any) -> None:
        self._response, self.aclose = response, response.aclose

    def __aiter__(self) -> AsyncIterator[bytes]:
        pieces: AsyncIterator[bytes] = self._response.aiter_bytes()
        return pieces


_stream_classes: dict[tuple[Any, type], type] = {}


def _byte_stream(httpx: Any, stream: Any) -> Any:
    """`stream`, given the base classes that httpx insists on."""
    if (key := (httpx, type(stream))) not in _stream_classes:
        _stream_classes[key] = type("ByteStream", (type(stream), httpx.SyncByteStream, httpx.AsyncByteStream), {})
    stream.__class__ = _stream_classes[key]
    return stream
