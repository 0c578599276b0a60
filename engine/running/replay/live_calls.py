"""Which calls a live model may ask for, where nothing contains the tools that are not captured.

An agent runs those tools unasked, so the only place to stop a new call is the reply that asks for it.
"""

from functools import cached_property
from typing import Any

from tracestore.dialects import Dialect, Requested, pseudo_tools
from tracestore.engine.diffs.uncaptured import uncaptured_calls
from tracestore.engine.running.plan import Plan
from tracestore.traces import Trace
from tracestore.values import canonical


class Vetting:
    """Says whether a live reply may be passed on, by the tools that it asks for."""

    def __init__(self, trace: Trace | None, plan: Plan) -> None:
        self._plan = plan
        self._model_calls = trace.model_calls if trace else []
        self._recorded = {(call.tool, canonical(call.args)) for call in uncaptured_calls(trace)} if trace else set()
        self._captured = {call.tool for call in trace.tool_calls if call.witnessed} if trace else set()
        self._safe = [*self._captured, *plan.allow, *plan.rerun, *plan.contained]
        """Tools that the user allows, or that the boundary will see."""

    def applies_to(self, dialect: Dialect, request: dict[str, Any]) -> bool:
        has_tools = dialect.offering.may_offer(request)
        return has_tools and not self._plan.live_tools and self._plan.sandbox != "closed"

    def allows(self, request: dict[str, Any], wanted: Requested) -> bool:
        return (
            (wanted.tool, canonical(wanted.args)) in self._recorded
            or any(wanted.tool == name or wanted.tool.endswith(f"__{name}") for name in self._safe)
            or pseudo_tools.is_control_flow(request, wanted)
            or self._is_schema(request, wanted.tool)
        )

    def _is_schema(self, request: dict[str, Any], tool: str) -> bool:
        """Among several tools, one that the recorded model never asked for may be anything."""
        if any(tool == name for name, _ in self._recorded):
            return False
        is_known = tool in self._asked_for or len(pseudo_tools.offered(request)) == 1
        return is_known and pseudo_tools.is_like_schema(request, tool, self._captured)

    @cached_property
    def _asked_for(self) -> set[str]:
        return {requested.tool for call in self._model_calls for requested in call.reply.calls}
