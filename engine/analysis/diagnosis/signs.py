"""Signs of failure that the index shows, with no run read. `summary` counts them, and `explain` tells them."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tracestore.index.rows import CHOSEN, to_json
from tracestore.store import Store

Kind = Literal["structural", "informational", "governance", "human_required", "resource"]

UNTOLD = "untold"
SPOILING_FAULTS = ("empty", "garbage", "malformed_json")

# A sign with no rank is only a lead: the run went on after it, so nothing ties it to the failure.
_SIGNS = f"""
    WITH endings AS (
        SELECT run_id, origin, terminal_reason = 'error' AS crashed,
            terminal_reason IN ('budget_steps', 'budget_cost', 'timeout') AS ran_out FROM runs WHERE {CHOSEN}
    ), blocked AS (
        SELECT run_id, seq, call_seq, verdict, held, decided_by, timed_out, made_good FROM proposals
        WHERE {CHOSEN} AND verdict <> 'approved'
    ), calls AS (
        SELECT run_id, tool, seq, ok IS FALSE OR coalesce(fault, '') IN {SPOILING_FAULTS} AS bad FROM tool_calls
        ANTI JOIN (SELECT run_id, call_seq AS seq FROM blocked) USING (run_id, seq)
        WHERE {CHOSEN} AND end_seq IS NOT NULL
    ), tools AS (
        SELECT run_id, max(seq) FILTER (bad) AS last_bad, coalesce(max(seq) FILTER (NOT bad), -1) AS last_good
        FROM calls GROUP BY run_id, tool
    ), models AS (
        SELECT run_id, max(seq) AS last_asked, arg_max(has_error, seq) AS refused, arg_max_null(status, seq) AS status
        FROM cache.model_calls WHERE {CHOSEN} GROUP BY run_id
    ), courses AS (
        SELECT run_id, origin, crashed, ran_out, last_asked, refused, status, coalesce(worked, -1) AS worked,
            greatest(worked, last_asked, -1) AS went_on
        FROM endings LEFT JOIN models USING (run_id)
        LEFT JOIN (SELECT run_id, max(last_good) AS worked FROM tools GROUP BY run_id) USING (run_id)
    )
    SELECT run_id, 'blocked' AS name, seq,
        CASE WHEN timed_out OR verdict IN ('pending', 'delegated', 'question') THEN 'human_required'
            -- An import may not say who reviewed. In a recording, no name means that nobody did.
            WHEN held AND decided_by IS NULL AND origin <> 'imported' THEN 'human_required'
            ELSE 'governance' END AS kind,
        CASE WHEN (crashed AND seq < went_on) OR (ran_out AND seq < worked) THEN 6 ELSE 1 END AS rank
    FROM blocked JOIN courses USING (run_id) WHERE NOT made_good
    UNION ALL SELECT run_id, 'budget', NULL, 'resource', 2 FROM courses WHERE ran_out
    UNION ALL SELECT run_id, 'model', last_asked,
        CASE WHEN status BETWEEN 400 AND 499 AND status NOT IN (402, 408, 413, 429) THEN 'structural'
            ELSE 'resource' END, 3
    FROM courses WHERE crashed AND refused AND last_asked > worked
    UNION ALL SELECT run_id, 'tool', last_bad, 'informational', CASE WHEN crashed AND last_bad > went_on THEN 4 END
    FROM tools JOIN courses USING (run_id) WHERE last_bad > last_good
    UNION ALL SELECT run_id, 'crash', NULL, 'structural', 5 FROM courses WHERE crashed"""

_ORDER = "rank, seq DESC"


class Sign(NamedTuple):
    name: Literal["blocked", "budget", "model", "tool", "crash"]
    seq: int | None
    """The proposal or the call. None for the run's ending."""
    kind: Kind
    is_lead: bool


def signs(store: Store, run_id: str) -> list[Sign]:
    """The most telling first."""
    query = f"SELECT name, seq, kind, rank IS NULL FROM ({_SIGNS}) ORDER BY {_ORDER}"
    return [Sign(*row) for row in store.sql(query, [to_json([run_id])])]


def failure_reasons(store: Store, failed: Sequence[str]) -> dict[str, int]:
    """How many of these runs have each kind as that of their most telling sign."""
    if not failed:
        return {}
    leading = f"SELECT first(kind ORDER BY {_ORDER}) AS kind FROM ({_SIGNS}) WHERE rank IS NOT NULL GROUP BY run_id"
    query = f"SELECT kind, count(*) FROM ({leading}) GROUP BY 1 ORDER BY 2 DESC, 1"
    told = Counter(dict(store.sql(query, [to_json(failed)]).fetchall()))
    return dict(told + Counter({UNTOLD: len(failed) - told.total()}))
