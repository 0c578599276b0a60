"""A scenario's tools that are Python functions, with the state that they share for one run."""

import copy
import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from tracestore.engine.running.sources.env import Tools, awaiting, call_tool
from tracestore.engine.scenarios.scenario import OBSERVATIONS
from tracestore.errors import ToolError
from tracestore.events import State
from tracestore.recording.run import Run
from tracestore.recording.sources import Call
from tracestore.recording.tool import undecorated
from tracestore.values import encode


class Functions:
    """As a source, it also answers for an agent's own tools of the same names."""

    name = "mock"

    def __init__(self, functions: Tools, state: Mapping[str, Any]) -> None:
        self._state = copy.deepcopy(dict(state))
        self.by_name = {name: partial(self._call, function) for name, function in functions.items()}

    def answer(self, call: Call, rest: Callable[[Call], Any]) -> Any:
        if call.kind == "tool" and call.target in self.by_name:
            return call_tool(self.by_name[call.target], call.args)
        return rest(call)

    async def answer_async(self, call: Call, rest: Callable[[Call], Awaitable[Any]]) -> Any:
        if call.kind == "tool" and call.target in self.by_name:
            return await awaiting(self.by_name[call.target](**call.args))
        return await rest(call)

    def _call(self, function: Callable[..., Any], /, **args: Any) -> Any:
        """Whatever it raises is a failure of the tool, which the model is told of."""
        function = undecorated(function)
        args |= {"state": self._state} if "state" in inspect.signature(function).parameters else {}
        try:
            result = function(**args)
        except Exception as error:
            raise _as_tool_error(error) from error
        return _finishing(result) if inspect.isawaitable(result) else result

    def log_state(self, run: Run) -> None:
        if self._state and run.is_open:
            run.journal.write(State(label=OBSERVATIONS, data=encode(self._state)))


async def _finishing(result: Awaitable[Any]) -> Any:
    try:
        return await result
    except Exception as error:
        raise _as_tool_error(error) from error


def _as_tool_error(error: Exception) -> ToolError:
    return copy.copy(error) if isinstance(error, ToolError) else ToolError(f"{type(error).__name__}: {error}")
