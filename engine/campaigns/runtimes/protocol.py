"""The seam between the runner and whatever answers a user."""

import contextlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

from tracestore.engine.running.joining.guard import ProcessGuard
from tracestore.engine.running.sources.env import Env, Tools
from tracestore.engine.scenarios.scenario import Scenario


class Stage:
    """One scenario, as a runtime sees it. It outlasts a run, and its calls go to the run that is under way."""

    env: Env
    """This and `functions` are the current run's, and are not public."""
    functions: Tools

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario.name
        self.system = scenario.system
        self.tools = scenario.offered()
        """Each has `name`, `description`, and `parameters` as a JSON Schema."""
        self.messages: list[dict[str, str]] = []
        """The conversation so far, as Chat Completions has it, without tool calls."""
        self._world, self._cleanup = scenario, contextlib.ExitStack()

    @cached_property
    def mcp_url(self) -> str:
        """The URL of an MCP server that has the tools. It starts when this is first read."""
        from tracestore.engine.running.proxies.mcp.scenario_tools import serving_tools

        if isinstance(guard := self.env.scope.run.nest, ProcessGuard):
            self._cleanup.enter_context(guard.serving([tool["name"] for tool in self.tools]))
        return self._cleanup.enter_context(serving_tools(self._world, lambda: (self.env.scope, self.functions)))

    def call(self, tool: str, /, **args: Any) -> Any:
        return self.env.call(tool, **args)

    async def acall(self, tool: str, /, **args: Any) -> Any:
        return await self.env.acall(tool, **args)

    def state(self, label: str, /, **data: Any) -> None:
        self.env.state(label, **data)

    def charge(self, amount: float, **data: Any) -> None:
        self.env.charge(amount, **data)

    def close(self) -> None:
        self._cleanup.close()


@runtime_checkable
class Runtime(Protocol):
    """Whatever answers the user in a scored scenario. Any of its methods may be async."""

    def provision(self, stage: Stage) -> Any:
        """Get ready for a scenario's first run."""

    def send(self, messages: list[dict[str, str]]) -> "str | Mapping[str, Any] | Any":
        """Answer the user's turn, which is the last message, with text or a chat message."""

    def reset(self) -> Any:
        """Forget the conversation, between two runs of a scenario."""

    def teardown(self) -> Any:
        """Clean up after a scenario's last run."""


class Stateless:
    """A runtime that has only to `send`."""

    stage: Stage

    def provision(self, stage: Stage) -> None:
        self.stage = stage

    def reset(self) -> None:
        pass

    def teardown(self) -> None:
        pass
