"""Model calls that are in the store more than once: in a recording, a tracer's or a gateway's log, or a saved session.

These have no id in common, since few sources save a reply's. So two sources' calls are taken for one if they have the
same tokens, and were under way together. A coding agent's session is held to less: it may have the output tokens from
the start of the stream, and has only the time at which the answer was saved.
"""

from collections.abc import Iterable, Iterator

from tracestore.index.parts import SHARED, Parts
from tracestore.index.rows import DuplicateCallRow
from tracestore.index.views import SESSION_FORMATS

_SECOND_US = 10**6
_MINUTE_US = 60 * _SECOND_US
_SAVED_WITHIN_US = 5 * _SECOND_US
_CALL_US_MAX = 120 * _MINUTE_US

# A call counts in the source that sorts first. The runs that release 0.1 imported are left alone, so that the claims
# made of them still hold.
_SOURCES = f"""
    SELECT run_id, format IN {SESSION_FORMATS} AS is_session,
        CASE WHEN origin != 'imported' THEN '1 recording' WHEN is_session THEN '3 session' ELSE concat('2 ', format) END
            AS source
    FROM {{runs}} WHERE input_tokens > 0 AND (origin != 'imported' OR imported_by IS NOT NULL)"""

# Joining on the minute keeps this linear, however many calls have the same tokens.
_CANDIDATES = f"""
    WITH sources AS ({_SOURCES}), calls AS NOT MATERIALIZED (
        SELECT run_id, seq, input_tokens, output_tokens, cost, cost_usd, source, is_session, epoch_us(ts) AS asked,
            asked + least(greatest(coalesce(latency_ms, 0) * 1000, 0), {_CALL_US_MAX})::BIGINT AS answered
        FROM {{model_calls}} JOIN sources USING (run_id) WHERE input_tokens > 0 AND year(ts) BETWEEN 2000 AND 9999
    ), counted AS (
        SELECT *, unnest(generate_series(asked // {_MINUTE_US}, (answered + {_SAVED_WITHIN_US}) // {_MINUTE_US}))
            AS minute
        FROM calls JOIN (SELECT DISTINCT source AS later_source FROM sources) ON source < later_source
    )
    SELECT copy.source, counted.source, copy.run_id, copy.seq, counted.run_id, counted.seq,
        copy.input_tokens, copy.output_tokens, copy.cost, copy.cost_usd
    FROM calls AS copy JOIN counted ON copy.source = later_source
        AND copy.input_tokens = counted.input_tokens AND copy.answered // {_MINUTE_US} = minute
    WHERE copy.answered BETWEEN counted.asked AND counted.answered + {_SAVED_WITHIN_US}
        AND if(copy.is_session, coalesce(copy.output_tokens <= counted.output_tokens, true),
            copy.output_tokens = counted.output_tokens AND copy.asked <= counted.answered)
    ORDER BY copy.answered, 3, 4, counted.answered, 5, 6"""

_Candidate = tuple[str, str, DuplicateCallRow]
"""The source of the copy, the source that it would count in, and the pair."""


def find_duplicates(parts: Parts) -> None:
    """Write the table of duplicate calls anew."""
    run, tables = parts.connection.execute, {name: parts.draft.scan(name) for name in ("runs", "model_calls")}
    [(sources,)] = run(f"SELECT count(DISTINCT source) FROM ({_SOURCES.format_map(tables)})").fetchall()
    found = run(_CANDIDATES.format_map(tables)).fetchall() if sources > 1 else []
    rows = list(_paired((source, counted_in, DuplicateCallRow(*pair)) for source, counted_in, *pair in found))
    if parts.manifest.has_duplicates:
        parts.write(DuplicateCallRow.table, SHARED, f"FROM {parts.draft.scan(DuplicateCallRow.table)} LIMIT 0")
    parts.add_shared(rows)
    parts.manifest.has_duplicates = bool(rows)


def _paired(candidates: Iterable[_Candidate]) -> Iterator[DuplicateCallRow]:
    """Give each copy, the earliest first, each other source's free call that ended first. That pairs the most.

    Every two sources are paired, so that a call counts once whichever of its runs are selected.
    """
    taken: set[tuple[str, int, str]] = set()
    for source, counted_in, one in candidates:
        if taken.isdisjoint(both := [(one.run_id, one.seq, counted_in), (one.other_run_id, one.other_seq, source)]):
            taken.update(both)
            yield one
