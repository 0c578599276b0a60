"""Explain one run."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tracestore.arguments import StrPath, VolatileRule, as_list
from tracestore.dialects.neutral import objects
from tracestore.engine.analysis.diagnosis.attempts import Attempts, invariant_misses
from tracestore.engine.analysis.diagnosis.behaviour import behaviour
from tracestore.engine.analysis.diagnosis.explanation import Clue, Explanation, Reason, Stated
from tracestore.engine.analysis.diagnosis.failure import Failure, blinded
from tracestore.engine.analysis.diagnosis.reasons import Teller
from tracestore.engine.analysis.diagnosis.signs import signs
from tracestore.engine.experiments.counterfactual import Leave, experiment
from tracestore.engine.experiments.repro import rules_of
from tracestore.engine.running.replay.replay import family
from tracestore.engine.scenarios.setting import DEADLINE_S
from tracestore.engine.support.text import exact
from tracestore.engine.verdicts.invariants.builtin import Invariant, name_of
from tracestore.engine.verdicts.outcomes import BY_INVARIANTS, outcomes
from tracestore.engine.verdicts.spec import Spec, load_spec
from tracestore.errors import InputError
from tracestore.events import Score
from tracestore.store import Store
from tracestore.traces import Trace
from tracestore.traces.proposals import dockets, stated_explanation
from tracestore.values import to_text

_NO_RESULT: Any = object()


def explain(
    store: Store,
    run: str,
    command: Sequence[str] = (),
    *,
    spec: StrPath | None = None,
    invariants: Sequence[str] = (),
    score: str | None = None,
    test: bool = False,
    result: Any = _NO_RESULT,
    allow: Iterable[str] = (),
    live_tools: bool = False,
    network: Iterable[str] = (),
    sandbox: bool = True,
    max_live_calls: int | None = None,
    volatile: Iterable[VolatileRule] = (),
    deadline_s: float = DEADLINE_S,
    announce: Callable[[str], None] = lambda line: None,
) -> Explanation:
    """Why a run failed. With `test`, a fork tries the first reason's counterfactual, under the later options."""
    trace = store.trace(run)
    rules, chosen, notes = _rules_or_defaults(trace, spec, invariants)
    passed, basis, _ = outcomes(store, [trace.id], chosen, score)[trace.id]
    teller = Teller(trace)
    reasons = list(teller.reasons([sign for sign in signs(store, trace.id) if not passed or sign.name == "blocked"]))
    failed_on = []
    if passed is False:
        failure = _failure(store, trace, basis, chosen)
        failed_on = _scored(trace, basis) + [Clue(one.seq, f"{one.check}: {one.detail}") for one in failure.misses]
        reasons = sorted([*reasons, *behaviour(failure, teller, rules.classifiers)], key=lambda one: one.is_lead)
    reasons, stated = _distinct(reasons), _stated(trace)
    kind = None if passed else reasons[0].kind if reasons else stated.kind if stated else None
    found = Explanation(trace.id, None if passed is None else not passed, basis, failed_on, kind, reasons, stated)
    found.troubled_children, found.notes = _troubled_children(store, trace, chosen), notes
    if reasons:
        given, volatile = [] if result is _NO_RESULT else [result], [*rules.volatile, *as_list(volatile)]
        leave = Leave(
            command, given, as_list(allow), live_tools, max_live_calls, volatile, deadline_s, as_list(network), sandbox
        )
        found.test = experiment(store, trace, reasons[0].counterfactual, chosen, leave, announce if test else None)
    return found


def _rules_or_defaults(
    trace: Trace, spec: StrPath | None, names: Sequence[str]
) -> tuple[Spec, Sequence[Invariant], list[str]]:
    """A campaign's run can be explained without its target, which may be gone or a stranger's. A note says so."""
    try:
        rules, invariants = rules_of(trace, None if spec is None else str(spec), names)
        # A scenario's expectations are weighed apart, since they may assume a fault that a fork takes away.
        return rules, [one for one in invariants if name_of(one) != "meets_its_scenario"], []
    except InputError as error:
        if spec is not None:
            raise
        rules = load_spec(None)
        return rules, rules.choose(names), [f"its campaign's invariants were not used: {error}"]


def _failure(store: Store, trace: Trace, basis: str, invariants: Sequence[Invariant]) -> Failure:
    attempts = Attempts(store, [trace.id], None, invariants)
    attempt = attempts.by_run[trace.id][0]
    misses = invariant_misses(trace, invariants) if basis == BY_INVARIANTS else []
    return blinded(trace, attempt.expected, misses or attempt.misses, attempts.siblings(attempt))


def _distinct(reasons: list[Reason]) -> list[Reason]:
    """Without those that show no event of their own."""
    kept, shown = [], set[Clue]()
    for reason in reasons:
        if not shown.issuperset(reason.evidence):
            kept.append(reason)
            shown.update(reason.evidence)
    return kept


def _scored(trace: Trace, basis: str) -> list[Clue]:
    """The score or the label that decided, if one did."""
    given = [score for score in trace.of_type(Score) if score.name == basis.removeprefix("score ")]
    if not given:
        return []
    last = given[-1]
    by, note = f", by {last.by}" if last.by else "", f": {last.note}" if last.note else ""
    return [Clue(last.seq, f"{last.name} = {exact(last.value)}{by}{note}")]


def _stated(trace: Trace) -> Stated | None:
    if (state := stated_explanation(trace.stored)) is None:
        return None
    told = state.data["explanation"]
    cause = ": ".join(to_text(told[key]) for key in ("title", "description") if told.get(key))
    evidence = [to_text(one.get("description", one)) for one in objects(told.get("evidence"))]
    return Stated(state.seq, told["kind"], cause, evidence, told.get("counterfactual"))


def _troubled_children(store: Store, trace: Trace, invariants: Sequence[Invariant]) -> list[str]:
    children = family(store, trace)[1:]
    judged = outcomes(store, [child.id for child in children], invariants) if children else {}
    return [
        child.id
        for child in children
        if judged[child.id].passed is False
        or any(one.verdict not in ("approved", None) and not one.made_good for one in dockets(child.stored))
    ]
