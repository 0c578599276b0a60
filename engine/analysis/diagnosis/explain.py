"""Explain one run from its log alone."""

from collections.abc import Sequence

from tracestore.dialects.neutral import objects
from tracestore.engine.analysis.diagnosis.attempts import Attempts, invariant_misses
from tracestore.engine.analysis.diagnosis.behaviour import behaviour
from tracestore.engine.analysis.diagnosis.explanation import Clue, Explanation, Reason, Stated
from tracestore.engine.analysis.diagnosis.failure import Classifier, Failure, blinded
from tracestore.engine.analysis.diagnosis.reasons import Teller
from tracestore.engine.analysis.diagnosis.signs import signs
from tracestore.engine.analysis.family import family
from tracestore.engine.support.text import exact
from tracestore.engine.verdicts.invariants.builtin import Invariant
from tracestore.engine.verdicts.outcomes import BY_INVARIANTS, outcomes
from tracestore.events import Score
from tracestore.store import Store
from tracestore.traces import Trace
from tracestore.traces.proposals import dockets, stated_explanation
from tracestore.values import to_text


def explain_run(
    store: Store, trace: Trace, invariants: Sequence[Invariant], classifiers: Sequence[Classifier], score: str | None
) -> Explanation:
    """Why a run failed, as far as its log shows. Nothing is run again, so `test` is left empty."""
    passed, basis, _ = outcomes(store, [trace.id], invariants, score)[trace.id]
    teller = Teller(trace)
    reasons = list(teller.reasons([sign for sign in signs(store, trace.id) if not passed or sign.name == "blocked"]))
    failed_on = []
    if passed is False:
        failure = _failure(store, trace, basis, invariants)
        failed_on = _scored(trace, basis) + [Clue(one.seq, f"{one.check}: {one.detail}") for one in failure.misses]
        reasons = sorted([*reasons, *behaviour(failure, teller, classifiers)], key=lambda one: one.is_lead)
    reasons, stated = _distinct(reasons), _stated(trace)
    kind = None if passed else reasons[0].kind if reasons else stated.kind if stated else None
    found = Explanation(trace.id, None if passed is None else not passed, basis, failed_on, kind, reasons, stated)
    found.troubled_children = _troubled_children(store, trace, invariants)
    return found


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
