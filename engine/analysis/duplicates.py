"""The imported runs that the store also has as recordings."""

from tracestore.store import Store

_RECORDINGS = "SELECT run_id FROM runs WHERE origin != 'imported' AND input_tokens > 0"


def has_recorded_calls(store: Store) -> bool:
    return bool(store.sql(f"{_RECORDINGS} LIMIT 1").fetchall())


def also_recorded(store: Store) -> dict[str, str]:
    """Each imported run that shares model calls with a recording, and that recording. The newest is last."""
    query = f"""
        SELECT run_id, mode(other_run_id) FROM duplicate_calls JOIN runs USING (run_id)
        WHERE other_run_id IN ({_RECORDINGS}) GROUP BY 1 ORDER BY max(started_at), 1"""
    return dict(store.sql(query).fetchall())
