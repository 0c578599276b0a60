"""Refinement: the implementation's states are walked beside the specification's normal form."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from tracestore.engine.verdicts.protocols.checks.results import (
    Livelock,
    ProcessVerdict,
    StableFailure,
    Witness,
    conclude,
    require_model,
)
from tracestore.engine.verdicts.protocols.checks.search import Fault, first_fault
from tracestore.engine.verdicts.protocols.processes.bounds import Allowance
from tracestore.engine.verdicts.protocols.processes.normal import NormalForm
from tracestore.engine.verdicts.protocols.processes.semantics import system_of
from tracestore.engine.verdicts.protocols.processes.systems import (
    Process,
    acceptances,
    closure,
    silent_loop,
    targets_by_event,
)

REFINEMENT_MODELS = ("traces", "failures", "failures-divergence")

_Place = tuple[int | None, list[int]]
"""The specification's node, if it has the trace, and the implementation's states that are new beside that node."""


def check_refinement(
    spec: Process,
    impl: Process,
    model: str = "traces",
    *,
    max_states: int | None = None,
    max_trace_length: int | None = None,
) -> ProcessVerdict:
    """Whether `impl` does only what `spec` may."""
    require_model(model, REFINEMENT_MODELS)
    spec_system, system = system_of(spec, max_states), system_of(impl, max_states)
    sees_refusals, sees_divergence = model != "traces", model == "failures-divergence"

    def search(allowance: Allowance) -> Witness | None:
        normal = NormalForm(spec_system, max_states)
        seen: defaultdict[int, set[int]] = defaultdict(set)

        def enter(node: int, states: list[int]) -> list[int]:
            if sees_divergence and normal.diverges(node):  # From here on, anything goes.
                return []
            allowance.take_states(len(new := closure(system, states, seen[node])))
            return new

        def onward(place: _Place) -> Iterator[tuple[str, _Place]]:
            node, states = place
            if node is None or not (targets := targets_by_event(system, states)):
                return
            allowed = normal.after(node)
            for event in sorted(targets):
                if (further := allowed.get(event)) is None:
                    yield event, (None, [])
                elif new := enter(further, targets[event]):
                    yield event, (further, new)

        def fault_at(place: _Place) -> Fault | None:
            node, states = place
            if node is None:
                return tuple
            # What was seen before is closed under silent steps and has no loop, so any loop is among the new states.
            if sees_divergence and (loop := silent_loop(system, states)):
                return partial(Livelock, loop=loop)
            return refusal_beyond(acceptances(system, states), normal.acceptances(node)) if sees_refusals else None

        start: _Place = normal.START, enter(normal.START, [system.initial])
        return first_fault(start, onward, fault_at, max_trace_length)

    return conclude(model, max_states, search)


def refusal_beyond(offers: Iterable[frozenset[str]], required: frozenset[frozenset[str]]) -> Fault | None:
    """The failure of an offer that holds none of the required ones, and so refuses something of each, if any does."""
    if not (poor := [offer for offer in offers if not any(map(offer.issuperset, required))]):
        return None
    return partial(
        StableFailure, refusals=frozenset[str]().union(*required) - min(poor, key=lambda o: (len(o), sorted(o)))
    )
