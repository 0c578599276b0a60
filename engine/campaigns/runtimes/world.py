"""A scored scenario as what a campaign gives an agent: a task, mocks, faults and budgets."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import PydanticUserError, create_model

from tracestore.engine.scenarios.faults import HISTORY_FAULTS
from tracestore.engine.scenarios.scenario import Budgets, Mock, MockRule, PlannedFault, Planted, Scenario
from tracestore.engine.verdicts.expectations.definition import ScoredScenario, ToolDefinition
from tracestore.errors import InputError

_TYPES = ("string", "integer", "number", "boolean", "array", "object")


def worlds(scenario: ScoredScenario) -> Iterator[Scenario]:
    """One for each cell of its sampling matrix."""
    if not (turns := scenario.turns):
        raise InputError(f"the scenario {scenario.name} has no `prompt`, so it can only score stored runs")
    faults: dict[str, list[PlannedFault]] = {}
    history = []
    for one in scenario.perturbations:
        if one.kind in HISTORY_FAULTS:
            history.append(Planted(one.kind, one.tool, one.args, one.detail, one.asked, one.before_turn))
        else:
            faults.setdefault(one.target, []).append(PlannedFault(one.kind, one.at_call, one.detail))
    # With no tools of its own, a scenario leaves the agent's to answer.
    tools = scenario.tools or [ToolDefinition(name=name, live=True) for name in faults if name != "model"]
    for sampling in scenario.sampling.cells():
        yield Scenario(
            task=turns[0] if len(turns) == 1 else turns,
            mocks=[_mock(tool, faults.get(tool.name, [])) for tool in tools],
            budgets=Budgets(max_steps=scenario.max_steps),
            model_faults=faults.get("model", []),
            name=scenario.name,
            system=scenario.system,
            history=history,
            sampling=sampling,
            any_tool=not scenario.tools,
            expected=scenario.logged,
        )


def _mock(tool: ToolDefinition, faults: list[PlannedFault]) -> Mock:
    only_result = [tool.result] if "result" in tool.model_fields_set else []
    return Mock(
        tool.name,
        tool.results or only_result,
        faults,
        live=tool.live or tool.function is not None,
        rules=[MockRule(rule.when, rule.result, rule.error) for rule in tool.rules],
        description=tool.description or (tool.function and inspect.getdoc(tool.function)) or "",
        parameters=_schema_of(tool.function) if tool.function and not tool.parameters else _schema(tool),
    )


def _schema(tool: ToolDefinition) -> dict[str, Any]:
    written = tool.parameters
    if tool.is_schema:
        return written
    properties = {}
    for name, kind in written.items():
        if not isinstance(kind, dict) and kind not in _TYPES:
            raise InputError(f"the parameter {name} of {tool.name} must be a JSON Schema or one of {', '.join(_TYPES)}")
        properties[name] = kind if isinstance(kind, dict) else {"type": kind}
    return {
        "type": "object",
        "properties": properties,
        "required": [name for name in written if name not in tool.optional],
    }


def _schema_of(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        fields: dict[str, Any] = {
            name: (
                Any if one.annotation is one.empty else one.annotation,
                ... if one.default is one.empty else one.default,
            )
            for name, one in inspect.signature(function, eval_str=True).parameters.items()
            if name != "state" and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
        }
        return dict(create_model("arguments", **fields).model_json_schema())
    except (PydanticUserError, NameError, ValueError) as error:
        raise InputError(f"give the tool {function!r} `parameters`, since its own have no schema: {error}") from None
