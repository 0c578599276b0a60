"""A run together with the runs that were opened inside it."""

from typing import TYPE_CHECKING

from tracestore.store import Store
from tracestore.traces import Trace

if TYPE_CHECKING:
    from tracestore.selection import Selection


def family(store: Store, root: Trace) -> list[Trace]:
    """A run, and all that were opened inside it."""
    return [root, *store.traces(inner_runs(store, root.id))]


def with_inner_runs(store: Store, selection: "Selection") -> "Selection":
    return store.selected(dict.fromkeys(one for run_id in selection for one in (run_id, *inner_runs(store, run_id))))


def inner_runs(store: Store, root_id: str) -> list[str]:
    query = """
        WITH RECURSIVE inside AS (
            SELECT run_id, logged_at FROM runs WHERE outer_run_id = $1::VARCHAR
            UNION SELECT runs.run_id, runs.logged_at FROM runs JOIN inside ON runs.outer_run_id = inside.run_id
        ) SELECT run_id FROM inside WHERE run_id != $1::VARCHAR ORDER BY logged_at, run_id"""
    return [run_id for (run_id,) in store.sql(query, [root_id])]
