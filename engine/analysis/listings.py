"""Plain lists of what a store holds: its runs as rows, its names, and its size."""

from typing import Literal, NamedTuple

from tracestore.engine.verdicts.judgement import Judgement
from tracestore.engine.verdicts.views import verdict_table
from tracestore.index.catalog import DEFAULT_ORIGINS
from tracestore.index.result import Result
from tracestore.selection import Selection
from tracestore.store import Store

NameColumn = Literal["run_id", "campaign", "agent"]

_OLDEST_FIRST = "ORDER BY logged_at, run_id"
_OVERVIEW = f"""
    SELECT run_id AS run, strftime(started_at, '%m-%d %H:%M') AS "started UTC", campaign,
        CASE WHEN bool_or(origin NOT IN {DEFAULT_ORIGINS}) OVER () THEN origin END AS origin,
        coalesce(agent, source) AS agent, scenario_id AS scenario, trial, terminal_reason AS ending,
        nullif(lost_events, 0) AS "lost events", n_tool_calls AS tools, n_model_calls AS model,
        input_tokens + output_tokens AS tokens,
        (SELECT string_agg(name || '=' || regexp_replace(value::TEXT, '[.]0$', ''), ' ' ORDER BY name)
            FROM scores WHERE run_id = runs.run_id) AS scores,
        verdict, reason
    FROM runs LEFT JOIN verdicts USING (run_id) {_OLDEST_FIRST}"""


class StoreSize(NamedTuple):
    runs: int
    events: int


def run_rows(judgement: Judgement) -> Result:
    """The runs' rows of the `runs` view with their verdicts, oldest first."""
    query = f"SELECT runs.*, verdict, basis, reason FROM runs LEFT JOIN verdicts USING (run_id) {_OLDEST_FIRST}"
    return judgement.selection.sql_with(query, verdicts=verdict_table(judgement))


def run_row(store: Store, run_id: str) -> Result:
    """One run's row without its task, which is slow to read. An older revision has no row."""
    return store.sql("SELECT * EXCLUDE task FROM runs WHERE run_id = ?::VARCHAR", [run_id])


def overview(judgement: Judgement) -> Result:
    """A row for each run, with the columns that a person scans. `origin` is filled only if some run's is unusual."""
    return judgement.selection.sql_with(_OVERVIEW, verdicts=verdict_table(judgement))


def identities(selection: Selection) -> Result:
    """Each run's id, when it was logged, and its origin, campaign and agent."""
    columns = "run_id AS run, date_trunc('second', logged_at) AS logged, origin, campaign, agent"
    return selection.sql(f"SELECT {columns} FROM runs {_OLDEST_FIRST}")


def names_in(store: Store, column: NameColumn, prefix: str = "", limit: int | None = None) -> list[str]:
    """The store's run ids, campaigns or agents that start with `prefix`, the most recently used first."""
    query = f"""
        SELECT {column} FROM runs WHERE starts_with({column}, ?::VARCHAR) AND {column} <> ''
        GROUP BY 1 ORDER BY max(logged_at) DESC, 1 {"" if limit is None else f"LIMIT {limit:d}"}"""
    return [name for (name,) in store.sql(query, [prefix])]


def size_of(store: Store) -> StoreSize:
    [row] = store.sql("SELECT count(*), coalesce(sum(n_events), 0) FROM runs")
    return StoreSize(*row)
