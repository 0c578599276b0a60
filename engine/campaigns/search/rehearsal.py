"""Imagine a run: the learned behaviour, in a scenario's world and under its budgets."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from msgspec.structs import replace

from tracestore import dialects
from tracestore.engine.campaigns.search.behaviour import Behaviour, Move, Tracker, token
from tracestore.engine.scenarios import faults
from tracestore.engine.scenarios.scenario import MODEL, PlannedFault, Scenario, fault_at, to_plain
from tracestore.errors import ToolError
from tracestore.events import (
    Event,
    Fault,
    ModelCalled,
    ModelReturned,
    RunEnded,
    RunStarted,
    ScenarioGiven,
    State,
    ToolCalled,
    ToolReturned,
)
from tracestore.events.vocabulary import CALLS
from tracestore.traces import Trace
from tracestore.traces.costs import charge_of

_CALLS_MAX = 60


class _RehearsedStep(NamedTuple):
    move: Move
    fault: PlannedFault | None = None
    result: Any = None
    error: ToolError | None = None
    is_called: bool = False


class Rehearsal(NamedTuple):
    """The run that the learned behaviour predicts for a scenario."""

    scenario: Scenario
    steps: list[_RehearsedStep]
    reason: str
    cost: float
    cost_unit: str | None
    tracker: Tracker
    guesses: int
    """How many of its moves are in situations that the agent has not been seen in."""
    path: Hashable
    """A key that is equal for rehearsals that would give the same trace, but for the length of their latencies."""


def new_tracker(scenario: Scenario) -> Tracker:
    on_model = tuple((fault.kind, fault.at_call, fault.outlasts_retries) for fault in scenario.model_faults)
    return Tracker(token(scenario.task), on_model, scenario.budgets)


def rehearse(behaviour: Behaviour, scenario: Scenario, *, is_priced: bool) -> Rehearsal:
    mocks, tracker = {mock.tool: mock for mock in scenario.mocks}, new_tracker(scenario)
    steps: list[_RehearsedStep] = []
    path: list[Hashable] = [tracker.features[name] for name in ("task", "model", "budgets")]
    cost, clock_ms, guesses = 0.0, 0.0, 0
    while True:
        move, is_known = behaviour.predict(tracker)
        guesses += not is_known
        charged = sum(_cost(event, is_priced) for event in move.events)
        cost += charged
        reason = "budget_cost" if charged and cost >= scenario.budgets.max_cost else move.ending
        reason = reason or scenario.budgets.spent(len(steps), cost, clock_ms)
        if reason or move.tool not in mocks or len(steps) == _CALLS_MAX:
            reason = reason or ("budget_steps" if move.tool in mocks else "aborted")
            steps.append(_RehearsedStep(move))
            unit = None if is_priced else CALLS
            return Rehearsal(scenario, steps, reason, cost, unit, tracker, guesses, (*path, move, reason))
        mock, number = mocks[move.tool], tracker.calls.get(move.tool, 0)
        result, error = mock.response(number, move.args), None
        if fault := fault_at(mock.faults, number):
            clock_ms += faults.delay_ms(fault.kind, fault.detail) or 0
            try:
                result = faults.tool_answer(fault.kind, fault.detail, mock.tool, result)
            except ToolError as failure:
                result, error = None, failure
        cost += not is_priced
        tracker.step(mock.tool, kind := fault.kind if fault else None, error is not None, value := token(result))
        steps.append(_RehearsedStep(move, fault, result, error, True))
        path += (move, kind, value)


def _cost(event: Event, is_priced: bool) -> float:
    if amount := charge_of(event):
        return amount
    if type(event) is ModelCalled:
        return not (is_priced or dialects.named(event.dialect).operation)
    return (event.cost or 0) if type(event) is ModelReturned else 0


def imagined(rehearsal: Rehearsal, *, asks_model: bool) -> Trace:
    """A trace that any coverage model can be applied to. It is never logged."""
    scenario = rehearsal.scenario
    events: list[Event] = [
        RunStarted(origin="campaign", task=scenario.task),
        ScenarioGiven(scenario=to_plain(scenario)),
    ]
    events += [Fault(call_id="", target=MODEL, kind=fault.kind) for fault in scenario.model_faults if asks_model]
    for number, (move, fault, result, error, is_called) in enumerate(rehearsal.steps):
        is_cut_off = not is_called and rehearsal.reason != move.ending
        events += [event for event in move.events if not is_cut_off or type(event) is State]
        if is_called and move.tool:
            call_id, delay_ms = str(number), faults.delay_ms(fault.kind, fault.detail) if fault else None
            events.append(ToolCalled(call_id=call_id, tool=move.tool, args=move.args))
            if fault:
                events.append(Fault(call_id=call_id, target=move.tool, kind=fault.kind, delay_ms=delay_ms))
            text = f"{type(error).__name__}: {error}" if error else None
            events.append(
                ToolReturned(call_id=call_id, ok=not error, result=result, error=text, latency_ms=delay_ms or 0)
            )
    events.append(RunEnded(reason=rehearsal.reason, cost=rehearsal.cost, cost_unit=rehearsal.cost_unit, duration_ms=0))
    return Trace([replace(event, seq=seq) for seq, event in enumerate(events)])
