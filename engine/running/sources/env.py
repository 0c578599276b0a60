"""How a target's agent is called, and what it is given."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from tracestore.engine.running.sources.awaitables import awaiting, waited
from tracestore.engine.running.sources.functions import Functions
from tracestore.engine.running.sources.meter import BudgetExceeded, Meter
from tracestore.engine.running.sources.world import own_copy
from tracestore.errors import InputError
from tracestore.events import RunStarted
from tracestore.events.gaps import NO_MOCK
from tracestore.recording.fields import as_number
from tracestore.recording.run import Run
from tracestore.recording.scope import Scope, current
from tracestore.recording.tool_calls import ToolCrossing

Tools = Mapping[str, Callable[..., Any]]


class Env:
    """An agent's way to its scenario's tools. Functions marked `@tracestore.tool` reach them too."""

    def __init__(self, run: Run, meter: Meter, tools: Tools, functions: Functions | None = None) -> None:
        self._run, self.meter, self._tools, self.functions = run, meter, tools, functions

    def call(self, tool: str, /, **args: Any) -> Any:
        return self._cross(tool, args, waited).call()

    async def acall(self, tool: str, /, **args: Any) -> Any:
        return await self._cross(tool, args, awaiting).call_async()

    def state(self, label: str, /, **data: Any) -> None:
        self._run.state(label, **data)

    def charge(self, amount: float, **data: Any) -> None:
        """Add to the run's cost."""
        cost = as_number("a charge", amount) or 0.0
        self._run.state("charge", amount=amount, **data)
        self.meter.charge(cost)

    # The rest is for runtimes, and is not public.

    @property
    def scope(self) -> Scope:
        if (scope := current()) is not None and scope.run.id == self._run.id:
            return scope
        if not self._run.is_open:
            raise BudgetExceeded("its run is over")
        return Scope(self._run)

    def answer(self, tool: str, args: dict[str, Any], provider_id: str) -> Any:
        return self._cross(tool, args, waited, provider_id).call()

    def _cross(
        self, tool: str, args: dict[str, Any], finish: Callable[[Any], Any], provider_id: str | None = None
    ) -> ToolCrossing:
        crossing = ToolCrossing(self.scope, tool, args, partial(self._live, tool, args, finish), provider_id)
        crossing.own_inner_seams()
        return crossing

    def _live(self, tool: str, args: dict[str, Any], finish: Callable[[Any], Any], changed: Any) -> Any:
        if tool not in self._tools:
            self.meter.give_up(NO_MOCK, f"{tool} is live in the scenario, and the target's TOOLS does not have it")
        return finish(self._tools[tool](**(args if changed is None else changed)))


def random_seed(start: RunStarted) -> int:
    """The seed for `random`, so that an agent that tosses coins does so alike in any worker and in a replay."""
    return int.from_bytes(f"{start.scenario_id}.{start.trial}".encode())


def perform(agent: Any, env: Env) -> None:
    """Run the agent to its end, and log its answer."""
    run, meter = env.scope.run, env.meter
    scenario = meter.scenario
    try:
        answer = waited(getattr(agent, "run", agent)(own_copy(scenario.task), env, scenario.budgets))
    except SystemExit as exit:
        raise RuntimeError(f"the agent called sys.exit({exit.code!r})") from exit
    if inspect.isgenerator(answer) or inspect.isasyncgen(answer):
        raise InputError("the agent is a generator, so calling it ran none of its code. It must return its answer")
    if answer is not None and not meter.is_stopped:
        run.output(answer)
