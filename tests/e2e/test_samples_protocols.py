"""Protocols on real runs, against SQL that knows nothing of them."""

import pytest

from support import ROOT
from tracestore import engine

CHANGED_UNREAD = """
WITH calls AS MATERIALIZED (SELECT run_id, seq, tool, ok, args->>'reservation_id' AS reservation FROM tool_calls)
SELECT run_id, min(seq) FROM calls AS change
WHERE (tool = 'cancel_reservation' OR tool LIKE 'update_reservation_%') AND NOT EXISTS (
    FROM calls AS reading
    WHERE reading.tool = 'get_reservation_details' AND reading.ok AND reading.run_id = change.run_id
        AND reading.reservation = change.reservation AND reading.seq < change.seq
)
GROUP BY run_id
"""


@pytest.mark.slow
def test_the_airline_runs(store, samples):
    store.import_files(samples / "tau-bench")
    traces, rule = list(store.traces()), engine.protocol_from("examples/protocols/airline.csp:read_first", ROOT)
    report, expected = engine.check(traces, [rule]), store.sql(CHANGED_UNREAD).fetchall()
    assert expected and sorted((one.run_id, one.seq) for one in report.violations) == sorted(expected)
    assert (report.runs, report.unknown) == (200, [])
    seen = engine.refine(rule, traces).seen_in
    assert (seen.run_id, seen.seq) in expected
    for per in (None, "reservation_id"):
        assert engine.check(traces, [engine.protocol_from(engine.learn(traces, per=per).text())]).ok
