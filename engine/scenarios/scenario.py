"""`Scenario`, its parts, and the plain form in which the log holds it."""

import hashlib
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import asdict

from tracestore.engine.scenarios.likeness import covers
from tracestore.engine.support.validation import Written
from tracestore.values import Plain, canonical, encode, to_text
from tracestore.values.rebuild import rebuild_loosely
from tracestore.values.redaction import restored

EVERY_CALL = -1
MODEL = "model"
OBSERVATIONS = "observations"
"""The label of the state that a run's tools were left in."""


class PlannedFault(Written, frozen=True):
    """A fault to inject into a tool's or the model's calls."""

    kind: str
    at_call: Annotated[int, Meta(ge=EVERY_CALL)] = 0
    """Each tool, and the model, counts its own calls from 0. -1 is every call."""
    detail: Any = None
    """An error's text, a latency's milliseconds, or the value to give."""
    outlasts_retries: bool = False
    """Whether the SDK's own retries fail too, for a fault in a model call."""

    @classmethod
    def spelt_out(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields with an HTTP status, which may be written as a number, as text."""
        return fields | {"kind": str(fields["kind"])} if type(fields.get("kind")) is int else fields


class RecordedCall(Written, frozen=True):
    """What a real tool gave for these arguments."""

    args: dict[str, Any]
    response: Any


class MockRule(Written, frozen=True):
    """What a mock gives for some of its calls."""

    when: dict[str, Any]
    """It answers a call that has at least these arguments."""
    response: Any = None
    error: str | None = None


class Planted(Written, frozen=True):
    """Something that the model is told has happened already."""

    kind: str
    tool: str | None = None
    args: Any = None
    detail: Any = None
    asked: str | None = None
    before_turn: int = -1


class Mock(Written, frozen=True):
    """What answers in place of one tool."""

    tool: str
    responses: list[Any] = []
    faults: list[PlannedFault] = []
    recorded: list[RecordedCall] = []
    """A call with these arguments gets this response, and only other calls get `responses`."""
    live: bool = False
    """The real tool answers, when no fault does."""
    rules: list[MockRule] = []
    description: str = ""
    parameters: dict[str, Any] | None = None
    """A JSON Schema, for a runtime that offers the tool to a model."""

    def refusal(self, args: dict[str, Any]) -> str | None:
        """Why the tool would fail on these arguments."""
        if missing := self.missing_argument(args):
            return f"{self.tool} needs the argument {missing}"
        if rule := self._rule(args):
            return rule.error
        return f"{self.tool} found nothing for {to_text(encode(args))}" if self.rules and not self.responses else None

    def is_guess(self, number: int, args: dict[str, Any]) -> bool:
        """Whether nobody has said what this call gets, so that it is given another call's answer or a made-up error."""
        if self.missing_argument(args) or self._rule(args) or any(call.args == args for call in self.recorded):
            return False
        if not self.responses:
            return bool(self.rules or self.recorded)
        return self.recorded_as(self.response(number, args)) is not None

    def recorded_as(self, response: Any) -> RecordedCall | None:
        """The first recorded call that got this response."""
        wanted = canonical(encode(response)) if self.recorded else None
        return next((call for call in self.recorded if canonical(encode(call.response)) == wanted), None)

    def missing_argument(self, args: dict[str, Any]) -> str | None:
        return next((name for name in (self.parameters or {}).get("required", ()) if name not in args), None)

    def _rule(self, args: dict[str, Any]) -> MockRule | None:
        return next((rule for rule in self.rules if covers(args, rule.when)), None)

    def response(self, number: int, args: dict[str, Any]) -> Any:
        if self.rules and (rule := self._rule(args)):
            return rule.response
        if self.recorded and (equal := [call.response for call in self.recorded if call.args == args]):
            return equal[number % len(equal)]
        return self.responses[number % len(self.responses)] if self.responses else None


class Budgets(Written, frozen=True):
    """What a run may use before it is stopped."""

    max_steps: Annotated[int, Meta(ge=0)] = 30
    max_cost: Annotated[float, Meta(ge=0, le=1e300)] = 1e6
    wall_ms: Annotated[int, Meta(ge=0)] = 30_000
    """The time allowed on the virtual clock, which only latency faults move."""

    def spent(self, steps: int, cost: float, clock_ms: float) -> str | None:
        """The terminal reason, if another call would be over a budget."""
        if steps >= self.max_steps:
            return "budget_steps"
        if cost >= self.max_cost:
            return "budget_cost"
        return "timeout" if clock_ms >= self.wall_ms else None


class Scenario(Written, frozen=True):
    """One world for an agent: its task, the mocks of its tools, the faults to inject and its budgets.

    Its fields, and so its id, are Manifold's, with additions that the log leaves out until they are used.
    """

    seed: int | None = None
    """The seed that it was drawn from. None for a scenario that was built by hand."""
    task: Any = None
    mocks: list[Mock] = []
    budgets: Budgets = Budgets()
    model_faults: list[PlannedFault] = []
    spare: list[Mock] = []
    """Mocks that shrinking found no part of the failure. They stay at hand, since a sound agent may call them."""

    name: str | None = None
    """A scored scenario's name. The fields after it are for scored scenarios too."""
    system: str | None = None
    history: list[Planted] = []
    sampling: dict[str, float] = {}
    any_tool: bool = False
    """The agent's own tools answer whatever has no mock."""
    expected: Any = None

    @property
    def turns(self) -> list[str]:
        return list(map(str, self.task)) if isinstance(self.task, list) and self.task else [str(self.task)]

    def offered(self) -> list[dict[str, Any]]:
        tools = [] if self.any_tool else (*self.mocks, *self.spare)
        return [
            {"name": one.tool, "description": one.description, "parameters": one.parameters or {"type": "object"}}
            for one in tools
        ]

    def faults(self) -> Iterator[tuple[str, PlannedFault]]:
        """Each planned fault, with the name of its tool or `model`."""
        for mock in self.mocks:
            for fault in mock.faults:
                yield mock.tool, fault
        for fault in self.model_faults:
            yield MODEL, fault

    def with_faults(self, faults: list[tuple[str, PlannedFault]]) -> "Scenario":
        def on(target: str) -> list[PlannedFault]:
            return [fault for name, fault in faults if name == target]

        mocks = [msgspec.structs.replace(mock, faults=on(mock.tool)) for mock in self.mocks]
        return msgspec.structs.replace(self, mocks=mocks, model_faults=on(MODEL))


def fault_at(faults: list[PlannedFault], number: int) -> PlannedFault | None:
    for fault in faults:
        if fault.at_call == number or fault.at_call == EVERY_CALL:
            return fault
    return None


def to_plain(scenario: Scenario) -> Plain:
    """A scenario as the log holds it. It is built by hand, since a campaign does this for every run."""
    budgets = scenario.budgets
    plain = {
        "seed": scenario.seed,
        "task": encode(scenario.task),
        "mocks": list(map(_plain_mock, scenario.mocks)),
        "budgets": {"max_steps": budgets.max_steps, "max_cost": float(budgets.max_cost), "wall_ms": budgets.wall_ms},
    }
    if scenario.model_faults:
        plain["model_faults"] = list(map(_plain_fault, scenario.model_faults))
    if scenario.spare:
        plain["spare"] = list(map(_plain_mock, scenario.spare))
    if scenario.name:
        plain |= _used(scenario, "name", "system", "history", "sampling", "any_tool", "expected")
    return plain


def _plain_mock(mock: Mock) -> Plain:
    responses, faults = list(map(encode, mock.responses)), list(map(_plain_fault, mock.faults))
    plain: Plain = {"tool": mock.tool, "responses": responses, "faults": faults}
    if mock.recorded:
        plain["recorded"] = [{"args": encode(call.args), "response": encode(call.response)} for call in mock.recorded]
    if mock.live:
        plain["live"] = True
    return plain | _used(mock, "rules", "description", "parameters") if mock.rules or mock.parameters else plain


def _used(written: Written, *names: str) -> Plain:
    values = {name: value for name in names if (value := getattr(written, name))}
    lists = {name: list(map(asdict, value)) for name, value in values.items() if isinstance(value, list)}
    return encode(values | lists)


def _plain_fault(fault: PlannedFault) -> Plain:
    detail = fault.detail if fault.kind == "latency" else encode(fault.detail)
    plain = {"at_call": fault.at_call, "kind": fault.kind, "detail": detail}
    return plain | {"outlasts_retries": True} if fault.outlasts_retries else plain


def from_plain(plain: Plain) -> Scenario:
    return msgspec.convert(rebuild_loosely(restored(plain)), Scenario)


def scenario_id(plain: Plain) -> str:
    return plain.get("name") or hashlib.sha256(msgspec.json.encode(plain)).hexdigest()[:12]


def plain_faults(plain: Plain) -> list[tuple[str, Plain]]:
    on_tools = [(mock["tool"], fault) for mock in plain["mocks"] for fault in mock["faults"]]
    return on_tools + [(MODEL, fault) for fault in plain.get("model_faults", ())]
