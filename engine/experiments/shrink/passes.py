"""Ways to make a scenario simpler. Each tries only simpler ones, so shrinking ends.

Simpler means, in order: fewer faults; faults of an earlier kind, at an earlier call, not persistent and with no detail;
fewer mocks and responses; a shorter task.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from tracestore.engine.scenarios.faults import MODEL_FAULTS, TOOL_FAULTS
from tracestore.engine.scenarios.scenario import EVERY_CALL, MODEL, PlannedFault, Scenario
from tracestore.engine.scenarios.space import Space
from tracestore.traces import Trace
from tracestore.traces.calls import LOST_REPLY
from tracestore.values import canonical, encode

T = TypeVar("T")

_POSITIONS_MAX = 8


class ShrinkState(Protocol):
    """What a pass needs of the shrinker."""

    best: Scenario
    trace: Trace
    """A failing run of the best."""
    space: Space | None

    def accept(self, candidate: Scenario) -> bool:
        """Make the candidate the best, if it fails for the same reason. Returns whether it did."""

    def accept_if_fair(self, candidate: Scenario) -> bool:
        """As `accept`, unless the change would make the agent fail with no fault at all."""

    @property
    def is_about_repeating(self) -> bool:
        """Whether the failure is one of retries or budgets, which no single fault is likely to keep up."""

    @property
    def may_reword(self) -> bool:
        """Whether something would show it if a shorter task were one that no agent could do."""


def shorten(items: Sequence[T], accept: Callable[[list[T]], bool], length_min: int = 0) -> list[T]:
    """Delete stretches, long ones first, until no single item can go."""
    kept, size = list(items), max(len(items) // 2, 1)
    while True:
        before, start = len(kept), len(kept)
        while start > 0:
            stop, start = start, max(start - size, 0)
            if len(rest := kept[:start] + kept[stop:]) >= length_min and accept(rest):
                kept = rest
        if size == 1 and len(kept) == before:
            return kept
        size = max(size // 2, 1)


def fewer_faults(state: ShrinkState) -> None:
    shorten(list(state.best.faults()), lambda faults: state.accept(state.best.with_faults(faults)))


def plainer_faults(state: ShrinkState) -> None:
    for place in range(len(list(state.best.faults()))):
        while any(state.accept(candidate) for candidate in _with_plainer_fault(state, place)):
            pass


def _with_plainer_fault(state: ShrinkState, place: int) -> Iterator[Scenario]:
    faults = list(state.best.faults())
    target, fault = faults[place]
    calls_hit = 1 if state.is_about_repeating else _calls_hit(state.trace, target, fault)
    for plainer in _plainer(fault, _kinds(state.space, target), calls_hit):
        yield state.best.with_faults([*faults[:place], (target, plainer), *faults[place + 1 :]])


def _plainer(fault: PlannedFault, kinds: list[str], calls_hit: int) -> Iterator[PlannedFault]:
    # No other kind lets the tool act. In place of a lost reply, one would turn "paid twice" into "never paid".
    for kind in kinds[: kinds.index(fault.kind)] if fault.kind in kinds and fault.kind != LOST_REPLY else ():
        yield replace(fault, kind=kind, detail=None)
    if fault.at_call == EVERY_CALL:
        positions = [*range(min(calls_hit, _POSITIONS_MAX)), max(calls_hit - 1, 0)]
    else:
        positions = [place for place in (0, fault.at_call // 2, fault.at_call - 1) if 0 <= place < fault.at_call]
    yield from (replace(fault, at_call=position) for position in positions)
    if fault.detail is not None:
        yield replace(fault, detail=None)
    if fault.outlasts_retries:
        yield replace(fault, outlasts_retries=False)


def _kinds(space: Space | None, target: str) -> list[str]:
    """The kinds of fault that the space allows the target, the simplest first."""
    if space is None:
        return list(MODEL_FAULTS if target == MODEL else TOOL_FAULTS)
    possible = space.model_faults if target == MODEL else [f for t in space.tools if t.name == target for f in t.faults]
    return [kind for kind in (*TOOL_FAULTS, *MODEL_FAULTS) if any(fault.kind == kind for fault in possible)]


def _calls_hit(trace: Trace, target: str, planned: PlannedFault) -> int:
    return sum((fault.target, fault.kind) == (target, planned.kind) for fault in trace.faults)


def plainer_world(state: ShrinkState) -> None:
    """Simplify the mocks and the task: together if that works, which takes two runs in place of four."""
    task, plainest = state.best.task, _with_spares(_with_one_response(state), state.trace)
    tasks = _shorter_tasks(task, state)
    if tasks and state.accept_if_fair(replace(plainest, task=tasks[0])):
        return
    if not state.accept_if_fair(plainest):
        state.accept(_with_spares(state.best, state.trace))
        for place in range(len(state.best.mocks)):
            _fewer_responses(state, place)
    if any(state.accept_if_fair(replace(state.best, task=shorter)) for shorter in tasks):
        return
    if isinstance(task, str) and state.may_reword:
        shorten(task.split(), lambda kept: state.accept_if_fair(replace(state.best, task=" ".join(kept))), 1)


def _with_one_response(state: ShrinkState) -> Scenario:
    """The best scenario with one response for each mock. With none, an agent would fail for another reason."""
    made, mocks = [(call.tool, call.args) for call in state.trace.tool_calls], []
    for mock in state.best.mocks:
        recorded = [call for call in mock.recorded if (mock.tool, call.args) in made]
        responses = mock.responses[:1] or [call.response for call in mock.recorded[:1]]
        if responses and (source := mock.recorded_as(responses[0])) and source not in recorded:
            recorded.append(source)  # Or its answer, given to some other call, would no longer be known for a guess.
        mocks.append(replace(mock, responses=responses, recorded=recorded))
    return replace(state.best, mocks=mocks)


def _with_spares(scenario: Scenario, trace: Trace) -> Scenario:
    called = {call.tool for call in trace.tool_calls}
    idle = [mock for mock in scenario.mocks if mock.tool not in called and not mock.faults]
    mocks = [mock for mock in scenario.mocks if mock.tool in called or mock.faults]
    return replace(scenario, mocks=mocks, spare=[*scenario.spare, *idle])


def _fewer_responses(state: ShrinkState, place: int) -> None:
    def accept(responses: list[Any]) -> bool:
        mocks = list(state.best.mocks)
        mocks[place] = replace(mocks[place], responses=responses)
        return state.accept_if_fair(replace(state.best, mocks=mocks))

    shorten(state.best.mocks[place].responses, accept, length_min=1)


def _shorter_tasks(task: Any, state: ShrinkState) -> list[Any]:
    """At most one task that is shorter. It is never empty, which no agent could do."""

    def size(value: Any) -> int:
        return len(canonical(encode(value)))

    others = sorted(state.space.tasks if state.space else (), key=size)[:1]
    first_word = task.split()[:1] if isinstance(task, str) and state.may_reword else []
    return [other for other in (*first_word, *others) if size(other) < size(task)][:1]


# Those that mostly succeed come first, since a success has every earlier failure tried again.
PASSES = (fewer_faults, plainer_world, plainer_faults)
