"""A space of scenarios, and seeded draws from it."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Annotated, Any, TypeVar

from msgspec import Meta
from msgspec.structs import replace

from tracestore.engine.scenarios.scenario import EVERY_CALL, Budgets, Mock, PlannedFault, RecordedCall, Scenario
from tracestore.engine.support.validation import Written
from tracestore.errors import InputError

T = TypeVar("T")

Chance = Annotated[float, Meta(ge=0, le=1)]

LATENCIES_MS = range(50, 801)


class ToolSpec(Written, frozen=True):
    """A tool of a space: the responses and the faults that its mock is drawn from."""

    name: str
    responses: list[Any] = []
    """A scenario gets one of them."""
    faults: list[Any] = []
    """Kinds, or dicts with a `kind` and a `detail`. Checking a space makes each a `PlannedFault`."""
    recorded: list[RecordedCall] = []
    live: bool = False


class Space(Written, frozen=True):
    """The choices from which scenarios are drawn."""

    tasks: list[Any] = []
    tools: list[ToolSpec] = []
    fault_rate: Chance = 0.3
    persistent_prob: Chance = 0.5
    budget_choices: list[Budgets] = []
    constraints: list[Any] = []
    """Functions from a scenario to whether it is valid."""
    max_resamples: Annotated[int, Meta(ge=0)] = 1000
    model_faults: list[Any] = []
    fault_positions: Annotated[int, Meta(ge=1)] = 1
    """A fault that is not persistent hits one of this many first calls."""

    def draw(self, seed: int) -> Scenario:
        """The scenario for a seed: the same in every process and version, and in Manifold's fields as in Manifold."""
        rng = Random(seed)
        for _ in range(self.max_resamples + 1):
            if (broken := self.broken_constraint(scenario := self.any(rng, seed))) is None:
                return scenario
        raise InputError(
            f"the constraints cannot be met: for seed {seed}, none of {self.max_resamples + 1:,} draws was valid, "
            f"and the last broke {getattr(broken, '__name__', broken)!r}. Loosen them, or raise max_resamples"
        )

    def broken_constraint(self, scenario: Scenario) -> Callable[[Scenario], object] | None:
        for constraint in self.constraints:
            if not constraint(scenario):
                return constraint  # type: ignore[no-any-return]
        return None

    def any(self, rng: Random, seed: int | None = None) -> Scenario:
        """One draw, which may break a constraint."""
        task = pick(rng, self.tasks)
        mocks = [
            Mock(
                tool.name,
                [pick(rng, tool.responses)] if tool.responses else [],
                self._maybe_fault(rng, tool.faults),
                tool.recorded,
                tool.live,
            )
            for tool in self.tools
        ]
        return Scenario(seed, task, mocks, pick(rng, self.budget_choices), self._maybe_fault(rng, self.model_faults))

    def _maybe_fault(self, rng: Random, kinds: list[PlannedFault]) -> list[PlannedFault]:
        return [self.fault(rng, kinds)] if kinds and rng.random() < self.fault_rate else []

    def fault(self, rng: Random, kinds: list[PlannedFault]) -> PlannedFault:
        fault = pick(rng, kinds)
        if rng.random() < self.persistent_prob:
            at_call = EVERY_CALL
        else:
            at_call = pick(rng, range(self.fault_positions)) if self.fault_positions > 1 else 0
        detail = pick(rng, LATENCIES_MS) if fault.kind == "latency" and fault.detail is None else fault.detail
        return replace(fault, at_call=at_call, detail=detail)


def pick(rng: Random, choices: Sequence[T]) -> T:
    """One of the choices, as `Random.choice` picks it in Python 3.11. Python fixes only the generator's bits."""
    count = len(choices)
    bits = count.bit_length()
    while (place := rng.getrandbits(bits)) >= count:
        pass
    return choices[place]
