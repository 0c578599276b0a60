"""Success by necessity level, and how proposals fared."""

from collections import Counter
from collections.abc import Mapping

import msgspec

from tracestore.engine.verdicts.verdict import Verdict
from tracestore.selection import Selection


class LevelFigures(msgspec.Struct, frozen=True):
    """The figures of the runs at one necessity level."""

    runs: int
    successes: int
    failures: int
    unknown: int
    success_rate: float | None
    """Among the runs that could be judged."""
    proposals: int
    duration_ms_mean: float | None
    """Among the runs that say how long they took."""


class ApprovalFigures(msgspec.Struct, frozen=True):
    """What became of some proposals."""

    proposals: int
    approved: int
    rejected: int
    """Aborted ones included."""
    sent_back: int
    """With a question, or to be tried again."""
    open: int
    approval_rate: float | None
    """Among those that are not open."""
    reviews: int
    """Proposals that were held for a reviewer."""
    review_rate: float
    reviews_approved: int
    reviews_rejected: int
    reviews_timed_out: int
    """These are in neither of the two counts before, whatever the timeout led to."""
    decision_ms_mean: float | None
    decision_ms_p50: float | None
    decision_ms_p95: float | None


class Approvals(ApprovalFigures, frozen=True):
    by_actor: dict[str, ApprovalFigures]
    by_reviewer: dict[str, ApprovalFigures]


_APPROVED, _REJECTED = "verdict = 'approved'", "verdict IN ('rejected', 'aborted')"
_OPEN = "coalesce(verdict, 'pending') IN ('pending', 'delegated')"
_FIGURES = f"""
    count(*), count(*) FILTER ({_APPROVED}), count(*) FILTER ({_REJECTED}),
    count(*) FILTER (NOT ({_OPEN} OR {_APPROVED} OR {_REJECTED})), count(*) FILTER ({_OPEN}),
    avg(({_APPROVED})::INT) FILTER (NOT {_OPEN}), count(*) FILTER (held), avg(held::INT),
    count(*) FILTER (held AND NOT timed_out AND {_APPROVED}), count(*) FILTER (held AND NOT timed_out AND {_REJECTED}),
    count(*) FILTER (timed_out), round(avg(latency_ms) FILTER (held), 6),
    quantile_cont(latency_ms, 0.5) FILTER (held), quantile_cont(latency_ms, 0.95) FILTER (held)"""


def approvals(selection: Selection) -> Approvals | None:
    """How the runs' proposals fared, or None if they made none."""
    query = f"""
        SELECT grouping(actor) + grouping(decided_by) = 2, actor, decided_by, {_FIGURES} FROM proposals
        WHERE verdict IS DISTINCT FROM 'answered'
        GROUP BY GROUPING SETS ((), actor, decided_by) ORDER BY 4 DESC, 2, 3"""
    rows = selection.sql(query).fetchall()
    [whole] = (dict(zip(ApprovalFigures.__struct_fields__, row[3:], strict=True)) for row in rows if row[0])
    by_actor = {name: ApprovalFigures(*figures) for _, name, _, *figures in rows if name is not None}
    by_reviewer = {name: ApprovalFigures(*figures) for _, _, name, *figures in rows if name is not None}
    return Approvals(**whole, by_actor=by_actor, by_reviewer=by_reviewer) if whole["proposals"] else None


def by_level(selection: Selection, judged: Mapping[str, Verdict]) -> dict[str, LevelFigures]:
    """The figures of each necessity level that some run declares."""
    query = """
        SELECT tags->>'necessity_level' AS level, list(run_id), coalesce(sum(made), 0), round(avg(duration_ms), 6)
        FROM runs LEFT JOIN (SELECT run_id, count(*) AS made FROM proposals GROUP BY 1) USING (run_id)
        WHERE level IS NOT NULL GROUP BY 1 ORDER BY 1"""
    levels = {}
    for level, run_ids, proposals, duration_ms in selection.sql(query):
        verdicts = Counter(judged[run_id].passed for run_id in run_ids)
        passed, failed = verdicts[True], verdicts[False]
        rate = passed / (passed + failed) if passed + failed else None
        levels[level] = LevelFigures(len(run_ids), passed, failed, verdicts[None], rate, proposals, duration_ms)
    return levels


def stated_reasons(selection: Selection) -> dict[str, int]:
    """How many runs have each kind of failure by their source's own account."""
    query = """
        SELECT stated_reason, count(*) FROM runs WHERE stated_reason IS NOT NULL
        GROUP BY 1 ORDER BY 2 DESC, 1"""
    return dict(selection.sql(query).fetchall())
