"""A scenario's tools that are Python functions, with the state that they share for one run."""

import copy
import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from tracestore.engine.running.plan import Plan
from tracestore.engine.running.sources.awaitables import awaiting, call_tool
from tracestore.engine.scenarios.scenario import OBSERVATIONS
from tracestore.errors import ToolError
from tracestore.events import State
from tracestore.recording.run import Run
from tracestore.recording.sources import Answer, Call, DecidingSource
from tracestore.recording.tool import undecorated
from tracestore.values import encode


class _Invocation(NamedTuple):
    """An `Answer` that is worked out by calling a function."""

    function: Callable[..., Any]
    args: dict[str, Any]

    def give(self) -> Any:
        return call_tool(self.function, self.args)

    async def give_async(self) -> Any:
        return await awaiting(self.function(**self.args))


class Functions(DecidingSource):
    """One run's function tools, and the source that runs them in place of an agent's own tools of the same names."""

    name = "mock"
    _is_state_known = True

    def __init__(self, functions: Mapping[str, Callable[..., Any]], state: Mapping[str, Any]) -> None:
        self._state = copy.deepcopy(dict(state))
        self.by_name = {name: partial(self._call, function) for name, function in functions.items()}
        self._functions = functions

    def run_again(self, plan: Plan) -> None:
        """Have a replay or a fork rebuild the state, which no answer from the log would change.

        In a closed sandbox the functions that take it may all run. Elsewhere it is unknown, unless they were named.
        """
        stateful = [name for name, function in self._functions.items() if _takes_state(function)]
        if plan.sandbox == "closed":
            plan.rerun += stateful
        self._is_state_known = set(stateful) <= set(plan.rerun)

    def decide(self, call: Call) -> Call | Answer:
        if call.kind == "tool" and call.target in self.by_name:
            return _Invocation(self.by_name[call.target], call.args)
        return call

    def _call(self, function: Callable[..., Any], /, **args: Any) -> Any:
        """Run a function. Whatever it raises is a failure of the tool, which the model is told of."""
        function = undecorated(function)
        if _takes_state(function):
            args["state"] = self._state
        try:
            result = function(**args)
        except Exception as error:
            raise _as_tool_error(error) from error
        return _finishing(result) if inspect.isawaitable(result) else result

    def log_state(self, run: Run) -> None:
        if self._state and self._is_state_known and run.is_open:
            run.journal.write(State(label=OBSERVATIONS, data=encode(self._state)))


def _takes_state(function: Callable[..., Any]) -> bool:
    return "state" in inspect.signature(function).parameters


async def _finishing(result: Awaitable[Any]) -> Any:
    try:
        return await result
    except Exception as error:
        raise _as_tool_error(error) from error


def _as_tool_error(error: Exception) -> ToolError:
    return copy.copy(error) if isinstance(error, ToolError) else ToolError(f"{type(error).__name__}: {error}")
