"""The OpenAI Agents SDK's function tools. Its MCP tools reach the `mcp` adapter."""

import copy
import json
from importlib import import_module
from typing import Any

from tracestore.capture.frameworks.openai_agents_builtin import adapt_builtin
from tracestore.capture.seams import Args, Replacement, ToolExecution, seam
from tracestore.errors import ToolError


def adapt(agents: Any) -> None:
    if not hasattr(agents, "FunctionTool"):
        return  # Many projects have an `agents` of their own.
    tools, running = import_module("agents.tool"), import_module("agents.run_internal.tool_execution")
    handling = tools._FailureHandlingFunctionToolInvoker

    @seam(handling, "__call__")
    def _(original: Any, invoker: Any, ctx: Any, input: str) -> Replacement:
        # Inside the handler, which would hide an exception behind a fixed sentence.
        if getattr(invoker._function_tool, "_mcp_server_ref", None) is not None:
            return None
        stand_in = copy.copy(invoker)
        name, function = invoker._function_tool.name, invoker._get_wrapped_callable()
        stand_in._invoke_tool_impl = _captured(name, function, ctx, invoker._invoke_tool_impl)
        return lambda: original(stand_in, ctx, input)

    @seam(running, "_invoke_function_tool_with_metadata")
    def _(original: Any, *, function_tool: Any, context: Any, arguments: str) -> Replacement:
        # A FunctionTool that was put together by hand has no such handler.
        if isinstance(invoke := function_tool.on_invoke_tool, handling):
            return None
        stand_in = copy.copy(function_tool)
        stand_in.on_invoke_tool = _captured(function_tool.name, invoke, context, invoke)
        stand_in.on_invoke_tool.__wrapped__ = invoke  # Its annotations say which context it wants.
        return lambda: original(function_tool=stand_in, context=context, arguments=arguments)

    adapt_builtin(import_module("agents.run_internal.tool_actions"))


def _captured(name: str, function: object, context: Any, invoke: Any) -> Any:
    execution = ToolExecution(name, function, getattr(context, "tool_call_id", None))

    async def call(ctx: Any, text: str) -> Any:
        made = _parsed(text)
        try:
            return await execution.call_async(
                made, lambda args: invoke(ctx, text if args is made else json.dumps(args))
            )
        except ToolError as error:
            return f"Error: {error}"

    return call


def _parsed(text: str) -> Args:
    try:
        args = json.loads(text or "{}")
    except (ValueError, RecursionError):
        args = text
    return args if isinstance(args, dict) else {"input": args}
