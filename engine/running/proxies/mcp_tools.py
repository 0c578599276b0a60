"""An MCP server whose tools are a scenario's, over streamable HTTP."""

import contextlib
import os
import socket
from collections.abc import Callable, Iterator
from functools import partial

from tracestore.capture.mcp_results import as_result
from tracestore.dialects import sse
from tracestore.dialects.neutral import dig
from tracestore.engine.running.proxies.mcp import METHOD_NOT_FOUND, Mediator, Message, failure, is_request
from tracestore.engine.running.sources.awaitables import call_tool
from tracestore.engine.running.sources.env import Tools
from tracestore.engine.scenarios.faults import error_reply
from tracestore.engine.scenarios.scenario import Scenario
from tracestore.engine.support.http_server import Exchange, serving
from tracestore.errors import ToolError
from tracestore.recording.model_calls import body_value
from tracestore.recording.scope import Scope
from tracestore.recording.sources import Reply
from tracestore.version import __version__

_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
_INVALID_PARAMS = -32602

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
            response = {"jsonrpc": "2.0", "id": request["id"], **_respond(scenario, current, request)}
            exchange.send(Reply(200, [("content-type", "application/json")], sse.write_json(response)))
        else:
            exchange.send(Reply({"POST": 202, "DELETE": 200}.get(exchange.method, 405)))

    with serving(answer, at) as url:
        yield url + path


def _respond(scenario: Scenario, current: Current, request: Message) -> Message:
    tools = scenario.offered()
    match request["method"]:
        case "initialize":
            version = asked if (asked := dig(request, "params", "protocolVersion")) in _VERSIONS else _VERSIONS[0]
            about = {"name": "tracestore", "version": __version__}
            return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            listed = [
                {"name": t["name"], "description": t["description"], "inputSchema": t["parameters"]} for t in tools
            ]
            return {"result": {"tools": listed}}
        case "tools/call" if (name := dig(request, "params", "name")) not in [tool["name"] for tool in tools]:
            return failure(request, f"there is no tool {name!r}", _INVALID_PARAMS)
        case "tools/call":
            scope, functions = current()
            return Mediator(scope, "scenario").answer(request, partial(_run, functions))
    return failure(request, "this server has only tools", METHOD_NOT_FOUND)


def _run(functions: Tools, request: Message) -> Message:
    """Run a tool that no mock or fault has answered for."""
    name, args = request["params"]["name"], request["params"].get("arguments") or {}
    try:
        if name not in functions:
            raise ToolError(f"{name} is the agent's own tool, and is not served here")
        return {"result": as_result(call_tool(functions[name], args))}
    except ToolError as error:
        return {"result": as_result(error)}
