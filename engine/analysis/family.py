"""A run together with the runs that were opened inside it."""

from tracestore.store import Store
from tracestore.traces import Trace


def family(store: Store, root: Trace) -> list[Trace]:
    """A run, and all that were opened inside it."""
    query = """
        WITH RECURSIVE inside AS (
            SELECT run_id, logged_at FROM runs WHERE outer_run_id = $1::VARCHAR
            UNION SELECT runs.run_id, runs.logged_at FROM runs JOIN inside ON runs.outer_run_id = inside.run_id
        ) SELECT run_id FROM inside WHERE run_id != $1::VARCHAR ORDER BY logged_at, run_id"""
    return [root, *store.traces(run_id for (run_id,) in store.sql(query, [root.id]))]
