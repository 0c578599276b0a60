"""Gaps as they are read back, from a trace and from their view."""

from run_making import call, gap, stored
from tracestore import events


def test_gaps_join_what_was_logged_left_out_and_lost(store):
    ordinary = stored(store, call("lookup"), events.Effect(kind="process", target="git"), unrecorded=["score"])
    holed = stored(store, gap("usage"), ends=False, unrecorded=["model_call"])
    assert store.trace(ordinary).gaps == [] and store.trace(holed).hiding("tool_calls").kind == "incomplete"
    query = "SELECT run_id, seq, kind, list_contains(hides, 'model_calls') FROM gaps ORDER BY seq, kind"
    rows = [(holed, 0, "unrecorded", True), (holed, 2, "connection", False), (holed, 2, "incomplete", True)]
    assert store.sql(query).fetchall() == rows
