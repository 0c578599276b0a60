"""Whether two processes are the same: in their traces, in their failures, or step for step."""

from collections.abc import Iterator

from tracestore.engine.verdicts.protocols.checks.bisimulation import winning_play
from tracestore.engine.verdicts.protocols.checks.refinement import refusal_beyond
from tracestore.engine.verdicts.protocols.checks.results import ProcessVerdict, Witness, conclude, require_model
from tracestore.engine.verdicts.protocols.checks.search import Fault, first_fault
from tracestore.engine.verdicts.protocols.processes.bounds import Allowance
from tracestore.engine.verdicts.protocols.processes.normal import NormalForm
from tracestore.engine.verdicts.protocols.processes.semantics import system_of
from tracestore.engine.verdicts.protocols.processes.systems import Process, System

EQUIVALENCE_MODELS = ("traces", "failures", "strong", "weak")

_Place = tuple[int, int] | None
"""The node of each side, unless only one has the trace."""


def check_equivalence(
    p: Process, q: Process, model: str = "traces", *, max_states: int | None = None, max_trace_length: int | None = None
) -> ProcessVerdict:
    """Whether `p` and `q` behave the same in this model."""
    require_model(model, EQUIVALENCE_MODELS)

    def systems() -> tuple[System, System]:
        return system_of(p, max_states), system_of(q, max_states)

    def difference(allowance: Allowance) -> Witness | None:
        left, right = (NormalForm(system, max_states) for system in systems())
        start: _Place = left.START, right.START
        seen = {start}
        allowance.take_states(1)

        def onward(place: _Place) -> Iterator[tuple[str, _Place]]:
            ours, theirs = (left.after(place[0]), right.after(place[1])) if place else ({}, {})
            for event in sorted(ours.keys() | theirs.keys()):
                if event not in ours or event not in theirs:
                    yield event, None
                elif (pair := (ours[event], theirs[event])) not in seen:
                    seen.add(pair)
                    allowance.take_states(1)
                    yield event, pair

        def fault_at(place: _Place) -> Fault | None:
            if place is None:
                return tuple
            if model != "failures":
                return None
            ours, theirs = left.acceptances(place[0]), right.acceptances(place[1])
            return None if ours == theirs else refusal_beyond(theirs, ours) or refusal_beyond(ours, theirs)

        return first_fault(start, onward, fault_at, max_trace_length)

    if model in ("traces", "failures"):
        return conclude(model, max_states, difference)
    verdict = conclude(
        model, max_states, lambda bound: winning_play(systems(), model == "weak", bound, max_trace_length)
    )
    # Bisimulation needs every state. A trace that only one side has refutes it too, and is found on the fly.
    if verdict.holds is None and (by_traces := conclude(model, max_states, difference)).holds is False:
        return by_traces
    return verdict
