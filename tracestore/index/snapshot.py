"""The store as it was at one moment: its SQL views, and its runs."""

import contextlib
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count, starmap
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from tracestore.errors import QueryError, RunNotFound, StoreError, TracestoreError
from tracestore.index import database, refresh
from tracestore.index.build import decode_problems
from tracestore.index.database import Connection, literal, one_of
from tracestore.index.guard import require_query
from tracestore.index.payloads import members_text, payload_reader
from tracestore.index.result import Result
from tracestore.index.rows import RUN_TABLES, decode_spans, to_json
from tracestore.index.views import SELECTED_VIEWS, VIEWS
from tracestore.log.reader import LineSpan, SegmentGone, SpanReader
from tracestore.prices.book import prices_of
from tracestore.traces import Trace
from tracestore.traces.stream import EventStream

Parameters = Sequence[Any] | Mapping[str, Any] | None

_NEEDS_LOG = "this query reads payloads"


class Table(NamedTuple):
    """A view that is computed when a query names it."""

    columns: dict[str, str]
    """Each name and its SQL type."""
    rows: Callable[[], Sequence[Any]]
    """Computes Structs or dicts with those names."""


class RunTable:
    """The `run_id` and `place` of a selection's runs, as a table in a snapshot's memory."""

    def __init__(self, snapshot: "Snapshot", name: str) -> None:
        self.snapshot, self.name, self.size = snapshot, name, 0

    def ids(self) -> list[str]:
        return [run_id for (run_id,) in self.snapshot.fetch(f"SELECT run_id FROM {self.name} ORDER BY place")]


class Snapshot:
    """A connection to one version of the index. It goes on seeing that version, whatever replaces the file."""

    def __init__(
        self,
        store: Path,
        files: refresh.Files,
        *,
        rebuild: bool = False,
        allow_files: bool = False,
        limits: str = "",
        only: Sequence[str] | None = None,
    ) -> None:
        """`limits` is SQL that sets them, before the configuration is locked. With `only`, it holds no other runs."""
        self.store = store
        self.files = files
        self.prices = prices_of(store)
        self.allow_files = allow_files
        self.pid = os.getpid()
        self._connection, self.segments = refresh.open_current(store, files, rebuild=rebuild)
        if only is not None:
            _keep_only(self._connection, only)
        damaged = sorted(key for key, row in self.segments.items() if row.problems != "[]")
        self.problems = [problem for key in damaged for problem in decode_problems(self.segments[key])]
        self._runs = _RunReader(store)
        self._lock = threading.Lock()
        self._reads_log = False
        self.is_corrupt = False
        self._database_numbers = count()
        self._unused_databases: list[str] = []
        self._connection.execute(
            f"CREATE MACRO logged(run_id, seq, name) AS error(concat({literal(_NEEDS_LOG)}, run_id))::VARCHAR;"
            f"CREATE MACRO set_members(bits, flips) AS error(concat({literal(_NEEDS_LOG)}, bits))::BIGINT[];"
            + "".join(f"CREATE VIEW {name} AS {query};" for name, query in VIEWS.items())
            + ("" if allow_files else "SET enable_external_access = false;")
            + limits
            + "SET GLOBAL TimeZone = 'UTC'; SET lock_configuration = true"
        )

    def fetch(self, sql: str, parameters: Parameters = None) -> Result:
        """Run SQL of our own."""
        return Result(database.cursor(self._connection), sql, parameters, self.translate)

    def query(
        self, sql: str, parameters: Parameters, tables: Mapping[str, Table], within: RunTable | None = None
    ) -> Result:
        """Run a user's SQL. With `within`, the views have only the rows of those runs."""
        cursor = self._cursor(sql, tables, within)
        if within:
            for name, definition in SELECTED_VIEWS.items():
                if names(sql, name):
                    cursor.execute(f"CREATE TEMP VIEW {name} AS {definition}")
            for name, table in tables.items():
                if "run_id" in table.columns:
                    cursor.execute(f'DELETE FROM "{name}" WHERE run_id NOT IN (SELECT run_id FROM selected)')
        self._connect_to_log_for(cursor, sql)
        return Result(cursor, sql, parameters, self.translate, needs=within)

    def run_table(
        self, sql: str, parameters: Parameters, tables: Mapping[str, Table], source: RunTable | None
    ) -> RunTable:
        """Keep the rows of a selection's query, which may hold a user's SQL, for as long as something uses them."""
        cursor = self._cursor(sql, tables, source)
        self._connect_to_log_for(cursor, sql)
        with self._lock:
            while self._unused_databases:
                cursor.execute(f"DETACH {self._unused_databases.pop()}")
        # Each table has a database to itself. In a shared one, a dropped table keeps its memory for as long as any
        # older query is being read, as in a loop over `store.traces()`.
        holder = f"selection_{next(self._database_numbers)}"
        cursor.execute(f"ATTACH ':memory:' AS {holder}")
        table = RunTable(self, f"{holder}.runs")
        # The collector may run in the middle of a query, or in a forked process, so it must not touch the database.
        weakref.finalize(table, self._unused_databases.append, holder)
        [(table.size,)] = cursor.execute(f"CREATE TABLE {table.name} AS {sql}", parameters).fetchall()
        return table

    def _cursor(self, sql: str, tables: Mapping[str, Table], selected: RunTable | None) -> Connection:
        """A cursor with the temporary tables for `sql`, which is refused unless it only reads."""
        cursor = database.cursor(self._connection)
        require_query(cursor, sql)
        for name, table in tables.items():
            _create_temporary(cursor, name, table)
        if selected:
            cursor.execute(f"CREATE TEMP VIEW selected AS FROM {selected.name}")
        return cursor

    def translate(self, error: duckdb.Error) -> TracestoreError:
        """The error to raise for one of DuckDB's."""
        if is_corruption(error):
            self.is_corrupt = True
            with contextlib.suppress(OSError):
                (self.store / refresh.INDEX).unlink()
            return StoreError(f"the index of {self.store} was corrupt, and has been discarded. Ask again: {error}")
        if isinstance(error, duckdb.PermissionException):
            return QueryError(f"{error}\nTo read your own files in SQL, pass --allow-files.")
        # An error of ours inside the payload function comes back wrapped, with a Python traceback.
        ours = re.search(r"Python exception .*? StoreError: (.*)", str(error))
        return StoreError(ours[1]) if ours else QueryError(str(error))

    def traces(self, run_ids: Sequence[str]) -> Iterator[Trace]:
        """The runs with exactly these ids, in this order."""
        query = """
            SELECT wanted, spans FROM unnest(?::JSON::VARCHAR[]) WITH ORDINALITY AS ids(wanted, position)
            LEFT JOIN cache.runs ON run_id = wanted ORDER BY position"""

        def read(run_id: str, spans: str | None) -> Trace:
            if spans is None:
                raise RunNotFound(f"no run has the id {run_id!r}")
            return self._runs.read(run_id, spans)

        return starmap(read, self.fetch(query, [to_json(run_ids)]))

    def stream(self, run_id: str) -> EventStream:
        return EventStream(self._runs.spans, self.spans_of(run_id), partial(self.find_again, run_id))

    def spans_of(self, run_id: str) -> list[LineSpan]:
        for (spans,) in self.fetch("SELECT spans FROM cache.runs WHERE run_id = ?::VARCHAR", [run_id]).fetchall():
            return decode_spans(spans)
        raise RunNotFound(f"no run has the id {run_id!r}")

    def find_again(self, run_id: str, stale: list[LineSpan]) -> list[LineSpan]:
        """Where a run is now, after a compaction has removed a segment of `stale`."""
        return self._runs.find_again(run_id, stale)

    @staticmethod
    def _names_a_payload(cursor: Connection, sql: str) -> bool:
        try:
            [(plan,)] = cursor.execute("SELECT json_serialize_plan(?, optimize := true)", [sql]).fetchall()
        except duckdb.Error:
            return True
        if plan.startswith('{"error":true,"error_type":"catalog"'):
            return False  # It will fail, and be asked again if what it lacks is a computed view.
        return _NEEDS_LOG in plan or plan.startswith('{"error":true')

    def _connect_to_log_for(self, cursor: Connection, sql: str) -> None:
        # Registering a Python function imports numpy, which would double the time of a quick query.
        if self._reads_log or not self._names_a_payload(cursor, sql):
            return
        with self._lock:
            if self._reads_log:
                return
            spans = dict(self.fetch("SELECT run_id, spans FROM cache.runs").fetchall())
            runs = self._runs  # Not `self`: the connection holds this function, out of the collector's sight.
            logged = payload_reader(lambda run_id: runs.read(run_id, spans[run_id]))
            types: Any = ["VARCHAR", "BIGINT", "VARCHAR"]
            self._connection.create_function("read_log", logged, types, types[0], null_handling="special")  # type: ignore[call-overload]
            self._connection.execute("CREATE OR REPLACE MACRO logged(run_id, seq, name) AS read_log(run_id, seq, name)")
            self._connection.create_function("read_set", members_text, types[::2], types[0], null_handling="special")  # type: ignore[call-overload]
            self._connection.execute(
                "CREATE OR REPLACE MACRO set_members(bits, flips) AS read_set(bits, flips)::JSON::BIGINT[]"
            )
            self._reads_log = True


def names(sql: str, view: str) -> bool:
    """Whether a query may name a view."""
    return re.search(rf"(?i)\b{view}\b", sql) is not None


def is_corruption(error: duckdb.Error) -> bool:
    """Whether the index is at fault. Each of its blocks has a checksum, which is tested when a query first reads it."""
    broken = isinstance(error, duckdb.SerializationException | duckdb.FatalException)
    return (
        broken
        or re.match(r"(IO Error: )?(Corrupt database file|Could not read .*index\.duckdb)", str(error)) is not None
    )


class _RunReader:
    """Reads runs from the log, and finds one again if its segments are compacted meanwhile."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._later: Snapshot | None = None
        self.spans = SpanReader(store)

    def read(self, run_id: str, spans: str) -> Trace:
        places = decode_spans(spans)
        while True:
            try:
                return Trace.from_lines(b"".join(map(self.spans.read, places)))
            except SegmentGone:
                if places == (places := self.find_again(run_id, places)):
                    raise

    def find_again(self, run_id: str, stale: list[LineSpan]) -> list[LineSpan]:
        if self._later is not None and (spans := self._later.spans_of(run_id)) != stale:
            return spans
        self._later = Snapshot(self._store, refresh.survey(self._store))
        return self._later.spans_of(run_id)


def _keep_only(connection: Connection, run_ids: Sequence[str]) -> None:
    """Replace the attached index by a copy of these runs' rows, so that a query finds no others under any name."""
    # Older revisions stay hidden, and are here for the labels that they pass on.
    query = f"SELECT run_id FROM cache.revisions WHERE {one_of('newest')}"
    wanted = [*run_ids, *(older for (older,) in connection.execute(query, [to_json(run_ids)]).fetchall())]
    connection.execute("CREATE SCHEMA memory.cache")
    for table in (*(kind.table for kind in RUN_TABLES), "pruned", "revisions", "superseded"):
        copy = f"CREATE TABLE memory.cache.{table} AS FROM cache.main.{table} WHERE {one_of('run_id')}"
        connection.execute(copy, [to_json(wanted)])
    connection.execute("DETACH cache")


def _create_temporary(cursor: Connection, name: str, table: Table) -> None:
    structure = literal(to_json([table.columns]))
    query = f'CREATE TEMP TABLE "{name}" AS SELECT unnest(from_json(?, {structure}), recursive := true)'
    cursor.execute(query, [to_json(table.rows())])
