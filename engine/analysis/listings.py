"""Plain lists of what a store holds: its runs as rows, its names, and its size."""

from collections import defaultdict
from typing import Literal, NamedTuple

from tracestore.engine.verdicts.judgement import Judgement
from tracestore.engine.verdicts.views import verdict_table
from tracestore.index.catalog import DEFAULT_ORIGINS
from tracestore.index.result import Result
from tracestore.index.snapshot import Table
from tracestore.index.views import SESSION_FORMATS
from tracestore.selection import Selection
from tracestore.store import Store

NameColumn = Literal["run_id", "campaign", "agent"]

_OLDEST_FIRST = "ORDER BY logged_at, run_id"
IS_SESSION = f"coalesce(format IN {SESSION_FORMATS}, false)"
_SUB_AGENTS_MAX = 5

# A coding agent's session is known by its folder and its prompt. It never ends, so only a rule can say much of it.
_OVERVIEW = f"""
    WITH listed AS (
        SELECT *, {IS_SESSION} AS is_session, bool_and(is_session) OVER () AS all_sessions,
            count(DISTINCT year(started_at)) OVER () > 1 AS spans_years,
            is_session AND verdict = 'unknown' AND terminal_reason IS NULL AND {{no_rules}}
                OR (verdict = 'unknown' AND activity IS NOT DISTINCT FROM 'running') AS is_open
        FROM runs JOIN selected USING (run_id) LEFT JOIN verdicts USING (run_id) LEFT JOIN activities USING (run_id)
    )
    SELECT run_id AS run, strftime(started_at, '%Y-%m-%d %H:%M')[if(spans_years, 1, 6):] AS "started UTC", campaign,
        CASE WHEN bool_or(origin NOT IN {DEFAULT_ORIGINS}) OVER () THEN origin END AS origin,
        CASE WHEN NOT all_sessions OR count(DISTINCT agent) OVER () > 1 THEN coalesce(agent, source) END AS agent,
        CASE WHEN bool_or(is_session) OVER () THEN parse_filename(project, 'both_slash') END AS project,
        CASE WHEN is_session THEN nullif(concat(if(outer_run_id IS NULL, '', '{{inner}}'), left(task, 200)), '') END
            AS "first prompt",
        scenario_id AS scenario, trial, coalesce(activity, terminal_reason) AS ending,
        nullif(lost_events, 0) AS "lost events",
        n_tool_calls AS tools, CASE WHEN NOT all_sessions THEN n_model_calls END AS model,
        CASE WHEN NOT all_sessions THEN input_tokens + output_tokens END AS tokens,
        (SELECT cost_usd FROM run_costs WHERE run_id = listed.run_id) AS cost,
        (SELECT string_agg(name || '=' || regexp_replace(value::TEXT, '[.]0$', ''), ' ' ORDER BY name)
            FROM scores WHERE run_id = listed.run_id) AS scores,
        CASE WHEN NOT is_open THEN verdict END AS verdict, CASE WHEN NOT is_open THEN reason END AS reason
    FROM listed ORDER BY place"""
_BY_START = f"""
    SELECT run_id, CASE WHEN {IS_SESSION} THEN outer_run_id END FROM runs
    ORDER BY coalesce(CASE WHEN {IS_SESSION} THEN started_at END, logged_at), run_id"""


class StoreSize(NamedTuple):
    runs: int
    events: int


def run_rows(judgement: Judgement, *, is_sorted: bool) -> Result:
    """The runs' rows of the `runs` view with their verdicts, oldest first unless the selection `is_sorted`."""
    query = f"""
        SELECT runs.*, verdict, basis, reason FROM runs JOIN selected USING (run_id) LEFT JOIN verdicts USING (run_id)
        {"ORDER BY place" if is_sorted else _OLDEST_FIRST}"""
    return judgement.selection.sql_with(query, verdicts=verdict_table(judgement))


def run_row(store: Store, run_id: str) -> Result:
    """One run's row without its task, which is slow to read. An older revision has no row."""
    return store.sql("SELECT * EXCLUDE task FROM runs WHERE run_id = ?::VARCHAR", [run_id])


def newest(store: Store, selection: Selection, count: int, *, every_sub_agent: bool) -> Selection:
    """The newest runs, oldest first. A coding agent's session goes by its own start, and brings its sub-agents."""
    if not selection.sql(f"SELECT 1 FROM runs WHERE {IS_SESSION} LIMIT 1").fetchone():
        return selection.last(count)
    outers = dict(selection.sql(_BY_START).fetchall())
    inner = defaultdict[str | None, list[str]](list)
    for run_id, outer in outers.items():
        inner[outer if outer in outers else None].append(run_id)
    listed = []
    for top in inner[None][-count:]:
        family, waiting = [], [top]
        while waiting:
            family.append(waiting.pop())
            waiting += reversed(inner[family[-1]])
        listed += family if every_sub_agent else family[: 1 + _SUB_AGENTS_MAX]
    return store.selected(listed)


def overview(judgement: Judgement, *, has_rules: bool, is_sorted: bool = False) -> Result:
    """A row for each run, with the columns that a person scans. One is filled only where it tells them something."""
    selection = judgement.selection
    rows = [{"run_id": run_id, "activity": state} for run_id, state in selection.activity().items()]
    activities = Table({"run_id": "VARCHAR", "activity": "VARCHAR"}, lambda: rows)
    # In a sorted list, the row above a sub-agent need not be its session.
    query = _OVERVIEW.format(no_rules=not has_rules, inner="sub-agent: " if is_sorted else "└ ")
    return selection.sql_with(query, verdicts=verdict_table(judgement), activities=activities)


def identities(selection: Selection) -> Result:
    """Each run's id, when it was logged, and its origin, campaign and agent. An older revision has a row too."""
    columns = "run_id AS run, date_trunc('second', logged_at) AS logged, origin, campaign, agent"
    return selection.sql(f"SELECT {columns} FROM cache.runs SEMI JOIN selected USING (run_id) {_OLDEST_FIRST}")


def names_in(store: Store, column: NameColumn, prefix: str = "", limit: int | None = None) -> list[str]:
    """The store's run ids, campaigns or agents that start with `prefix`, the most recently used first."""
    query = f"""
        SELECT {column} FROM runs WHERE starts_with({column}, ?::VARCHAR) AND {column} <> ''
        GROUP BY 1 ORDER BY max(logged_at) DESC, 1 {"" if limit is None else f"LIMIT {limit:d}"}"""
    return [name for (name,) in store.sql(query, [prefix])]


def size_of(store: Store) -> StoreSize:
    [row] = store.sql("SELECT count(*), coalesce(sum(n_events), 0) FROM runs")
    return StoreSize(*row)
