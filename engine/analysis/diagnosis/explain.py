"""Explain one run from its log alone."""

from collections.abc import Sequence

from tracestore.dialects.neutral import objects
from tracestore.engine.analysis.diagnosis.causes import UNKNOWN, category_of
from tracestore.engine.analysis.diagnosis.classifiers import classify
from tracestore.engine.analysis.diagnosis.explanation import Explanation, Reason, Stated
from tracestore.engine.analysis.diagnosis.failure import Classifier
from tracestore.engine.analysis.diagnosis.judged_runs import JudgedRuns
from tracestore.engine.analysis.diagnosis.observations import observed
from tracestore.engine.analysis.diagnosis.reasons import ReasonWriter
from tracestore.engine.analysis.diagnosis.signs import BLOCKED, signs
from tracestore.engine.analysis.family import family
from tracestore.engine.verdicts.criteria import criterion
from tracestore.engine.verdicts.findings import Finding
from tracestore.engine.verdicts.judgement import Judgement
from tracestore.engine.verdicts.rules import Rules
from tracestore.events.gaps import TEST
from tracestore.store import Store
from tracestore.traces import Trace
from tracestore.traces.proposals import join_proposals, stated_explanation
from tracestore.values import to_text


def explain_run(store: Store, trace: Trace, rules: Rules, classifiers: Sequence[Classifier]) -> Explanation:
    """Why a run failed, as far as its log shows. Nothing is run again, so `test` is left empty."""
    verdict = Judgement(store, [trace.id], rules).of(trace)
    passed = verdict.passed
    writer = ReasonWriter(trace)
    reasons = writer.of_signs([sign for sign in signs(store, trace.id) if not passed or sign.category in BLOCKED])
    if passed is False:
        judged = JudgedRuns(store, store.selected([trace.id]), rules)
        judged.read([trace.id])
        failure = judged.failure(trace, min(judged.by_run[trace.id], key=lambda one: one.passed is not False))
        for cause in classify(failure, classifiers):
            if cause.category != UNKNOWN and not category_of(cause).is_ending:  # The signs have told the ending.
                reasons.append(writer.of_cause(cause, failure.misses))
        reasons.sort(key=lambda reason: reason.is_lead)
    reasons, stated = _distinct(reasons), _stated(trace)
    failed_test = passed is False and verdict.wording == f"score {TEST}"
    return Explanation(
        run_id=trace.id,
        failed=None if passed is None else not passed,
        basis=verdict.wording,
        failed_on=list(verdict.findings),
        kind=None if passed else _kind(reasons, stated),
        reasons=reasons,
        stated=stated,
        passed_by=criterion(verdict) if passed else None,
        troubled_children=_troubled_children(store, trace, rules),
        observed=observed(trace) if failed_test and all(reason.is_lead for reason in reasons) else [],
    )


def _kind(reasons: list[Reason], stated: Stated | None) -> str | None:
    if reasons:
        return reasons[0].kind
    return stated.kind if stated else None


def _distinct(reasons: list[Reason]) -> list[Reason]:
    """The reasons that show some evidence which no earlier one does."""
    kept, shown = [], set[Finding]()
    for reason in reasons:
        if not shown.issuperset(reason.evidence):
            kept.append(reason)
            shown.update(reason.evidence)
    return kept


def _stated(trace: Trace) -> Stated | None:
    if (state := stated_explanation(trace.stored)) is None:
        return None
    told = state.data["explanation"]
    cause = ": ".join(to_text(told[key]) for key in ("title", "description") if told.get(key))
    evidence = [to_text(one.get("description", one)) for one in objects(told.get("evidence"))]
    return Stated(state.seq, told["kind"], cause, evidence, told.get("counterfactual"))


def _troubled_children(store: Store, trace: Trace, rules: Rules) -> list[str]:
    children = family(store, trace)[1:]
    judged = Judgement(store, [child.id for child in children], rules).verdicts if children else {}
    return [
        child.id
        for child in children
        if judged[child.id].passed is False
        or any(one.is_refused and not one.made_good for one in join_proposals(child.stored))
    ]
