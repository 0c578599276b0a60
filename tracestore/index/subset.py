"""Cut an index down to chosen runs, so that a query finds no others under any name."""

from collections.abc import Sequence

from tracestore.index.database import Connection, one_of
from tracestore.index.rows import RUN_TABLES, to_json

_TABLES = (*(kind.table for kind in RUN_TABLES), "pruned", "revisions", "superseded")


def narrow(connection: Connection, run_ids: Sequence[str]) -> None:
    """Put a schema of these runs' rows in the place of the index that is attached as `cache`."""
    # Older revisions stay hidden, and are here for the labels that they pass on.
    query = f"SELECT run_id FROM cache.revisions WHERE {one_of('newest')}"
    wanted = [*run_ids, *(older for (older,) in connection.execute(query, [to_json(run_ids)]).fetchall())]
    connection.execute("CREATE SCHEMA memory.cache")
    for table in _TABLES:
        copy = f"CREATE TABLE memory.cache.{table} AS FROM cache.main.{table} WHERE {one_of('run_id')}"
        connection.execute(copy, [to_json(wanted)])
    connection.execute("DETACH cache")
