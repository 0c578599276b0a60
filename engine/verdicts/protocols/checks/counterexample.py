"""Turn a raw witness into an account of where two processes part, step by step."""

from enum import StrEnum

import msgspec

from tracestore.engine.verdicts.protocols.checks.refinement import check_refinement
from tracestore.engine.verdicts.protocols.checks.results import (
    Events,
    Livelock,
    Play,
    ProcessVerdict,
    StableFailure,
    Witness,
)
from tracestore.engine.verdicts.protocols.phrases import after, one_of, only, sentence
from tracestore.engine.verdicts.protocols.processes.bounds import BoundReached
from tracestore.engine.verdicts.protocols.processes.semantics import system_of
from tracestore.engine.verdicts.protocols.processes.systems import TAU, Process, acceptances, closure, targets_by_event

_SIDES = ("the first", "the second")


class StepStatus(StrEnum):
    OK = "OK"
    VIOLATION = "VIOLATION"


class AnnotatedStep(msgspec.Struct, frozen=True):
    """An event, with what each side offered and the states that it could be in just before."""

    event: str
    status: StepStatus
    spec_available: frozenset[str]
    impl_available: frozenset[str]
    spec_states: frozenset[int]
    impl_states: frozenset[int]


class CounterexampleExplanation(msgspec.Struct, frozen=True):
    """Where two processes part, and what each could do on the way there."""

    summary: str
    annotated_trace: list[AnnotatedStep]
    divergence_point: int
    """The place of the event at fault, the trace's length if only what comes next differs, or -1 for a silent loop."""
    spec_allowed: frozenset[str]
    """Just before that point. For an equivalence, what either side allowed."""
    impl_attempted: str | None
    impl_refused: frozenset[str] | None
    failure_kind: str
    """trace, failures, divergence or equivalence."""
    raw_counterexample: Witness

    @property
    def trace(self) -> Events:
        return tuple(step.event for step in self.annotated_trace)


class _Follower:
    """Follows a trace through every state that it can lead to."""

    def __init__(self, process: Process, max_states: int | None) -> None:
        self._system = system_of(process, max_states)
        self._enter([self._system.initial])

    def _enter(self, states: list[int]) -> None:
        self.states = frozenset(found := closure(self._system, states, set()))
        self._targets = targets_by_event(self._system, found)
        self.offers = frozenset(self._targets)

    def do(self, event: str) -> None:
        if event not in self.offers:
            raise ValueError("the result is not one of these two processes")
        self._enter(self._targets[event])

    def can_refuse(self, events: frozenset[str]) -> bool:
        return any(map(events.isdisjoint, acceptances(self._system, self.states)))


class _SharedPath:
    """Both sides, taken along a witness as far as they agree."""

    def __init__(self, first: Process, second: Process, result: ProcessVerdict) -> None:
        if result.witness is None:
            why = "the check holds" if result.holds else f"the result is unknown: {result.unknown}"
            raise ValueError(f"there is nothing to explain, since {why}")
        self.witness = witness = result.witness
        self.first, self.second = _Follower(first, result.max_states), _Follower(second, result.max_states)
        self._steps: list[AnnotatedStep] = []
        self.shared: Events
        if isinstance(witness, Play):
            self.shared = tuple(event for _, _, event in witness.rounds[:-1] if event != TAU)
        else:
            self.shared = witness[:-1] if isinstance(witness, tuple) else witness.trace
        for event in self.shared:
            self._steps.append(self._step(event, StepStatus.OK))
            self.first.do(event)
            self.second.do(event)

    def _step(self, event: str, status: StepStatus) -> AnnotatedStep:
        first, second = self.first, self.second
        return AnnotatedStep(event, status, first.offers, second.offers, first.states, second.states)

    def explanation(self, kind: str, what: str, attempted: str | None = None) -> CounterexampleExplanation:
        return CounterexampleExplanation(
            summary=sentence(f"{after(self.shared)}, {what}"),
            annotated_trace=self._steps + ([] if attempted is None else [self._step(attempted, StepStatus.VIOLATION)]),
            divergence_point=-1 if kind == "divergence" else len(self.shared),
            spec_allowed=self.first.offers | self.second.offers if kind == "equivalence" else self.first.offers,
            impl_attempted=attempted,
            impl_refused=self.witness.refusals if isinstance(self.witness, StableFailure) else None,
            failure_kind=kind,
            raw_counterexample=self.witness,
        )


def explain_refinement_failure(spec: Process, impl: Process, result: ProcessVerdict) -> CounterexampleExplanation:
    """The account of a failed `check_refinement`. Raises `ValueError` if that held or is unknown."""
    walk = _SharedPath(spec, impl, result)
    match walk.witness:
        case (*_, event) if event in walk.second.offers - walk.first.offers:
            what = f"the implementation does {event}, where the specification allows {only(walk.first.offers)}"
            return walk.explanation("trace", what, event)
        case StableFailure(refusals=refusals):
            return walk.explanation("failures", _refusal("the implementation", "the specification", refusals))
        case Livelock():
            what = "the implementation can take silent steps for ever, and the specification cannot"
            return walk.explanation("divergence", what)
    raise ValueError("the result is not that of a refinement between these two processes")


def explain_equivalence_failure(p: Process, q: Process, result: ProcessVerdict) -> CounterexampleExplanation:
    """The account of a failed `check_equivalence`. Raises `ValueError` if that held or is unknown."""
    walk = _SharedPath(p, q, result)
    witness = walk.witness
    if isinstance(witness, StableFailure):
        side = int(walk.second.can_refuse(witness.refusals))
        return walk.explanation("equivalence", _refusal(_SIDES[side], _SIDES[1 - side], witness.refusals))
    event = ""
    if isinstance(witness, Play):
        event = witness.rounds[-1].event
    elif isinstance(witness, tuple):
        event = witness[-1]
    if event in walk.first.offers ^ walk.second.offers:
        side = int(event in walk.second.offers)
        others = (walk.second, walk.first)[side].offers
        what = f"{_SIDES[side]} can do {event}, where {_SIDES[1 - side]} allows {only(others)}"
        return walk.explanation("equivalence", what, event)
    if not isinstance(witness, Play):
        raise ValueError("the result is not that of an equivalence between these two processes")
    states, side, event = witness.rounds[-1]
    able = f"{_SIDES[side]} can {'take a silent step' if event == TAU else f'do {event}'} in its state {states[side]}"
    return walk.explanation("equivalence", f"{able}, and {_SIDES[1 - side]} cannot in its state {states[1 - side]}")


def _refusal(one: str, other: str, refusals: frozenset[str]) -> str:
    if not refusals:
        return f"{one} can come to rest, where {other} only ever takes silent steps"
    return f"{one} can refuse {one_of(refusals, 'and')}, where {other} must accept {one_of(refusals)}"


def find_minimal_counterexample(
    spec: Process,
    impl: Process,
    max_trace_length: int | None = None,
    *,
    model: str = "traces",
    max_states: int | None = None,
) -> CounterexampleExplanation | None:
    """A shortest counterexample, or None if the refinement holds. A search that reaches a bound raises `Unknown`."""
    result = check_refinement(spec, impl, model, max_states=max_states, max_trace_length=max_trace_length)
    if result.holds is None:
        raise BoundReached(result.unknown)
    return None if result.holds else explain_refinement_failure(spec, impl, result)
