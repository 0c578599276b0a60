"""AutoGen's tools and workbenches, in agentchat and in core. Any exception is a tool error here."""

import contextlib
from collections.abc import AsyncIterator
from importlib import import_module
from typing import Any

from tracestore.capture.executions import ToolExecution, asked_as
from tracestore.capture.progress import Progress
from tracestore.capture.seams import Args, Overlay, Replacement, capturing_since, is_from, seam, seam_subclasses
from tracestore.errors import ToolError
from tracestore.values import encode, to_text

_when = capturing_since(2)
_MCP = "autogen_ext.tools.mcp"  # These reach the `mcp` adapter.
_AGENTS = "autogen_agentchat.tools"


def adapt(tools: Any) -> None:
    @seam(tools.BaseTool, "run_json", _when)
    def _(original: Any, tool: Any, args: Args, cancellation_token: Any, call_id: str | None = None) -> Replacement:
        function = getattr(tool, "_func", None) or getattr(tool, "_callable", None) or tool.run
        if is_from(function, "autogen_agentchat.base._handoff"):
            return None
        if is_from(function, _MCP):
            return lambda: _under_id(call_id, lambda: original(tool, args, cancellation_token, call_id))

        async def run(parsed: Any, token: Any) -> Any:
            made = parsed.model_dump(by_alias=True, exclude_unset=True)

            def body(sent: Args) -> Any:
                return tool.run(parsed if sent is made else type(parsed).model_validate(sent), token)

            if is_from(function, _AGENTS):
                return await _run_agent(tool, call_id, made, body)
            return await ToolExecution(tool.name, function, call_id).call_async(made, body)

        return lambda: original(Overlay(tool, run=run), args, cancellation_token, call_id)

    @seam(tools.BaseStreamTool, "run_json_stream", _when)
    def _(original: Any, tool: Any, args: Args, cancellation_token: Any, call_id: str | None = None) -> Replacement:
        def stream(sent: Args) -> Any:
            return original(tool, sent, cancellation_token, call_id)

        if not is_from(tool.run_stream, _AGENTS):
            return lambda: ToolExecution(tool.name, tool.run_stream, call_id).stream_async(dict(args), stream)
        progress = Progress()

        async def body(sent: Args) -> Any:
            return await _reporting(stream(sent), progress)

        return lambda: progress.of(lambda: _run_agent(tool, call_id, dict(args), body))

    @seam_subclasses(tools.Workbench, "call_tool", _when)
    def _(
        original: Any, bench: Any, name: str, arguments: Args | None = None, *more: Any, **options: Any
    ) -> Replacement:
        call_id = more[1] if len(more) > 1 else options.get("call_id")
        if is_from(original, _MCP):
            return lambda: _under_id(call_id, lambda: original(bench, name, arguments, *more, **options))
        if isinstance(bench, tools.StaticWorkbench):
            return None
        execution = ToolExecution(name, original, call_id, failure=_failure)

        async def call() -> Any:
            try:
                result = await execution.call_async(
                    dict(arguments or {}), lambda sent: original(bench, name, sent, *more, **options)
                )
            except ToolError as error:
                return tools.ToolResult(name=name, result=[tools.TextResultContent(content=str(error))], is_error=True)
            if isinstance(result, tools.ToolResult):
                return result
            return tools.ToolResult(name=name, result=[tools.TextResultContent(content=to_text(encode(result)))])

        return call


def _failure(result: Any) -> str | None:
    return result.to_text() if result.is_error else None


async def _under_id(call_id: str | None, call: Any) -> Any:
    with asked_as(call_id):
        return await call()


async def _reporting(events: AsyncIterator[Any], progress: Progress) -> Any:
    """Report each event of an agent's run, and return its result."""
    result_type = import_module("autogen_agentchat.base").TaskResult
    async with contextlib.aclosing(events):  # type: ignore[type-var]
        async for event in events:
            if not isinstance(event, result_type):
                await progress.report(event)
    return event


async def _run_agent(tool: Any, call_id: str | None, args: Args, run: Any) -> Any:
    """Run an agent or a team as a tool. The log has only its text, since its messages have ids and times."""
    live = {}

    async def body(sent: Args) -> Any:
        result = await run(sent)
        live[text := tool.return_value_as_string(result)] = result
        return text

    text = to_text(encode(await ToolExecution(tool.name, None, call_id, replayed=False).call_async(args, body)))
    if text in live:
        return live[text]
    message = import_module("autogen_agentchat.messages").TextMessage(source=tool.name, content=text)
    return import_module("autogen_agentchat.base").TaskResult(messages=[message])
