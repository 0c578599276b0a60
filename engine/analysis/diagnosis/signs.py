"""Signs: the causes that the index shows, with no run read. `summary` counts them, and `explain` tells them."""

from collections import Counter

from tracestore.engine.analysis.diagnosis.causes import CATEGORIES, LEAD_CONFIDENCE, SPOILING_FAULTS, Cause
from tracestore.selection import Selection
from tracestore.store import Store

BLOCKED = ("call_blocked", "call_unreviewed")
UNTOLD = "untold"

_EVIDENCE = {
    "call_blocked": "a call was not approved",
    "call_unreviewed": "a call needed a person",
    "out_of_budget": "it ran out of a budget",
    "model_refused": "the model's provider refused the request",
    "model_unavailable": "the model was not available",
    "tool_failed": "the last call of a tool failed",
    "crash": "the agent crashed",
}

# The lowest rank is the most telling. A sign with no rank is only a lead:
# the run went on after it, so nothing ties it to the failure.
_SIGNS = f"""
    WITH endings AS (
        SELECT run_id, origin, terminal_reason = 'error' AS crashed,
            terminal_reason IN ('budget_steps', 'budget_cost', 'timeout') AS ran_out FROM runs
    ), blocked AS (
        SELECT run_id, seq, call_seq, verdict, held, decided_by, timed_out, made_good FROM proposals
        WHERE verdict NOT IN ('approved', 'answered')
    ), calls AS (
        SELECT run_id, tool, seq, ok IS FALSE OR coalesce(fault, '') IN {tuple(SPOILING_FAULTS)} AS bad FROM tool_calls
        ANTI JOIN (SELECT run_id, call_seq AS seq FROM blocked) USING (run_id, seq)
        WHERE end_seq IS NOT NULL
    ), tools AS (
        SELECT run_id, max(seq) FILTER (bad) AS last_bad, coalesce(max(seq) FILTER (NOT bad), -1) AS last_good
        FROM calls GROUP BY run_id, tool
    ), models AS (
        SELECT run_id, max(seq) AS last_asked, arg_max(error IS NOT NULL, seq) AS refused,
            arg_max_null(status, seq) AS status
        FROM model_calls GROUP BY run_id
    ), courses AS (
        SELECT run_id, origin, crashed, ran_out, last_asked, refused, status, coalesce(worked, -1) AS worked,
            greatest(worked, last_asked, -1) AS went_on
        FROM endings LEFT JOIN models USING (run_id)
        LEFT JOIN (SELECT run_id, max(last_good) AS worked FROM tools GROUP BY run_id) USING (run_id)
    )
    SELECT run_id, seq,
        CASE WHEN timed_out OR verdict IN ('pending', 'delegated', 'question') THEN 'call_unreviewed'
            -- An import may not say who reviewed. In a recording, no name means that nobody did.
            WHEN held AND decided_by IS NULL AND origin <> 'imported' THEN 'call_unreviewed'
            ELSE 'call_blocked' END AS category,
        CASE WHEN (crashed AND seq < went_on) OR (ran_out AND seq < worked) THEN 6 ELSE 1 END AS rank
    FROM blocked JOIN courses USING (run_id) WHERE NOT made_good
    UNION ALL SELECT run_id, NULL, 'out_of_budget', 2 FROM courses WHERE ran_out
    UNION ALL SELECT run_id, last_asked,
        CASE WHEN status BETWEEN 400 AND 499 AND status NOT IN (402, 408, 413, 429) THEN 'model_refused'
            ELSE 'model_unavailable' END, 3
    FROM courses WHERE crashed AND refused AND last_asked > worked
    UNION ALL SELECT run_id, last_bad, 'tool_failed', CASE WHEN crashed AND last_bad > went_on THEN 4 END
    FROM tools JOIN courses USING (run_id) WHERE last_bad > last_good
    UNION ALL SELECT run_id, NULL, 'crash', 5 FROM courses WHERE crashed"""

_ORDER = "rank, seq DESC"


def signs(store: Store, run_id: str) -> list[Cause]:
    """A run's signs, the most telling first. Each points at a proposal or a call, or at nothing for an ending."""
    query = f"SELECT category, seq, rank FROM ({_SIGNS}) ORDER BY {_ORDER}"
    return [
        Cause(category, seq, _EVIDENCE[category], LEAD_CONFIDENCE if rank is None else 1)
        for category, seq, rank in store.selected([run_id]).sql(query)
    ]


def failure_reasons(failed: Selection) -> dict[str, int]:
    """How many of these runs have each kind as that of their most telling sign, the commonest first."""
    if not failed:
        return {}
    leading = f"SELECT first(category ORDER BY {_ORDER}) FROM ({_SIGNS}) WHERE rank IS NOT NULL GROUP BY run_id"
    kinds = Counter[str]()
    for category, runs in failed.sql(f"SELECT *, count(*) FROM ({leading}) GROUP BY ALL"):
        kinds[CATEGORIES[category].kind] += runs
    counts = dict(sorted(kinds.items(), key=lambda item: (-item[1], item[0])))
    if untold := len(failed) - kinds.total():
        counts[UNTOLD] = untold
    return counts
