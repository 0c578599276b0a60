"""CrewAI's tools, whether the model calls them natively or in text. Its MCP tools reach the `mcp` adapter."""

import inspect
from functools import partial
from importlib import import_module
from typing import Any

from tracestore.capture.executions import ToolExecution, asked_as
from tracestore.capture.seams import (
    Overlay,
    Replacement,
    as_reading,
    capturing,
    capturing_since,
    is_from,
    seam,
    seam_subclasses,
)
from tracestore.errors import ToolError
from tracestore.recording.readings import read

_when = capturing_since(2)


def adapt(crewai: Any) -> None:
    if not hasattr(crewai, "Crew"):
        return  # A script of that name.
    tools, structured = import_module("crewai.tools.base_tool"), import_module("crewai.tools.structured_tool")
    failure_type = import_module("crewai.tools.tool_failure").ToolFailure
    delegation = import_module("crewai.tools.agent_tools.base_agent_tools").BaseAgentTool

    def captured(tool: Any, body: Any, function: Any) -> Any:
        execution = ToolExecution(
            tools.sanitize_tool_name(tool.name),
            function,
            replayed=not isinstance(tool, delegation),
            failure=lambda result: result.message if isinstance(result, failure_type) else None,
        )
        crossing = execution.wrap(body, names=list(getattr(tool.args_schema, "model_fields", ())))

        # CrewAI tries a tool that raises again, and so the model would never hear of a fault.
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return crossing(*args, **kwargs)
            except ToolError as error:
                return failure_type(message=str(error))

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            try:
                return await crossing(*args, **kwargs)
            except ToolError as error:
                return failure_type(message=str(error))

        return call_async if inspect.iscoroutinefunction(body) else call

    def plan_method(original: Any, tool: Any, /, *args: Any, **kwargs: Any) -> Replacement:
        if is_from(original, "crewai.tools.mcp_native_tool", "crewai.tools.mcp_tool_wrapper"):
            return None
        if original is own_run:
            return lambda: captured(tool, tool.func, tool.func)(*args, **kwargs)
        function = tool.func if isinstance(tool, tools.Tool) else original
        return lambda: captured(tool, partial(original, tool), function)(*args, **kwargs)

    def plan_function(original: Any, tool: Any, /, *args: Any, **kwargs: Any) -> Replacement:
        if getattr(tool, "_original_tool", None) is not None:
            return None  # Its function is that tool's `_run`.
        stand_in = Overlay(tool, func=captured(tool, tool.func, tool.func))
        return lambda: original(stand_in, *args, **kwargs)

    own_run = tools.Tool._run
    for method in ("_run", "_arun"):
        seam_subclasses(tools.BaseTool, method, _when)(plan_method)
    seam(tools.Tool, "run", _when)(plan_function)
    for method in ("invoke", "ainvoke"):
        seam(structured.CrewStructuredTool, method, _when)(plan_function)
    _adapt_executor(import_module("crewai.agents.agent_executor"))


def _adapt_executor(executors: Any) -> None:
    """Tell each tool the id of its call, and keep what is made up for the model the same in a replay."""
    utils = import_module("crewai.utilities.agent_utils")

    def plan(place: int, original: Any, *args: Any, **kwargs: Any) -> Replacement:
        asked = args[place]
        call_id, _, _ = utils.extract_tool_call_info(asked) or (None, None, None)

        def call() -> Any:
            with asked_as(None if call_id == f"call_{id(asked)}" else call_id):
                return original(*args, **kwargs)

        return call

    seam(executors.AgentExecutor, "_execute_single_native_tool_call", _when)(partial(plan, 1))
    seam(import_module("crewai.agents.step_executor"), "execute_single_native_tool_call", _when)(partial(plan, 0))
    as_reading(import_module("crewai.utilities.tool_result_artifacts"), "token_urlsafe", "crewai.artifact_id")

    @seam(import_module("crewai.utilities.prompts").Prompts, "_build_date_block")
    def _(original: Any, prompts: Any) -> Replacement:
        if not getattr(prompts.agent, "inject_date", False) or (scope := capturing()) is None:
            return None
        return lambda: read(scope, "crewai.date", {"format": prompts.agent.date_format}, lambda: original(prompts))
