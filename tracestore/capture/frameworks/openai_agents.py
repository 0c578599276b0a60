"""The OpenAI Agents SDK's function tools, agents among them. Its MCP tools reach the `mcp` adapter."""

import copy
import json
from importlib import import_module
from typing import Any

from tracestore.capture.executions import ToolExecution
from tracestore.capture.frameworks.openai_agents_builtin import adapt_builtin
from tracestore.capture.frameworks.openai_agents_control import adapt_approvals, adapt_handoffs
from tracestore.capture.program_state import writes_to
from tracestore.capture.seams import Args, Replacement, capturing_since, seam
from tracestore.errors import ToolError
from tracestore.recording.pauses import PAUSED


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
        execution = _execution(invoker._function_tool, invoker._get_wrapped_callable(), ctx)
        stand_in._invoke_tool_impl = _captured(execution, invoker._invoke_tool_impl)
        return lambda: original(stand_in, ctx, input)

    def plan_invocation(original: Any, *, function_tool: Any, context: Any, arguments: str) -> Replacement:
        # A FunctionTool that was put together by hand has no such handler.
        if isinstance(invoke := function_tool.on_invoke_tool, handling):
            return None
        stand_in = copy.copy(function_tool)
        stand_in.on_invoke_tool = _captured(_execution(function_tool, invoke, context), invoke)
        stand_in.on_invoke_tool.__wrapped__ = invoke  # Its annotations say which context it wants.
        return lambda: original(function_tool=stand_in, context=context, arguments=arguments)

    seam(running, "_invoke_function_tool_with_metadata")(plan_invocation)
    seam(tools, "_invoke_function_tool_with_metadata", when=capturing_since(2))(plan_invocation)  # For realtime agents.
    adapt_builtin(import_module("agents.run_internal.tool_actions"))
    adapt_approvals(agents, _parsed)
    adapt_handoffs(_parsed)


def _execution(tool: Any, function: object, context: Any) -> ToolExecution:
    call_id, call = getattr(context, "tool_call_id", None), getattr(context, "tool_call", None)
    if not (tool._is_agent_tool and capturing_since(2)()):
        return ToolExecution(tool.name, function, call_id, writes=writes_to(getattr(context, "context", None)))
    nested = import_module("agents.agent_tool_state")

    def flow_of(result: Any) -> str | None:
        run = call and nested.peek_agent_tool_run_result(call, scope_id=nested.get_agent_tool_state_scope(context))
        return PAUSED if getattr(run, "interruptions", None) else None

    # An agent hands its approvals up through the SDK's own state, so it runs, and each of its calls is replayed.
    return ToolExecution(tool.name, function, call_id, replayed=False, flow_of=flow_of)


def _captured(execution: ToolExecution, invoke: Any) -> Any:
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
