"""An MCP server whose tools are a scenario's, over streamable HTTP."""

import contextlib
import os
import socket
from collections.abc import Callable, Iterator

from tracestore.capture.mcp_messages import Message, is_modern
from tracestore.capture.mcp_results import as_result
from tracestore.dialects import sse
from tracestore.dialects.neutral import dig
from tracestore.engine.running.proxies.mcp.link import INVALID_PARAMS, METHOD_NOT_FOUND, Link, failure, is_request
from tracestore.engine.running.proxies.mcp.mediator import Mediator
from tracestore.engine.running.sources.awaitables import call_tool
from tracestore.engine.running.sources.env import Tools
from tracestore.engine.scenarios.faults import error_reply
from tracestore.engine.scenarios.scenario import Scenario
from tracestore.engine.support.http_server import BEHIND_A_SECRET_PATH, Exchange, serving
from tracestore.errors import ToolError
from tracestore.recording.model_calls import body_value
from tracestore.recording.scope import Scope
from tracestore.recording.sources import Reply
from tracestore.version import __version__

_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
_MODERN_VERSION = "2026-07-28"
_NOT_CACHED = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}

Current = Callable[[], tuple[Scope, Tools]]
"""Gives the run that calls belong to now, and the functions of its tools."""


@contextlib.contextmanager
def serving_tools(scenario: Scenario, current: Current, at: int | socket.socket = 0) -> Iterator[str]:
    """Serve a scenario's tools, and give the URL. The server keeps no state of its own."""
    path = f"/{os.urandom(12).hex()}/mcp"  # Other users of this machine can reach the port.

    def answer(exchange: Exchange) -> None:
        if exchange.path.partition("?")[0].rstrip("/") != path:
            exchange.send(error_reply(404, "this is not the MCP server's URL"))
        elif exchange.method == "POST" and is_request(request := body_value(exchange.body)):
            response = {"jsonrpc": "2.0", "id": request["id"], **_respond(scenario, current, request, exchange)}
            exchange.send(Reply(200, [("content-type", "application/json")], sse.write_json(response)))
        else:
            exchange.send(Reply({"POST": 202, "DELETE": 200}.get(exchange.method, 405)))

    with serving(answer, at, BEHIND_A_SECRET_PATH) as url:
        yield url + path


def _respond(scenario: Scenario, current: Current, request: Message, exchange: Exchange) -> Message:
    tools = {
        tool["name"]: {"name": tool["name"], "description": tool["description"], "inputSchema": tool["parameters"]}
        for tool in scenario.offered()
    }
    match request["method"]:
        case "initialize":
            version = asked if (asked := dig(request, "params", "protocolVersion")) in _VERSIONS else _VERSIONS[0]
            about = {"name": "tracestore", "version": __version__}
            return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}}
        case "server/discover":
            return {"result": {"supportedVersions": [_MODERN_VERSION], "capabilities": {"tools": {}}, **_NOT_CACHED}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": list(tools.values()), **(_NOT_CACHED if is_modern(request) else {})}}
        case "tools/call" if (name := dig(request, "params", "name")) not in list(tools):
            return failure(request, f"there is no tool {name!r}", INVALID_PARAMS)
        case "tools/call":
            scope, functions = current()
            return Mediator(scope, "scenario", tools=tools).answer(request, _Functions(functions, exchange)) or {}
    return failure(request, "this server has only tools", METHOD_NOT_FOUND)


class _Functions(Link):
    """Runs a tool that no mock or fault has answered for."""

    def __init__(self, functions: Tools, exchange: Exchange) -> None:
        self._functions, self._exchange = functions, exchange

    def has_left(self) -> bool:
        return self._exchange.has_client_left()

    def forward(self, request: Message) -> Message:
        name, args = request["params"]["name"], request["params"].get("arguments") or {}
        try:
            if name not in self._functions:
                raise ToolError(f"{name} is the agent's own tool, and is not served here")
            return {"result": as_result(call_tool(self._functions[name], args))}
        except ToolError as error:
            return {"result": as_result(error)}
