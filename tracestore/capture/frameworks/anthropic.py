"""The tools of the anthropic SDK's runners: functions, MCP helpers, and built-in ones such as memory."""

import inspect
from functools import partial
from typing import Any

from tracestore.capture.executions import ToolExecution
from tracestore.capture.seams import Args, Replacement, capturing_since, seam, seam_subclasses
from tracestore.errors import ToolError


def adapt(functions: Any) -> None:
    def plan(original: Any, tool: Any, input: Any) -> Replacement:
        execution = ToolExecution(tool.name, getattr(tool, "func", original))
        return crossing(functions.ToolError, original, execution, input, partial(original, tool))

    for kind in (functions.BetaFunctionTool, functions.BetaAsyncFunctionTool):
        seam(kind, "call")(plan)
    for kind in (functions.BetaBuiltinFunctionTool, functions.BetaAsyncBuiltinFunctionTool):
        seam_subclasses(kind, "call", when=capturing_since(2))(plan)


def crossing(failure: Any, method: Any, execution: ToolExecution, args: Args, body: Any) -> Replacement:
    """A call of the same kind as `method`, in which our errors become the SDK's `failure`."""

    def call() -> Any:
        try:
            return execution.call(args, body)
        except ToolError as error:
            raise failure(str(error)) from error

    async def call_async() -> Any:
        try:
            return await execution.call_async(args, body)
        except ToolError as error:
            raise failure(str(error)) from error

    if not isinstance(args, dict):
        return None
    return call_async if inspect.iscoroutinefunction(method) else call
