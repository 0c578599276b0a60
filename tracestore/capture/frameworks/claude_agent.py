"""The in-process MCP tools of claude-agent-sdk. Its loop is another program, which only the proxy can see."""

import dataclasses
from typing import Any

from tracestore.capture.executions import ToolExecution
from tracestore.capture.mcp_results import as_result, checked
from tracestore.capture.seams import Args, Replacement, seam
from tracestore.errors import ToolError


def adapt(sdk: Any) -> None:
    @seam(sdk, "create_sdk_mcp_server")
    def _(original: Any, name: str, version: str = "1.0.0", tools: list[Any] | None = None, **more: Any) -> Replacement:
        captured = [dataclasses.replace(tool, handler=_captured(tool.name, tool.handler)) for tool in tools or ()]
        return lambda: original(name, version, captured, **more)


def _captured(name: str, handler: Any) -> Any:
    async def body(args: Args) -> Any:
        return checked(await handler(args), "is_error")

    async def call(args: Args) -> Any:
        try:
            return as_result(await ToolExecution(name, handler).call_async(args, body), "is_error")
        except ToolError as error:
            return as_result(error, "is_error")

    return call
