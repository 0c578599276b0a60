"""A list of runs that can be narrowed and sorted by its columns. It reads the index and the verdicts, and no trace."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from tracestore.engine.analysis.listings import IS_SESSION
from tracestore.engine.verdicts.judgement import Judgement
from tracestore.engine.verdicts.rules import Rules
from tracestore.engine.verdicts.views import verdict_table
from tracestore.errors import InputError
from tracestore.index.database import literal
from tracestore.index.search import Hit, Search
from tracestore.selection import Selection
from tracestore.store import Store
from tracestore.values import printable

_TASK_CHARS_MAX = 400
_SUGGESTIONS_MAX = 200

_CONDITIONS = {
    "id": "starts_with(run_id, lower({}))",
    "model": "run_id IN (SELECT run_id FROM model_calls WHERE model = {})",
    "project": "project = {}",
    "source": "source = {}",
    "scenario": "scenario_id = {}",
    "ending": "terminal_reason = {}",
}
_COLUMNS = {
    "run": "run_id",
    "task": f"left(task, {_TASK_CHARS_MAX})",
    "campaign": "campaign",
    "agent": "coalesce(agent, source)",
    "model": "(SELECT list(DISTINCT model ORDER BY model) FROM model_calls WHERE run_id = runs.run_id AND model <> '')",
    "project": "project",
    "scenario": "scenario_id",
    "trial": "trial",
    "ending": "terminal_reason",
    "tools": "n_tool_calls",
    "tokens": "input_tokens + output_tokens",
    "cost": "(SELECT cost_usd FROM run_costs WHERE run_id = runs.run_id)",
    "took": "duration_ms",
    "started": "started_at",
}
_OF_VERDICTS = {"verdict": "list_position(['failed', 'unknown', 'passed'], verdict)", "reason": "reason"}
# Benchmarks number their scenarios, and 10 comes after 9.
_SORT_KEYS = _COLUMNS | _OF_VERDICTS | {"scenario": "try_cast(scenario_id AS HUGEINT) {way}, scenario_id"}
_NEWEST_FIRST = f"coalesce(CASE WHEN {IS_SESSION} THEN started_at END, logged_at) DESC NULLS LAST, run_id DESC"


class Totals(NamedTuple):
    cost_usd: float | None
    unpriced_calls: int


def conditions(store: Store, values: Mapping[str, str]) -> list[str]:
    """SQL on `runs` for the filters that a selection has no keyword for. An `ending` may be `running` or `died` too."""
    found = {name: sql.format(literal(printable(values[name]))) for name, sql in _CONDITIONS.items() if name in values}
    if (ending := values.get("ending")) in ("running", "died"):  # Only the writers' locks know these.
        run_ids = [run_id for run_id, state in store.selection(origins=["all"]).activity().items() if state == ending]
        found["ending"] = f"run_id IN ({', '.join(map(literal, run_ids))})" if run_ids else "false"
    return list(found.values())


def in_order(store: Store, selection: Selection, rules: Rules, sort: str | None = None) -> list[str]:
    """The runs' ids by a column, with `-` before it for the largest first. Equal runs come newest first."""
    if sort is None:
        return [run_id for (run_id,) in selection.sql(f"SELECT run_id FROM runs ORDER BY {_NEWEST_FIRST}")]
    if (column := sort.removeprefix("-")) not in _SORT_KEYS:
        raise InputError(f"runs cannot be sorted by {column!r}: choose from {', '.join(_SORT_KEYS)}")
    way = "DESC" if sort.startswith("-") else "ASC"
    views = {"verdicts": verdict_table(Judgement(store, selection, rules))} if column in _OF_VERDICTS else {}
    query = f"""
        SELECT run_id FROM runs {"LEFT JOIN verdicts USING (run_id)" if views else ""}
        ORDER BY {_SORT_KEYS[column].format(way=way)} {way} NULLS LAST, {_NEWEST_FIRST}"""
    return [run_id for (run_id,) in selection.sql_with(query, **views)]


def listed_rows(selection: Selection) -> list[dict[str, Any]]:
    """Each run's cells, in the selection's order. Its cost includes that of the runs inside it."""
    cells = ", ".join(f"{sql} AS {name}" for name, sql in _COLUMNS.items())
    query = f"""
        SELECT {cells}, origin, outer_run_id, runs.agent IS NULL AS is_unnamed, {IS_SESSION} AS is_session
        FROM runs JOIN selected USING (run_id) ORDER BY place"""
    result, activity = selection.sql(query), selection.activity()
    rows = [dict(zip(result.columns, row, strict=True)) for row in result]
    prompts = _first_prompts(selection.among(row["run"] for row in rows if row["task"] is None))
    return [
        row | {"ending": activity.get(row["run"], row["ending"]), "task": row["task"] or prompts.get(row["run"])}
        for row in rows
    ]


def _first_prompts(selection: Selection) -> dict[str, str]:
    """What the user said first, which stands for the task of a run that names none."""
    query = f"SELECT run_id, arg_min(left(text, {_TASK_CHARS_MAX}), place) FROM messages WHERE role = 'user' GROUP BY 1"
    return dict(selection.sql(query).fetchall()) if selection else {}


def first_hits(selection: Selection, search: Search, per_run_max: int) -> dict[str, list[Hit]]:
    """Each run's first hits. A reply's has the `seq` of its model call, which is where a conversation shows it."""
    hits = list(search.hits(selection.remembered_sql, per_run_max))
    seqs = sorted({hit.seq for hit in hits if hit.role in ("assistant", "reasoning")})
    query = f"SELECT run_id, end_seq, seq FROM model_calls WHERE end_seq IN {seqs}"
    rows = selection.remembered_sql(query) if seqs else ()
    calls, found = {(run_id, end_seq): seq for run_id, end_seq, seq in rows}, defaultdict(list)
    for hit in hits:
        hit.seq = calls.get((hit.run_id, hit.seq), hit.seq) if hit.role in ("assistant", "reasoning") else hit.seq
        found[hit.run_id].append(hit)
    return found


def totals(selection: Selection) -> Totals:
    [row] = selection.sql("SELECT sum(cost_usd), coalesce(sum(unpriced_calls), 0) FROM runs")
    return Totals(*row)


def suggestions(store: Store) -> dict[str, list[str]]:
    """The values that each filter may take, the most common first."""
    query = f"""
        SELECT field, list(value ORDER BY uses DESC, value)[:{_SUGGESTIONS_MAX}] FROM (
            SELECT field, value, count(*) AS uses FROM (
                FROM (SELECT campaign, agent, project, scenario_id AS scenario, terminal_reason AS ending FROM runs)
                UNPIVOT (value FOR field IN (campaign, agent, project, scenario, ending))
                UNION ALL SELECT 'model', model FROM model_calls
                UNION ALL SELECT 'tool', tool FROM tool_calls
            ) WHERE value <> '' GROUP BY ALL
        ) GROUP BY 1"""
    return dict(store.selection(origins=["all"]).remembered_sql(query))
