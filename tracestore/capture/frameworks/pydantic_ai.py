"""Pydantic AI's function tools. Its MCP tools reach the `mcp` adapter."""

from importlib import import_module
from typing import Any

from tracestore.capture.seams import Args, Replacement, ToolExecution, seam
from tracestore.errors import ToolError


def adapt(toolsets: Any) -> None:
    errors = import_module("pydantic_ai.exceptions")
    failure = getattr(errors, "ToolFailed", errors.ModelRetry)

    @seam(toolsets.FunctionToolset, "call_tool")
    def _(original: Any, toolset: Any, name: str, tool_args: Args, ctx: Any, tool: Any) -> Replacement:
        function = getattr(getattr(tool.call_func, "__self__", None), "function", None)
        execution = ToolExecution(name, function, ctx.tool_call_id)

        async def call() -> Any:
            try:
                return await execution.call_async(tool_args, lambda args: original(toolset, name, args, ctx, tool))
            except ToolError as error:
                raise failure(str(error)) from error

        return call
