"""The function tools of the anthropic SDK's tool runner."""

from typing import Any

from tracestore.capture.seams import Replacement, ToolExecution, seam
from tracestore.errors import ToolError


def adapt(functions: Any) -> None:
    failure = functions.ToolError

    @seam(functions.BetaFunctionTool, "call")
    def _(original: Any, tool: Any, input: Any) -> Replacement:
        execution = ToolExecution(tool.name, tool.func)

        def call() -> Any:
            try:
                return execution.call(input, lambda args: original(tool, args))
            except ToolError as error:
                raise failure(str(error)) from error

        return call if isinstance(input, dict) else None

    @seam(functions.BetaAsyncFunctionTool, "call")
    def _(original: Any, tool: Any, input: Any) -> Replacement:
        execution = ToolExecution(tool.name, tool.func)

        async def call() -> Any:
            try:
                return await execution.call_async(input, lambda args: original(tool, args))
            except ToolError as error:
                raise failure(str(error)) from error

        return call if isinstance(input, dict) else None
