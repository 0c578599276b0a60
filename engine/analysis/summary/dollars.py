"""What a set of runs cost in dollars, in all and by model, day, project and campaign."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import date
from typing import NamedTuple

import msgspec

from tracestore.selection import Selection
from tracestore.store import Store

DIMENSIONS = ("model", "day", "project", "campaign")

# Dollars are summed as decimals, so that a total does not depend on the order of the rows.
_SPENT = """
    WITH RECURSIVE copies AS (
        -- Spans seldom name a project, and the session whose calls count in them does.
        SELECT other_run_id AS run_id, min(project) AS project FROM duplicate_calls JOIN runs USING (run_id) GROUP BY 1
    ), placed(run_id, project, campaign) AS (
        SELECT run_id, coalesce(runs.project, copies.project), campaign FROM runs LEFT JOIN copies USING (run_id)
        WHERE outer_run_id IS NULL OR outer_run_id NOT IN (SELECT run_id FROM runs)
        UNION SELECT runs.run_id, coalesce(runs.project, placed.project), coalesce(runs.campaign, placed.campaign)
        FROM runs JOIN placed ON outer_run_id = placed.run_id
    ), of_calls AS (
        -- A call that runs past midnight counts on the day of its answer.
        SELECT run_id, model, count(*) AS calls,
            coalesce(try(ts + to_microseconds((latency_ms * 1000)::BIGINT)), ts, started_at)::DATE AS day,
            count(*) FILTER (call.cost_usd IS NULL AND unpriced_calls > 0) AS unpriced,
            sum(try_cast(call.cost_usd AS DECIMAL(30, 12))) FILTER (runs.cost_usd IS NOT NULL) AS dollars
        FROM cache.calls AS call JOIN runs USING (run_id) ANTI JOIN duplicate_calls USING (run_id, seq) GROUP BY ALL
    ), beyond_calls AS (
        -- A source may state a total for the run alone, and an agent may add charges of its own.
        SELECT run_id, if(count(DISTINCT model) = 1, min(model), NULL), 0, coalesce(min(day), min(started_at)::DATE), 0,
            try_cast(min(cost_usd) AS DECIMAL(30, 12)) - coalesce(sum(dollars), 0) AS rest
        FROM runs LEFT JOIN of_calls USING (run_id) GROUP BY run_id
        HAVING abs(rest) > 1e-8
            OR (rest = 0 AND sum(dollars) IS NULL AND run_id NOT IN (SELECT run_id FROM duplicate_calls))
    ), spending AS (FROM (FROM of_calls UNION ALL FROM beyond_calls) LEFT JOIN placed USING (run_id))"""
_GROUPS = f"""{_SPENT}
    SELECT CASE 0 WHEN grouping(model) THEN 'model' WHEN grouping(day) THEN 'day'
            WHEN grouping(project) THEN 'project' WHEN grouping(campaign) THEN 'campaign' END,
        coalesce(model, day::VARCHAR, project, campaign) AS name,
        sum(dollars)::DOUBLE AS spent, coalesce(sum(calls), 0), coalesce(sum(unpriced), 0)
    FROM spending GROUP BY GROUPING SETS ((), model, day, project, campaign)
    ORDER BY day DESC, spent DESC, name"""
_DAILY = f"""{_SPENT}
    SELECT day, model, project, sum(dollars)::DOUBLE FROM spending GROUP BY ALL HAVING sum(dollars) > 0 ORDER BY ALL"""
_OF_RUNS = """
    SELECT run_id, try_cast(cost_usd AS DECIMAL(30, 12)),
        n_model_calls - (SELECT count(*) FROM duplicate_calls WHERE run_id = runs.run_id), unpriced_calls
    FROM runs"""


class CostGroup(msgspec.Struct, frozen=True):
    """The dollars of one model, day (in UTC), project or campaign."""

    group: str | None
    cost_usd: float | None
    model_calls: int
    unpriced_calls: int
    """The calls that `cost_usd` leaves out."""


class Dollars(NamedTuple):
    total: CostGroup
    by: dict[str, list[CostGroup]]
    """The latest day first, and otherwise the costliest first."""


class DayCost(NamedTuple):
    """What one model cost in one project on one day, in UTC."""

    day: date | None
    model: str | None
    project: str | None
    cost_usd: float


def dollars_of(selection: Selection) -> Dollars:
    groups: dict[str | None, list[CostGroup]] = {name: [] for name in (None, *DIMENSIONS)}
    for dimension, name, spent, calls, unpriced in selection.sql(_GROUPS):
        groups[dimension].append(_group(name, spent, calls, unpriced))
    return Dollars(groups[None][0], {name: groups[name] for name in DIMENSIONS})


def daily_dollars(selection: Selection) -> list[DayCost]:
    return [DayCost(*row) for row in selection.sql(_DAILY)]


def totals_of(store: Store, groups: Mapping[str | None, Collection[str]]) -> dict[str | None, CostGroup]:
    """The total of each group of runs and those inside them, from the runs' rows alone."""
    inner = _inner_runs(store)
    whole = {
        name: [*runs, *(one for own in _inside(inner, runs).values() for one in own)] for name, runs in groups.items()
    }
    everyone = store.selected(run_id for runs in whole.values() for run_id in runs)
    rows = {run_id: figures for run_id, *figures in everyone.sql(_OF_RUNS)}

    def total(name: str | None) -> CostGroup:
        dollars, calls, unpriced = (
            [rows[run_id][at] for run_id in whole[name] if run_id in rows and rows[run_id][at] is not None]
            for at in range(3)
        )
        return _group(name, float(sum(dollars)) if dollars else None, sum(calls), sum(unpriced))

    return {name: total(name) for name in groups}


def _group(name: str | None, spent: float | None, calls: int, unpriced: int) -> CostGroup:
    return CostGroup(name, spent if spent or not unpriced else None, calls, unpriced)


def with_inner_runs(store: Store, selection: Selection) -> Selection:
    """The runs whose dollars a selection's cost counts."""
    inner = [one for own in left_inside(store, selection).values() for one in own]
    return store.selected([*selection, *inner]) if inner else selection


def left_inside(store: Store, selection: Selection) -> dict[str, list[str]]:
    """The runs that are not selected but ran inside one that is, each under the nearest such run."""
    return _inside(_inner_runs(store), selection)


def _inner_runs(store: Store) -> dict[str, list[str]]:
    inner = defaultdict[str, list[str]](list)
    for run_id, outer in store.sql("SELECT run_id, outer_run_id FROM runs WHERE outer_run_id IS NOT NULL"):
        inner[outer].append(run_id)
    return inner


def _inside(inner: dict[str, list[str]], run_ids: Iterable[str]) -> dict[str, list[str]]:
    selected, found = set(run_ids) if inner else set(), {}
    for outer in selected & inner.keys():
        family = [outer]
        for run_id in family:
            family += [one for one in inner.get(run_id, ()) if one not in selected]
        found[outer] = family[1:]
    return found
