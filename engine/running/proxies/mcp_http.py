"""The MCP wrapper over streamable HTTP: a reverse proxy that looks into requests and their responses."""

import contextlib
from collections.abc import Callable
from functools import partial

import httpx2

from tracestore.capture.seams import uncaptured
from tracestore.dialects import sse
from tracestore.dialects.neutral import dig
from tracestore.engine.running.proxies.mcp import Mediator, Message, failure, is_request
from tracestore.engine.running.proxies.upstream import headers_to_pass_on, new_client
from tracestore.engine.scenarios.faults import error_reply
from tracestore.engine.support.http_server import Exchange, serving
from tracestore.engine.support.listener import idle
from tracestore.recording.model_calls import body_value
from tracestore.recording.sources import Reply


def serve_http(mediator: Mediator, upstream: str | None, port: int, listening: Callable[[str], None]) -> None:
    """Relay MCP messages until interrupted. Without `upstream`, every answer comes from the log."""
    with (
        new_client() as client,
        serving(lambda exchange: _Relay(mediator, client, upstream, exchange).run(), port) as url,
    ):
        listening(f"{url}/mcp")
        idle()


class _Relay:
    """One HTTP request of the client, on its way to the server and back."""

    def __init__(self, mediator: Mediator, client: httpx2.Client, upstream: str | None, exchange: Exchange) -> None:
        self._mediator, self._client, self._upstream, self._exchange = mediator, client, upstream, exchange
        self._status = 200
        self._headers: list[tuple[str, str]] = []

    def run(self) -> None:
        exchange = self._exchange
        self._mediator.notice(request := body_value(exchange.body))
        if exchange.path.partition("?")[0].rstrip("/") != "/mcp":
            exchange.send(error_reply(404, "the MCP endpoint is /mcp"))
        elif exchange.method == "POST" and is_request(request):
            self._respond(self._mediator.answer(request, self._forward if self._upstream else None))
        elif self._upstream is None:
            exchange.send(Reply({"POST": 202, "DELETE": 200}.get(exchange.method, 405)))
        else:
            self._pass_on()

    def _send(self, body: bytes) -> "contextlib.closing[httpx2.Response]":
        headers = headers_to_pass_on(self._exchange)
        request = httpx2.Request(self._exchange.method, str(self._upstream), headers=headers, content=body)
        return contextlib.closing(uncaptured(partial(self._client.send, request, stream=True)))

    def _pass_on(self) -> None:
        try:
            with self._send(self._exchange.body) as response:
                self._exchange.start(response.status_code, response.headers.multi_items())
                for piece in response.iter_raw():
                    self._exchange.add(piece)
            self._exchange.end()
        except httpx2.HTTPError:
            self._exchange.hang_up()

    def _forward(self, request: Message) -> Message:
        try:
            with self._send(sse.write_json(request)) as response:
                self._status = response.status_code
                self._headers = [
                    field for field in response.headers.multi_items() if not field[0].startswith("content-")
                ]
                if sse.MEDIA_TYPE not in response.headers.get("content-type", ""):
                    body = body_value(response.read())
                    is_response = dig(body, "jsonrpc") is not None
                    return body if is_response else failure(request, f"the MCP server answered HTTP {self._status}")
                splitter = sse.Splitter()
                for event in (event for piece in response.iter_bytes() for event in splitter.add(piece)):
                    message: Message = dig(event, "data") or {}
                    if "method" not in message and message.get("id") == request["id"]:
                        return message
                    self._add_event(event)  # Progress, or a request of the server's own.
        except httpx2.HTTPError as error:
            return failure(request, f"the MCP server cannot be reached: {type(error).__name__}")
        return failure(request, "the MCP server ended its stream without a response")

    def _add_event(self, event: object) -> None:
        if not self._exchange.has_started:
            self._exchange.start(self._status, [*self._headers, ("content-type", sse.MEDIA_TYPE)])
        self._exchange.add(sse.to_bytes(event))

    def _respond(self, response: Message) -> None:
        if self._exchange.has_started:
            self._add_event({"event": "message", "data": response})
            self._exchange.end()
        else:
            headers = [*self._headers, ("content-type", "application/json")]
            self._exchange.send(Reply(self._status, headers, sse.write_json(response)))
