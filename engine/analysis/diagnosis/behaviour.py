"""Reasons in what the agent said and did, which `triage` finds."""

from collections.abc import Iterator, Sequence

from tracestore.engine.analysis.diagnosis.classifiers import classify
from tracestore.engine.analysis.diagnosis.explanation import Clue, Counterfactual, Reason
from tracestore.engine.analysis.diagnosis.failure import UNKNOWN, Classifier, Failure
from tracestore.engine.analysis.diagnosis.reasons import Teller, answered, clues_of
from tracestore.engine.analysis.diagnosis.signs import Kind

_TOLD_BY_SIGNS = ("crash", "out_of_budget")
_REACTIONS = ("retry_storm", "fabrication")
"""To a failed call, so they would not have come about had it worked."""
_CONFIDENCE_MIN = 0.6

# The others are faults in how the agent is built.
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("fabrication", "stale_memory", "copied_corruption", "drift"), "informational"),
    "guess": "human_required",
    "policy_breach": "governance",
}


def behaviour(failure: Failure, teller: Teller, classifiers: Sequence[Classifier]) -> Iterator[Reason]:
    broken = {miss.seq for miss in failure.misses if miss.layer == "invariant"}
    for cause in classify(failure, classifiers):
        if cause.category in (UNKNOWN, *_TOLD_BY_SIGNS):
            continue
        is_reaction = cause.category in _REACTIONS or cause.seq in broken
        failures = teller.failures_before(cause.seq, cause.tool) if is_reaction and cause.seq else []
        fix = f"the agent is changed{f'. {cause.fix}' * bool(cause.fix)}".removesuffix(".")
        change = answered(failures[0]) if failures else Counterfactual(fix)
        yield Reason(
            _KINDS.get(cause.category, "structural"),
            cause.category.replace("_", " "),
            [*clues_of(failures), Clue(cause.seq, cause.evidence)],
            change,
            is_lead=cause.confidence < _CONFIDENCE_MIN and cause.seq not in broken,
        )
