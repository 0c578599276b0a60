"""DSPy's tools. Its MCP tools reach the `mcp` adapter. Any exception is a tool error here."""

import copy
import inspect
from contextvars import ContextVar
from types import TracebackType
from typing import Any

from tracestore.capture.executions import ToolExecution, asked_as
from tracestore.capture.seams import Replacement, capturing, capturing_since, is_from, seam
from tracestore.recording.readings import read

_when = capturing_since(2)
_asked: ContextVar[list[Any] | None] = ContextVar("tracestore.dspy_asked", default=None)
"""The calls that ReAct's model has just asked for, and that have not been made."""


def adapt(tools: Any) -> None:
    def plan(original: Any, tool: Any, /, **asked: Any) -> Replacement:
        if is_from(tool.func, "dspy.predict.react"):
            return None  # It is how the loop ends.
        stand_in, call_id = copy.copy(tool), _take_id(tool.name, asked)
        if not is_from(tool.func, "dspy.utils.mcp"):
            execution = ToolExecution(tool.name, tool.func)
            stand_in.func = execution.wrap_parsed(tool.func, asked, lambda sent: tool._validate_and_parse_args(**sent))

        def call() -> Any:
            with asked_as(call_id):
                return original(stand_in, **asked)

        async def call_async() -> Any:
            with asked_as(call_id):
                return await original(stand_in, **asked)

        return call_async if inspect.iscoroutinefunction(original) else call

    seam(tools.Tool, "__call__", _when)(plan)
    seam(tools.Tool, "acall", _when)(plan)

    @seam(tools.ToolCalls.ToolCall, "execute", _when)
    def _(original: Any, call: Any, functions: Any = None) -> Replacement:
        if functions is None:  # It would look among its caller's variables, and that is now us.
            frame: Any = inspect.currentframe()
            while frame.f_globals["__name__"].startswith("tracestore."):
                frame = frame.f_back
            functions = frame.f_globals | frame.f_locals
        elif isinstance(functions, list):
            functions = {tool.name: tool.func for tool in reversed(functions)}
        function = functions.get(call.name)
        found = {} if function is None else {call.name: ToolExecution(call.name, function, call.id).wrap(function)}
        return lambda: original(call, found)


def _take_id(name: str, args: Any) -> str | None:
    waiting = _asked.get() or []
    place = next((at for at, call in enumerate(waiting) if (call.name, call.args or {}) == (name, args)), None)
    return None if place is None else waiting.pop(place).id


def adapt_react(react: Any) -> None:
    @seam(react, "_ensure_tool_call_ids", _when)
    def _(original: Any, tool_calls: Any, turn_index: int) -> Replacement:
        _asked.set(list(tool_calls.tool_calls))
        return None

    @seam(react, "format_error_for_lm", _when)
    def _(original: Any, error: BaseException, **options: Any) -> Replacement:
        # The model is sent the traceback. It must not show our frames, and in a replay the tool's are not there.
        if (scope := capturing()) is None:
            return None
        _drop_our_frames(error)
        what = {"error": f"{type(error).__name__}: {error}"}
        return lambda: read(scope, "dspy.traceback", what, lambda: original(error, **options))


def _drop_our_frames(error: BaseException | None) -> None:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        steps, step = [], error.__traceback__
        while step is not None:
            if not step.tb_frame.f_globals.get("__name__", "").startswith("tracestore."):
                steps.append(step)
            step = step.tb_next
        error.__traceback__ = None
        for step in reversed(steps):
            error.__traceback__ = TracebackType(error.__traceback__, step.tb_frame, step.tb_lasti, step.tb_lineno)
        error = error.__cause__ or error.__context__
