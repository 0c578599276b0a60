"""Add what is new in the log to an index file that nobody else has open.

A run's rows are always projected from the whole run. So when new lines touch a run, its rows are replaced, and
an index that grew bit by bit equals one that was built at once.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from tracestore.errors import StoreError
from tracestore.events.tombstones import TOMBSTONES
from tracestore.index import database
from tracestore.index.database import literal, one_of
from tracestore.index.projection import project, project_bundle, project_tombstones
from tracestore.index.rows import (
    RUN_TABLES,
    TABLES,
    Row,
    SegmentRow,
    TombstoneRow,
    columns,
    decode_spans,
    index_version,
    to_json,
)
from tracestore.log.layout import CHAIN_START
from tracestore.log.reader import LineSpan, Problem, SegmentScan, SpanReader, open_segment
from tracestore.log.runs import run_spans
from tracestore.prices.book import prices_of
from tracestore.traces import Trace
from tracestore.traces.stream import EventStream, starts_bundle

# These two keep memory flat, however much there is to add.
_RUNS_PER_BATCH = 5_000
_ROWS_PER_INSERT = 16_000

# A run's lines outlast its tombstone in a segment that is being written, or that was copied in from elsewhere.
_PRUNED = """
    SELECT DISTINCT run_id FROM runs JOIN tombstones USING (run_id)
    WHERE origin IS NULL OR coalesce(logged_at, 0) <= ts"""

# A campaign's slot is tried again after a kill or an interruption. The first attempt that ended counts.
_RETRIED = """
    SELECT run_id FROM runs ANTI JOIN pruned USING (run_id) WHERE origin = 'campaign' AND ordinal IS NOT NULL
    QUALIFY row_number() OVER (
        PARTITION BY campaign, agent, ordinal, trial, scenario_id
        ORDER BY terminal_reason IN ('incomplete', 'aborted'), logged_at, run_id
    ) > 1"""

# A source that has grown gives another revision of its run. The one that got furthest counts, whichever came first.
# Where the source names no run, only a longer run that begins with all of its steps is a revision.
_REVISIONS = """
    WITH kept AS NOT MATERIALIZED (FROM runs ANTI JOIN pruned USING (run_id))
    SELECT run_id, logged_at, first_value(run_id) OVER (
        PARTITION BY identity ORDER BY progress DESC, logged_at DESC, run_id
    ) AS newest FROM kept WHERE identity IS NOT NULL AND prefixes IS NULL
    UNION ALL
    SELECT run_id, logged_at, first(other ORDER BY size DESC, other != run_id, other_at DESC, other)
    FROM kept JOIN (
        SELECT run_id, logged_at, length(prefixes), unnest(string_split(prefixes, ' ')) FROM kept
    ) AS longer(other, other_at, size, prefix) ON prefix = split_part(prefixes, ' ', -1)
    GROUP BY 1, 2"""

# A sub-agent names its parent's identity, less the part after the slash. If several have it, the nearest is taken.
_OUTER = """
    SELECT child.run_id AS inner_run, first(parent.newest ORDER BY
        parent.source_id = child.source_id DESC, abs(parent.logged_at - child.logged_at), parent.run_id
    ) AS found
    FROM runs AS child JOIN (SELECT runs.*, newest FROM runs JOIN revisions USING (run_id)) AS parent
        ON child.outer_identity = split_part(parent.identity, '/', 1) AND child.run_id != parent.newest
    GROUP BY 1"""

# These depend on more than one run, so they are worked out anew after every change.
_ACROSS_RUNS = f"""
    CREATE OR REPLACE TABLE pruned AS {_PRUNED};
    CREATE OR REPLACE TABLE revisions AS {_REVISIONS};
    CREATE OR REPLACE TABLE superseded AS ({_RETRIED}) UNION FROM pruned
        UNION SELECT run_id FROM revisions WHERE run_id != newest;
    UPDATE runs SET parent_run_id = found, outer_run_id = found FROM ({_OUTER})
    WHERE run_id = inner_run AND outer_run_id IS DISTINCT FROM found"""


class FileState(NamedTuple):
    """What shows whether a segment has changed."""

    size: int
    modified_ns: int


class Outdated(Exception):
    """The index holds something that the log no longer bears out, so it has to be built anew."""


def decode_problems(row: SegmentRow) -> list[Problem]:
    return msgspec.json.decode(row.problems, type=list[Problem])


def indexed_segments(connection: database.Connection, store: Path) -> dict[str, SegmentRow]:
    """What the index that is attached as `cache` covers."""
    if connection.execute("FROM cache.version").fetchall() != [(index_version(store),)]:
        raise Outdated
    return {row[0]: SegmentRow(*row) for row in connection.execute("FROM cache.segments").fetchall()}


class Builder:
    """Writes one index file."""

    def __init__(self, store: Path, path: Path) -> None:
        """`path` is in a folder of its own, where other files may be put."""
        self._store = store
        self._prices = prices_of(store)
        self._scratch = path.parent
        self._reader = SpanReader(store)
        self._spans: defaultdict[str, list[LineSpan]] = defaultdict(list)
        self._rows: defaultdict[type[Row], list[Row]] = defaultdict(list)
        is_new = not path.exists()
        self._connection = database.connect(threads="1")
        # A copy that is left half done is thrown away, so it needs no write-ahead log.
        options = "TYPE duckdb, RECOVERY_MODE no_wal_writes"
        self._connection.execute(f"ATTACH {literal(path)} AS cache ({options}); USE cache; BEGIN")
        if is_new:
            self._connection.execute(f"CREATE TABLE version AS SELECT {literal(index_version(store))} AS version")
            for kind in TABLES:
                definition = ", ".join(f'"{name}" {type_}' for name, type_ in columns(kind).items())
                self._connection.execute(f"CREATE TABLE {kind.table} ({definition})")
        self.indexed = indexed_segments(self._connection, store)

    def __enter__(self) -> "Builder":
        return self

    def __exit__(self, *exception: object) -> None:
        self._connection.close()

    def add(self, files: dict[str, FileState]) -> None:
        """Index `files`, each from where it was left."""
        for segment_id, state in files.items():
            self._rows[SegmentRow].append(self._scan(segment_id, state, self.indexed.get(segment_id)))
        self._delete(SegmentRow, "segment", [segment_id for segment_id in files if segment_id in self.indexed])
        self._project_runs()
        self._insert(SegmentRow)
        self._connection.execute(f"{_ACROSS_RUNS}; COMMIT; CHECKPOINT cache")

    def _scan(self, segment_id: str, state: FileState, known: SegmentRow | None) -> SegmentRow:
        offset, tail_bytes = (known.linked_bytes, known.tail_bytes) if known else (0, 0)
        scan = SegmentScan(self._store, segment_id, offset, bytes.fromhex(known.chain) if known else CHAIN_START)
        for frame in scan.frames():
            self._reader.remember(segment_id, frame.offset, frame.lines)
            for run_id, span in run_spans(scan, frame, tail_bytes if frame.offset == offset else 0):
                self._spans[run_id].append(span)
            offset, tail_bytes = frame.offset, len(frame.lines)
            if len(self._spans) >= _RUNS_PER_BATCH:
                self._project_runs()
                self._connection.execute("COMMIT; CHECKPOINT cache; BEGIN")  # Until then the rows are in memory.
        if known and scan.problems:
            raise Outdated
        tail_bytes = tail_bytes if offset == scan.offset else 0
        problems = to_json(scan.problems)
        if scan.sealed and scan.offset > state.size:  # Its writer closed it after the survey.
            with open_segment(self._store, segment_id) as file:
                state = FileState(scan.offset, os.fstat(file.fileno()).st_mtime_ns)
        return SegmentRow(segment_id, *state, scan.sealed, scan.offset, scan.chain.hex(), tail_bytes, problems)

    def _project_runs(self) -> None:
        for span in self._spans.pop(TOMBSTONES, ()):
            self._rows[TombstoneRow] += project_tombstones(self._reader.read(span), span.segment)
        self._insert(TombstoneRow)
        query = f"SELECT run_id, spans FROM runs WHERE {one_of('run_id')}"
        earlier = dict(self._connection.execute(query, [to_json(list(self._spans))]).fetchall())
        for kind in RUN_TABLES:
            self._delete(kind, "run_id", list(earlier))
        for run_id, new_spans in self._spans.items():
            spans = _joined(new_spans + (decode_spans(earlier[run_id]) if run_id in earlier else []))
            for row in self._project(run_id, spans):
                rows = self._rows[type(row)]
                rows.append(row)
                if len(rows) >= _ROWS_PER_INSERT:
                    self._insert(type(row))
        for kind in RUN_TABLES:
            self._insert(kind)
        self._spans.clear()

    def _project(self, run_id: str, spans: list[LineSpan]) -> Iterator[Row]:
        try:
            if starts_bundle(self._reader.read(spans[0])):
                yield from project_bundle(EventStream(self._reader, spans), spans)
            else:
                yield from project(
                    Trace.from_lines(b"".join(map(self._reader.read, spans))).stored, spans, self._prices
                )
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            # No writer of ours makes such a run, but a stranger's archive can hold anything.
            cause = f"{type(error).__name__}: {error}"
            raise StoreError(f"the run {run_id!r} in the segment {spans[0].segment} is malformed ({cause})") from error

    def _delete(self, kind: type[Row], column: str, values: list[str]) -> None:
        if values:
            query = f"DELETE FROM {kind.table} WHERE {one_of(column)}"
            self._connection.execute(query, [to_json(values)])

    def _insert(self, kind: type[Row]) -> None:
        database.insert(self._connection, kind.table, columns(kind), self._rows.pop(kind, []), self._scratch)


def _joined(spans: list[LineSpan]) -> list[LineSpan]:
    """The spans in the log's order, with neighbours joined."""
    joined: list[LineSpan] = []
    for span in sorted(spans):
        if joined and joined[-1][:2] == span[:2] and joined[-1].stop == span.start:
            joined[-1] = joined[-1]._replace(stop=span.stop)
        else:
            joined.append(span)
    return joined
