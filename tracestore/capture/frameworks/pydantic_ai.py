"""Pydantic AI's function tools, approvals and deferred calls. Its MCP tools reach the `mcp` adapter."""

from importlib import import_module
from typing import Any

from tracestore.capture.executions import ToolExecution
from tracestore.capture.program_state import writes_to
from tracestore.capture.seams import Args, Replacement, seam
from tracestore.errors import ToolError
from tracestore.events.oversight import ANSWERED
from tracestore.recording import pauses


def adapt(package: Any) -> None:
    toolsets, errors = import_module("pydantic_ai.toolsets.function"), import_module("pydantic_ai.exceptions")
    failure = getattr(errors, "ToolFailed", errors.ModelRetry)

    @seam(toolsets.FunctionToolset, "call_tool")
    def _(original: Any, toolset: Any, name: str, tool_args: Args, ctx: Any, tool: Any) -> Replacement:
        schema = getattr(tool.call_func, "__self__", None)
        writes = writes_to(ctx.deps) if getattr(schema, "takes_ctx", True) else None
        execution = ToolExecution(name, getattr(schema, "function", None), ctx.tool_call_id, writes=writes)

        async def call() -> Any:
            try:
                return await execution.call_async(tool_args, lambda args: original(toolset, name, args, ctx, tool))
            except ToolError as error:
                raise failure(str(error)) from error

        return call

    pauses.signal(errors.ApprovalRequired)
    pauses.signal(errors.CallDeferred, pauses.DEFERRED)
    _adapt_questions(package)


def _adapt_questions(package: Any) -> None:
    def question(call: Any, *, is_approval: bool, metadata: Any = None) -> pauses.Question:
        args, call_id = call.args_as_dict() if is_approval else None, call.tool_call_id
        return pauses.Question("pydantic_ai", f"{call.tool_name}/{call_id}", call.tool_name, args, metadata, call_id)

    def answer(call: Any, result: Any) -> None:
        if isinstance(result, package.ToolApproved):
            question(call, is_approval=True).answer("approved", args=result.override_args)
        elif isinstance(result, package.ToolDenied):
            question(call, is_approval=True).answer("rejected", note=result.message)
        elif isinstance(result, package.ToolReturn):
            question(call, is_approval=False).answer(ANSWERED, value=result.return_value)
        elif result is not None:  # The call failed, or is to be made again.
            question(call, is_approval=False).answer(ANSWERED, note=str(getattr(result, "content", result)))

    @seam(import_module("pydantic_ai.tool_manager").ToolManager, "resolve_deferred_tool_calls")
    def _(original: Any, manager: Any, requests: Any, **more: Any) -> Replacement:
        calls = [*requests.approvals, *requests.calls]
        for call in calls:
            metadata = requests.metadata.get(call.tool_call_id)
            question(call, is_approval=call in requests.approvals, metadata=metadata).ask()

        async def resolve() -> Any:
            """Ask the agent's handler, if it has one. Otherwise the answers come with a later run of the agent."""
            if (results := await original(manager, requests, **more)) is not None:
                by_id = results.to_tool_call_results()
                for call in calls:
                    answer(call, by_id.get(call.tool_call_id))
            return results

        return resolve

    @seam(import_module("pydantic_ai._tool_execution")._ToolCallProcessor, "_call_tool")
    def _(original: Any, processor: Any, tool_call: Any, *, tool_call_result: Any) -> None:
        answer(getattr(tool_call, "call", tool_call), tool_call_result)
