"""Refuse SQL that would write.

Turning off external access is not enough: DuckDB still lets `COPY` overwrite the attached file, and counts
`WITH x AS (COPY ...) SELECT` and `EXPLAIN ANALYZE COPY ...` as queries.
"""

import re

import duckdb
from duckdb import StatementType

from tracestore.errors import QueryError
from tracestore.index.database import Connection

_WRITES = {"copy", "insert", "update", "delete", "merge", "truncate"}
_QUERY_STARTS = {"select", "from", "with", "pivot", "unpivot", "values", "table", "describe", "summarize", "show", "("}
_WORD = re.compile(rb"\w+|\S")


def require_query(connection: Connection, sql: str) -> None:
    """Raise `QueryError` unless `sql` is one statement that only reads."""
    statements = connection.extract_statements(sql)
    if len(statements) != 1:
        raise QueryError(f"give one SQL statement, not {len(statements)}")
    encoded = sql.encode()
    starts = [start for start, token in duckdb.tokenize(sql) if token.name != "comment"]
    words = [match[0].decode("latin-1").lower() for start in starts if (match := _WORD.match(encoded, start))]
    kind = statements[0].type
    if kind == StatementType.EXPLAIN:
        words = words[2:] if words[1] in ("analyze", "analyse") else words[1:]
    # A PIVOT counts as several statements, since it first finds its columns.
    is_query = kind in (StatementType.SELECT, StatementType.MULTI, StatementType.EXPLAIN) and words[0] in _QUERY_STARTS
    nests_write = any(
        word in _WRITES and before in ("as", "materialized") and bracket == "("
        for before, bracket, word in zip(words, words[1:], words[2:], strict=False)
    )
    if not is_query or nests_write:
        raise QueryError(
            "the store is read-only in SQL: only queries are allowed. To save a result, use --csv or --json"
        )
