"""Find the run to compare a failure with."""

from collections.abc import Iterable

from tracestore.arguments import VolatileRule, as_list
from tracestore.engine.analysis.trials import RUNS_WITH_SCENARIO
from tracestore.engine.diffs.compare import diff
from tracestore.engine.verdicts.invariants.builtin import DEFAULT_INVARIANTS, Invariant
from tracestore.engine.verdicts.outcomes import outcomes
from tracestore.errors import Unknown
from tracestore.index.rows import CHOSEN, to_json
from tracestore.store import Store
from tracestore.traces import Trace

CANDIDATES_MAX = 50


def nearest_passing(
    store: Store,
    run: Trace,
    *,
    invariants: Iterable[Invariant] = DEFAULT_INVARIANTS,
    volatile: Iterable[VolatileRule] = (),
) -> Trace:
    """The passing run of the same scenario that shares the most leading actions with `run`, then has the fewest edits.

    Runs of the same agent are preferred, and of those, runs of the same campaign. The newest `CANDIDATES_MAX` are
    tried. Raises `Unknown` if none passed.
    """
    query = f"""
        WITH named AS {RUNS_WITH_SCENARIO}
        SELECT other.run_id, CASE WHEN (other.agent, other.copy) IS DISTINCT FROM (own.agent, own.copy) THEN 0
            WHEN other.campaign IS DISTINCT FROM own.campaign THEN 1 ELSE 2 END
        FROM named own JOIN (FROM named WHERE {CHOSEN}) other USING (scenario)
        WHERE own.run_id = $2::VARCHAR AND other.run_id <> own.run_id ORDER BY other.logged_at DESC, other.run_id"""
    kinship = dict(store.sql(query, [to_json(store.select()), run.id]).fetchall())
    if not kinship:
        named = run.scenario_id is not None or run.task is not None
        raise Unknown("no other run has its scenario" if named else "it has no scenario_id or task to match runs by")
    judged = outcomes(store, list(kinship), invariants)
    if not (passing := [run_id for run_id in kinship if judged[run_id].passed]):
        raise Unknown(f"none of the {len(kinship)} other runs of its scenario passed")
    closest = max(kinship[run_id] for run_id in passing)
    candidates = [run_id for run_id in passing if kinship[run_id] == closest]
    return nearest(store.traces(candidates[:CANDIDATES_MAX]), run, volatile)


def nearest(candidates: Iterable[Trace], run: Trace, volatile: Iterable[VolatileRule]) -> Trace:
    rules = as_list(volatile)

    def distance(candidate: Trace) -> tuple[int, int, int]:
        found = diff(candidate, run, volatile=rules)
        return -found.actions_shared, len(found.actions_only().edits), len(found.edits) + len(found.files)

    return min(candidates, key=distance)
