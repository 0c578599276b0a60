"""Narrow a selection of runs by what only the log can tell."""

from typing import TYPE_CHECKING

from tracestore import InputError, Store

if TYPE_CHECKING:
    from tracestore.engine import Spec

OUTCOMES = {"passed": True, "failed": False, "unknown": None}


def holding(store: Store, run_ids: list[str], text: str) -> list[str]:
    found = set(store.containing(text))
    return [run_id for run_id in run_ids if run_id in found]


def with_outcome(store: Store, run_ids: list[str], outcome: str, spec: "Spec") -> list[str]:
    from tracestore.engine.verdicts.outcomes import outcomes

    if outcome not in OUTCOMES:
        raise InputError(f"there is no outcome {outcome!r}: choose from {', '.join(OUTCOMES)}")
    judged = outcomes(store, run_ids, spec.invariants)
    return [run_id for run_id in run_ids if judged[run_id].passed is OUTCOMES[outcome]]
