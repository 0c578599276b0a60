"""Tool calls of the MCP client, whichever framework holds it. The server still starts, and still lists its tools."""

from importlib import import_module
from typing import Any

from tracestore.capture.mcp_results import SEEN, as_result, checked, wrapper_is_near
from tracestore.capture.seams import Args, Replacement, ToolExecution, capturing, seam
from tracestore.errors import ToolError


def adapt(sessions: Any) -> None:
    result_type = import_module("mcp.types").CallToolResult

    @seam(sessions.ClientSession, "call_tool")
    def _(
        original: Any, session: Any, name: str, arguments: Args | None = None, *more: Any, **options: Any
    ) -> Replacement:
        if wrapper_is_near():
            options["meta"] = {**(options.get("meta") or {}), SEEN: True}
        if (scope := capturing()) and scope.owned == name:
            return lambda: original(session, name, arguments, *more, **options)
        made = arguments or {}
        live: dict[str, Any] = {}

        async def body(args: Args) -> Any:
            result = await original(session, name, arguments if args is made else args, *more, **options)
            wire = result.model_dump(mode="json", by_alias=True, exclude_unset=True)
            live.update(wire=wire, result=result)
            return checked(wire)

        async def call() -> Any:
            try:
                wire = as_result(await ToolExecution(name).call_async(made, body))
            except ToolError as error:
                wire = as_result(error)
            return live["result"] if live.get("wire") is wire else result_type.model_validate(wire)

        return call
