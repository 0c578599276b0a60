"""Turn what people wrote into a space or a scenario, or say exactly what is wrong with it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from tracestore.engine.scenarios.faults import check_fault
from tracestore.engine.scenarios.scenario import MODEL, Budgets, PlannedFault, Scenario, Written
from tracestore.engine.scenarios.space import Space, ToolSpec
from tracestore.engine.support.text import did_you_mean
from tracestore.errors import InputError

W = TypeVar("W", bound=Written)

_HOLD_VALUES = ("task", "tasks", "responses", "response", "args", "detail")
_DEFAULT_STEPS = 15


class FieldError(InputError):
    """`place` holds the keys that lead to the mistake, and `word` is what to look for there."""

    def __init__(self, cause: str, place: Sequence[str | int] = (), word: str | None = None) -> None:
        super().__init__(cause)
        self.place, self.word = place, word


def as_space(written: Any) -> Space:
    space = converted(written, Space)
    _check_names([tool.name for tool in space.tools])
    if wrong := [constraint for constraint in space.constraints if not callable(constraint)]:
        raise InputError(f"`constraints` must hold functions, and holds {wrong[0]!r}")
    return replace(
        space,
        tasks=space.tasks or [None],
        tools=list(map(_tool, space.tools)),
        budget_choices=space.budget_choices or [Budgets(_DEFAULT_STEPS)],
        model_faults=_kinds(space.model_faults, on_model=True),
    )


def as_scenario(written: Any) -> Scenario:
    scenario = converted(written, Scenario)
    _check_names([mock.tool for mock in (*scenario.mocks, *scenario.spare)])
    for target, fault in scenario.faults():
        check_fault(fault.kind, fault.detail, on_model=target == MODEL)
    return scenario


def _tool(tool: ToolSpec) -> ToolSpec:
    if tool.live == bool(tool.responses or tool.recorded):
        raise InputError(f"the tool {tool.name!r} needs either responses, or live=True for the real tool to answer")
    return replace(tool, faults=_kinds(tool.faults, on_model=False))


def _check_names(names: list[str]) -> None:
    if MODEL in names:
        raise InputError(f"a tool cannot be named {MODEL!r}. Faults on the model go in model_faults")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two tools are named {repeated[0]!r}")


def _kinds(written: list[Any], *, on_model: bool) -> list[PlannedFault]:
    kinds = [converted({"kind": one} if isinstance(one, str | int) else one, PlannedFault) for one in written]
    for fault in kinds:
        check_fault(fault.kind, fault.detail, on_model=on_model)
        if fault.at_call:
            raise InputError("a space draws each fault's `at_call`, by persistent_prob and fault_positions")
    return kinds


def converted(written: Any, kind: type[W], choices: Mapping[str, Sequence[str]] = {}) -> W:
    """`choices` are the values that fields may have, since msgspec's errors do not list them."""
    try:
        return msgspec.convert(_as_dicts(written), kind)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
    place = [int(key) if key.isdigit() else key for key in re.findall(r"\w+", path)]
    where = f" in `{path.strip('.`')}`" if path else ""
    if unknown := re.search(r"unknown field `(.*)`", cause):
        fields = {name for struct in Written.__subclasses__() for name in struct.__struct_fields__}
        hint = did_you_mean(unknown[1], fields - {unknown[1]})
        raise FieldError(f"there is no field `{unknown[1]}`{where}{hint}", place, unknown[1])
    wrong = f"a {kind.__name__} is wrong{where}"
    field = next((key for key in reversed(place) if isinstance(key, str)), "")
    if field in choices and (value := cause.partition("Invalid enum value ")[2]):
        raise FieldError(f"{wrong}: {value} is none of {', '.join(choices[field])}", place, value.strip("'"))
    raise FieldError(f"{wrong}: {cause.replace('`', '')}", place, field)


def _as_dicts(written: Any) -> Any:
    """A Struct's constructor checks no types, so one is checked as the dict that it might have been."""
    if isinstance(written, Written):
        written = msgspec.structs.asdict(written)
    if isinstance(written, dict):
        written = written | {"kind": str(written["kind"])} if type(written.get("kind")) is int else written
        return {name: value if name in _HOLD_VALUES else _as_dicts(value) for name, value in written.items()}
    return list(map(_as_dicts, written)) if isinstance(written, list | tuple) else written
