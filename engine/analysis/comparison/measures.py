"""Changes in what runs cost and in what they cover. These are shown, and decide nothing."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from tracestore.engine.analysis.comparison.results import CoverageChange, MeasureChange
from tracestore.engine.analysis.comparison.sides import ScenarioKey, Side
from tracestore.engine.verdicts.coverage.measurement import Coverage

_COLUMNS = {
    "cost": "cost",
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
    return changes


def _means(side: Side, paired: Sequence[ScenarioKey]) -> list[dict[str, float]]:
    query = f"""
        SELECT run_id, {", ".join(_COLUMNS.values())} FROM runs
        LEFT JOIN (SELECT run_id, avg(latency_ms) AS latency_ms FROM model_calls GROUP BY run_id) USING (run_id)"""
    rows = {run_id: values for run_id, *values in side.selection.sql(query)}

    def means(run_ids: Iterable[str]) -> dict[str, float]:
        columns = ([one for one in column if one is not None] for column in zip(*map(rows.get, run_ids), strict=True))
        return {name: fmean(known) for name, known in zip(_COLUMNS, columns, strict=True) if known}

    return [means(side.groups[key].passing + side.groups[key].failing) for key in paired]


def coverage_change(base: Coverage, candidate: Coverage) -> CoverageChange:
    unmeasured = sorted({one.group for one in (*base.unknown, *candidate.unknown)})

    def only_in(own: Coverage, other: Coverage) -> list[str]:
        holes = ((group, one) for group, bins in other.holes.items() if group not in unmeasured for one in bins)
        return [f"{group}: {one}" for group, one in holes if own.bins[group][one]]

    lost, gained = only_in(base, candidate), only_in(candidate, base)
    return CoverageChange(base.hit, candidate.hit, base.total, lost, gained, unmeasured)
