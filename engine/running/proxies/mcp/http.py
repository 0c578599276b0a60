"""The MCP wrapper over streamable HTTP: a reverse proxy that looks into requests and their responses."""

import contextlib
import queue
import re
import threading
import time
from asyncio import CancelledError
from collections.abc import Callable, Iterator
from typing import Any

import httpx2

from tracestore.capture.mcp_messages import Message
from tracestore.dialects import sse
from tracestore.dialects.neutral import dig
from tracestore.engine.running.proxies.mcp import headers
from tracestore.engine.running.proxies.mcp.http_client import HttpServer
from tracestore.engine.running.proxies.mcp.link import POLL_S, Link, failure, is_response
from tracestore.engine.running.proxies.mcp.mediator import Mediator, needs_answer, unreadable
from tracestore.engine.running.proxies.upstream import headers_to_pass_on
from tracestore.engine.scenarios.faults import error_reply
from tracestore.engine.support.http_server import ClientLeft, Exchange, serving
from tracestore.engine.support.listener import idle
from tracestore.recording.model_calls import body_value
from tracestore.recording.sources import Reply

_SESSION = "mcp-session-id"
_EVENT_ID = re.compile(r"(?:^|[\r\n])id: ?([^\r\n]+)")
_RESUMPTION_S_MAX = 3600
_SUCCESS_MAX = 299


def serve_http(mediator: Mediator, upstream: str | None, port: int, listening: Callable[[str], None]) -> None:
    """Relay MCP messages until interrupted. Without `upstream`, every answer comes from the log."""
    with relaying(mediator, upstream, port) as url:
        listening(url)
        idle()


@contextlib.contextmanager
def relaying(mediator: Mediator, upstream: str | None, port: int = 0) -> Iterator[str]:
    """Relay in the background, and give the URL."""
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(contextlib.closing(HttpServer(upstream))) if upstream else None
        stack.callback(mediator.close)
        yield stack.enter_context(serving(_Endpoint(mediator, server).answer, port)) + "/mcp"


class _Endpoint:
    def __init__(self, mediator: Mediator, server: HttpServer | None) -> None:
        self.mediator, self.server = mediator, server
        self.streams: dict[tuple[str | None, str], _HttpLink] = {}
        """The requests that are not answered yet, by the session and the id of each event that they have sent."""

    def answer(self, exchange: Exchange) -> None:
        session, message = exchange.headers.get(_SESSION), body_value(exchange.body)
        if exchange.path.partition("?")[0].rstrip("/") != "/mcp":
            exchange.send(error_reply(404, "the MCP endpoint is /mcp"))
        elif exchange.body and (refusal := unreadable(message)):
            exchange.send(Reply(400, [("content-type", "application/json")], sse.write_json(refusal)))
        elif needs_answer(message):
            _HttpLink(self, exchange).start(message)
        elif link := self.streams.get((session, exchange.headers.get("last-event-id", ""))):
            link.resume(exchange)
        elif self.mediator.notice(message, session) and self.server:
            if exchange.method == "DELETE" and session:
                self.mediator.end_session(session)
            self._pass_on(self.server, exchange, exchange.body and sse.write_json(message))
        else:
            exchange.send(Reply({"POST": 202, "DELETE": 200}.get(exchange.method, 405)))

    def _pass_on(self, server: HttpServer, exchange: Exchange, body: bytes) -> None:
        sent, splitter = headers_to_pass_on(exchange), sse.Splitter()
        # A client that sends a notification need not wait for the server to take it.
        has_left = exchange.has_client_left if exchange.method == "GET" else lambda: False
        try:
            with server.fetch(exchange.method, sent, body, has_left) as (status, fields, pieces):
                exchange.start(status, fields)
                for piece in pieces:
                    for message in sse.data_of(splitter.add(piece)):
                        self.mediator.server_requests.overhear(message, exchange.headers.get(_SESSION))
                    exchange.add(piece)
            exchange.end()
        except httpx2.HTTPError:
            exchange.hang_up()


class _HttpLink(Link):
    """One request of the client. It has a thread of its own, since it may outlast the connection that brought it.

    Until 2026-07-28, either side may close a stream whose events have ids. The client then goes on with it in a GET.
    """

    def __init__(self, endpoint: _Endpoint, exchange: Exchange) -> None:
        self.session, self.is_live = exchange.headers.get(_SESSION), endpoint.server is not None
        self._endpoint, self._exchange = endpoint, exchange
        self._released = threading.Event()
        """Tells the thread of `_exchange` that it may go on to its connection's next request."""
        self._resumptions: queue.SimpleQueue[tuple[Exchange, threading.Event]] = queue.SimpleQueue()
        self._original: Any = None
        self._headers: list[tuple[str, str]] = []
        self._event_ids: list[tuple[str | None, str]] = []
        self._last_event: dict[str, Any] = {"event": "message"}
        self._not_mcp: Reply | None = None

    def start(self, message: Any) -> None:
        released = self._released
        threading.Thread(target=self._run, args=[message], daemon=True).start()
        released.wait()

    def resume(self, exchange: Exchange) -> None:
        self._resumptions.put((exchange, released := threading.Event()))
        while not released.wait(POLL_S):
            if not self._event_ids:  # It has ended meanwhile. The client's next try goes to the server.
                exchange.hang_up()
                return

    def _run(self, message: Any) -> None:
        self._original = message
        try:
            response = self._endpoint.mediator.answer(message, self)
            with contextlib.suppress(ClientLeft):
                if not self._released.is_set():
                    self._respond(response)
        finally:
            self._released.set()
            while self._event_ids:
                self._endpoint.streams.pop(self._event_ids.pop(), None)

    def has_left(self) -> bool:
        return self.is_withdrawn or self._is_cut()

    def _is_cut(self) -> bool:
        """Whether nobody reads the present stream any longer."""
        is_replaced = self._released.is_set() or not self._resumptions.empty()
        return self.is_cancelled or is_replaced or self._exchange.has_client_left()

    # To the server.

    def forward(self, request: Message) -> Message:
        method, sent, body = "POST", self._headers_for(request), sse.write_json(request)
        while True:
            try:
                response = self._exchanged(request, method, sent, body)
                if self.is_cancelled:  # A server may answer that with an error, which the client never sees.
                    raise CancelledError
                if response:
                    return response
                cause = "ended its stream without a response"
            except httpx2.HTTPError as error:
                cause = f"cannot be reached: {type(error).__name__}"
            except ClientLeft:
                if not self._event_ids:
                    raise CancelledError from None
            if not self._event_ids:
                return failure(request, f"the MCP server {cause}")
            self._await_resumption()
            method, sent, body = "GET", headers_to_pass_on(self._exchange), b""

    def _headers_for(self, request: Message) -> headers.Headers:
        sent = headers_to_pass_on(self._exchange)
        arguments = dig(request, "params", "arguments")
        if headers.METHOD not in self._exchange.headers or arguments is dig(self._original, "params", "arguments"):
            return sent
        return headers.for_arguments(sent, arguments, self._endpoint.mediator.listed(request, self).get("inputSchema"))

    def _fetch(self, method: str, sent: headers.Headers, body: bytes) -> Any:
        assert self._endpoint.server is not None
        return self._endpoint.server.fetch(method, sent, body, self._is_cut)

    def _exchanged(self, request: Message, method: str, sent: headers.Headers, body: bytes) -> Message | None:
        """The response that one HTTP request gives, if any. The events before it go on to the client."""
        with self._fetch(method, sent, body) as (status, fields, pieces):
            self._headers = [field for field in fields if not field[0].startswith("content-")]
            if not _is_stream(fields):
                if not is_response(response := body_value(content := b"".join(pieces))):
                    self._not_mcp = Reply(status, fields, content)  # Such as a demand to log in.
                    response = failure(request, f"the MCP server answered HTTP {status}")
                return {**response, "status": status} if status > _SUCCESS_MAX else dict(response)
            for event in _events(pieces):
                if is_response(message := dig(event, "data")):
                    self._last_event = event
                    return dict(message)
                self._endpoint.mediator.server_requests.overhear(message, self.session, self)
                self._add_event(event)
        return None

    def _await_resumption(self) -> None:
        with contextlib.suppress(ClientLeft):
            self._start_stream()
            self._exchange.end()
        self._released.set()
        deadline = time.monotonic() + _RESUMPTION_S_MAX
        while not self.is_cancelled and time.monotonic() < deadline:
            with contextlib.suppress(queue.Empty):
                self._exchange, self._released = self._resumptions.get(timeout=POLL_S)
                return
        raise CancelledError

    def ask_server(self, request: Message) -> Message:
        sent = headers.for_method(headers_to_pass_on(self._exchange), request["method"])
        with (
            contextlib.suppress(httpx2.HTTPError, ClientLeft),
            self._fetch("POST", sent, sse.write_json(request)) as (_, fields, pieces),
        ):
            events = _events(pieces) if _is_stream(fields) else [{"data": body_value(b"".join(pieces))}]
            for event in events:
                if is_response(message := dig(event, "data")):
                    return dict(message)
        return failure(request, "the MCP server did not answer")

    def tell_server(self, message: Any) -> None:
        with (
            contextlib.suppress(httpx2.HTTPError, ClientLeft),
            self._fetch("POST", headers_to_pass_on(self._exchange), sse.write_json(message)),
        ):
            pass

    # To the client.

    def tell_client(self, message: Message) -> None:
        with contextlib.suppress(ClientLeft):
            self._add_event({"event": "message", "data": message})

    def _start_stream(self) -> None:
        if not self._exchange.has_started:
            self._exchange.start(200, [*self._headers, ("content-type", sse.MEDIA_TYPE)])

    def _add_event(self, event: Any) -> None:
        data = sse.to_bytes(event)
        for event_id in _EVENT_ID.findall(data.decode(errors="replace")):
            self._event_ids.append(key := (self.session, event_id))
            self._endpoint.streams[key] = self
        self._start_stream()
        self._exchange.add(data)

    def _respond(self, response: Any) -> None:
        exchange = self._exchange
        if self._not_mcp and not exchange.has_started and "error" in (response or ()):
            exchange.send(self._not_mcp)
        elif response and not (exchange.has_started or (exchange.method == "GET" and self.status is None)):
            fields = [*self._headers, ("content-type", "application/json")]
            exchange.send(Reply(self.status or 200, fields, sse.write_json(response)))
        else:
            self._start_stream()
            exchange.add(sse.to_bytes(self._last_event | {"data": response}) if response else b"")
            exchange.end()


def _is_stream(fields: list[tuple[str, str]]) -> bool:
    return sse.MEDIA_TYPE in dict(fields).get("content-type", "")


def _events(pieces: Iterator[bytes]) -> Iterator[Any]:
    splitter = sse.Splitter()
    return (event for piece in pieces for event in splitter.add(piece))
