"""Changes in what runs cost and in what they cover. These are shown, and decide nothing."""

from collections.abc import Sequence
from statistics import fmean

from tracestore.engine.analysis.comparison.results import CoverageChange, MeasureChange
from tracestore.engine.analysis.comparison.sides import ScenarioKey, Side
from tracestore.engine.verdicts.coverage.measurement import Coverage

_COLUMNS = {
    "cost": "cost",
    "cost_usd": "whole.cost_usd",
    "unpriced_calls": "whole.unpriced_calls",
    "cost_calls": "cost_calls",
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "model_calls": "n_model_calls",
    "tool_calls": "n_tool_calls",
    "model_latency_ms": "latency_ms",
    "duration_ms": "duration_ms",
}


def measure_changes(base: Side, candidate: Side, paired: Sequence[ScenarioKey]) -> dict[str, MeasureChange]:
    """Each measure's change, scenario by scenario, so that more runs of a costly one do not look like a change."""
    before, after, changes = _means(base, paired), _means(candidate, paired), {}
    for name in _COLUMNS:
        if both := [(a[name], b[name]) for a, b in zip(before, after, strict=True) if name in a and name in b]:
            higher, lower = sum(b > a for a, b in both), sum(b < a for a, b in both)
            changes[name] = MeasureChange(
                fmean(a for a, _ in both), fmean(b for _, b in both), len(both), higher, lower
            )
    # Unpriced calls are shown only to say what the dollars leave out.
    means = (*before, *after)
    if not any("cost_usd" in one for one in means) or not any(one.get("unpriced_calls") for one in means):
        changes.pop("unpriced_calls", None)
    return changes


def _means(side: Side, paired: Sequence[ScenarioKey]) -> list[dict[str, float]]:
    query = f"""
        SELECT run_id, outer_run_id, {", ".join(_COLUMNS.values())} FROM runs JOIN run_costs AS whole USING (run_id)
        LEFT JOIN (SELECT run_id, avg(latency_ms) AS latency_ms FROM model_calls GROUP BY run_id) USING (run_id)"""
    trials = [side.groups[key].passing + side.groups[key].failing for key in paired]
    compared, rows = {run_id for run_ids in trials for run_id in run_ids}, {}
    for run_id, outer, *values in side.selection.sql(query):
        rows[run_id] = dict(zip(_COLUMNS, values, strict=True))
        if outer in compared:  # Its dollars are among that run's.
            rows[run_id] |= {"cost_usd": None, "unpriced_calls": None}

    def means(run_ids: Sequence[str]) -> dict[str, float]:
        columns = {name: [rows[one][name] for one in run_ids if rows[one][name] is not None] for name in _COLUMNS}
        if any(columns["unpriced_calls"]):  # A move to a model with no price must not look like a saving.
            columns["cost_usd"] = []
        return {name: fmean(known) for name, known in columns.items() if known}

    return list(map(means, trials))


def coverage_change(base: Coverage, candidate: Coverage) -> CoverageChange:
    unmeasured = sorted({one.group for one in (*base.unknown, *candidate.unknown)})

    def only_in(own: Coverage, other: Coverage) -> list[str]:
        holes = ((group, one) for group, bins in other.holes.items() if group not in unmeasured for one in bins)
        return [f"{group}: {one}" for group, one in holes if own.bins[group][one]]

    lost, gained = only_in(base, candidate), only_in(candidate, base)
    return CoverageChange(base.hit, candidate.hit, base.total, lost, gained, unmeasured)
