"""Scenarios of a space that are near a given one."""

from random import Random

from msgspec.structs import replace

from tracestore.engine.scenarios.scenario import PlannedFault, Scenario
from tracestore.engine.scenarios.space import Space, pick


def varied(space: Space, scenario: Scenario, called: list[str], rng: Random) -> Scenario:
    """The scenario with one choice made anew: mostly a fault of a `called` tool, since the others change nothing."""
    roll = rng.random()
    if roll < 0.1 or not space.tools:
        if space.model_faults and rng.random() < 0.6:
            return replace(scenario, model_faults=_faults(space, space.model_faults, rng))
        if space.tools or rng.random() < 0.5:
            return replace(scenario, task=pick(rng, space.tasks))
    if roll < 0.25 or not space.tools:
        return replace(scenario, budgets=pick(rng, space.budget_choices))
    places = [place for place, tool in enumerate(space.tools) if tool.name in called]
    place = pick(rng, places if places and rng.random() < 0.85 else range(len(space.tools)))
    tool, mocks = space.tools[place], list(scenario.mocks)
    if len(tool.responses) > 1 and (rng.random() < 0.3 or not tool.faults):
        mocks[place] = replace(mocks[place], responses=[pick(rng, tool.responses)])
    else:
        mocks[place] = replace(mocks[place], faults=_faults(space, tool.faults, rng))
    return replace(scenario, mocks=mocks)


def _faults(space: Space, kinds: list[PlannedFault], rng: Random) -> list[PlannedFault]:
    """One fault or none. How likely a fault is does not matter here, only whether it is possible."""
    is_faulty = space.fault_rate == 1 or (space.fault_rate > 0 and rng.random() < 0.75)
    if not (kinds and is_faulty):
        return []
    evened = replace(space, persistent_prob=0.5) if 0 < space.persistent_prob < 1 else space
    return [evened.fault(rng, kinds)]
