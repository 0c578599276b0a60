"""Selections of runs: their filters, their order and their SQL."""

import contextlib
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import tracestore
from support import python
from tracestore import QueryError, RunNotFound, engine

pytestmark = pytest.mark.filterwarnings("ignore::tracestore.UnknownWarning")


@tracestore.tool
def lookup(order):
    return f"order {order} " + "x" * 500


def record(store, agent="a", *, order=1, crashes=False, **about):
    with contextlib.suppress(RuntimeError), store.run(agent, **about) as run:
        lookup(order)
        if crashes:
            raise RuntimeError
    return run.id


@pytest.fixture
def ids(store):
    return [
        record(store, "a", campaign="old", scenario_id="refund", order=10),
        record(store, "a", campaign="new", scenario_id="refund", order=20, crashes=True),
        record(store, "b", campaign="new", scenario_id="refund", order=30),
        record(store, "a", campaign="new", scenario_id="refund", order=40),
        record(store, "a", campaign="new", order=50, crashes=True),
    ]


def test_a_selection_is_narrowed_and_stays_as_it_was(store, ids):
    new = store.selection(campaign="new")
    assert new.where(agent="a").where("terminal_reason = 'completed' -- a comment").ids() == [ids[3]]
    assert new.among([ids[3], ids[0], ids[1]]).ids() == [ids[1], ids[3]]
    assert new.containing("order 30").ids() == [ids[2]] and not new.containing("order 10")
    assert new.last(2).ids() == ids[-2:] and new.last(10**30).ids() == ids[1:]
    assert not new.older_than(3600) and len(new.older_than(-3600)) == 4
    assert new.ids() == list(new) == store.select(campaign="new") == [trace.id for trace in new.traces()] == ids[1:]


def test_a_subquery_in_a_condition_sees_the_whole_store(store, ids):
    ran_before = "scenario_id IN (SELECT scenario_id FROM runs WHERE campaign = 'old')"
    assert store.selection(campaign="new").where(ran_before).ids() == ids[1:4]


@pytest.mark.slow
def test_every_view_has_only_the_selected_runs(store, ids):
    for run_id in ids[:2]:
        store.label(run_id, True)
    selection = store.selection(ids[1], ids[2])
    for view in store.views():
        expected = {run_id for (run_id,) in store.sql(f"SELECT run_id FROM {view}")} & set(ids[1:3])
        assert {run_id for (run_id,) in selection.sql(f"SELECT run_id FROM {view.upper()}")} == expected, view
    query = "WITH found AS (FROM tool_calls WHERE args->>'order' <> ?) SELECT left(result->>'$', 8) FROM found"
    assert selection.sql(query, ["20"]).fetchall() == [("order 30",)]
    assert store.selection(where="run_id IN (SELECT run_id FROM violations)").ids() == [ids[1], ids[4]]


def test_figures_agree_while_the_store_grows(store, ids):
    selection = store.selection(campaign="new")
    with store.run("late", campaign="new"):
        lookup(60)
        growing = store.selection(agent="late")
        lookup(70)
    store.label(ids[1], True)
    assert len(selection) == 4 and not selection.where(agent="late")
    assert selection.sql("SELECT count(*) FROM tool_calls").fetchall() == [(4,)]
    assert selection.sql("FROM scores").fetchall() == []
    assert [len(trace.tool_calls) for trace in store.traces(growing)] == [1]
    assert growing.sql("SELECT n_tool_calls FROM runs").fetchall() == [(1,)]


def test_a_condition_is_evaluated_once(store):
    for _ in range(40):
        record(store)
    sample = store.selection(where="random() < 0.5")
    assert [run_id for (run_id,) in sample.sql("SELECT run_id FROM runs ORDER BY logged_at, run_id")] == sample.ids()


def test_a_selection_outlives_compaction(store, ids):
    selection = store.selection()
    store.close()
    record(store)
    store.compact()
    assert [trace.id for trace in selection.traces()] == ids
    assert selection.containing("order 30").ids() == [ids[2]]


def test_a_condition_cannot_undo_the_other_filters(store, ids):
    stray = "agent = 'a') OR (agent = 'b'"
    assert store.select(campaign="old", where=stray) == store.selection().where(stray, campaign="old").ids() == ids[:1]
    assert store.select(ids[1], where=stray) == store.selection().among(ids[1]).ids() == [ids[1]]


def test_a_list_keeps_its_order(store, ids):
    listed = store.selected([ids[3], ids[0], ids[3], ids[2]])
    assert listed.ids() == [ids[3], ids[0], ids[2]] and listed.where(campaign="new").ids() == [ids[3], ids[2]]
    assert store.selected(listed) is listed and not store.selected([])
    with pytest.raises(RunNotFound):
        list(store.selected(["nothing"]).traces())


def test_trials_are_of_one_scenario_campaign_and_agent(store, ids):
    asked_twice = [record(store, task="Where is order 7?") for _ in range(2)]
    selection = store.selection()
    expected = [[ids[0]], [ids[1], ids[3]], [ids[2]], [ids[4]], asked_twice]
    assert [trials.run_ids for trials in selection.by_scenario()] == expected
    assert [trials.run_ids for trials in selection.by_scenario(pooled=True)] == [ids[:4], [ids[4]], asked_twice]
    assert selection.among([ids[3], ids[4]]).with_siblings().ids() == [ids[3], ids[4], ids[1]]
    assert selection.last(1).with_siblings().ids() == asked_twice[::-1]


@pytest.mark.slow
def test_functions_take_a_selection_or_a_list(store, ids):
    selection = store.selection(campaign="new")
    assert engine.summarize(store, selection) == engine.summarize(store, ids[1:])
    assert engine.triage(store, None, selection) == engine.triage(store, None, ids[1:])
    assert store.digests(selection) == store.digests(ids[1:])
    assert store.prune(selection).run_ids == ids[1:] and store.select() == ids[:1]


def test_a_condition_cannot_write(store, ids):
    with pytest.raises(QueryError):
        store.selection().where("true); DROP VIEW runs; SELECT (1").ids()
    assert store.select() == ids


@pytest.mark.slow
def test_tables_go_with_their_selections(store, ids):
    for _ in range(20):
        store.select()
    rows = store.selection(agent="b").sql("SELECT run_id FROM runs")
    gc.collect()
    store.select()
    [(tables,)] = store.sql("SELECT count(*) FROM duckdb_tables() WHERE database_name LIKE 'selection%'")
    assert 1 <= tables <= 2 and list(rows.df()["run_id"]) == [ids[2]]


@pytest.mark.slow
def test_selections_are_freed_while_an_older_query_is_read(store, ids):
    rows = store.selection().sql("SELECT run_id FROM runs, range(1000000)")

    def bytes_held(selections):
        for _ in range(selections):
            store.select()
        return store.sql("SELECT sum(memory_usage_bytes) FROM duckdb_memory()").fetchone()[0]

    assert bytes_held(2) + 2**20 > bytes_held(50) and rows.fetchone()


def test_a_failed_query_does_not_keep_its_snapshot(store, ids):
    gc.disable()
    try:
        snapshot = weakref.ref(store.stored().snapshot)
        with contextlib.suppress(QueryError):
            store.select(where="nonsense = 1")
        store.close()
        assert snapshot() is None
    finally:
        gc.enable()


def test_selecting_reads_no_payload(store, ids):
    code = f"""
        import sys, tracestore
        selection = tracestore.open({str(store.path)!r}).selection(campaign="new").where(agent="a").with_siblings()
        assert len(selection.last(2).by_scenario()) == 2
        assert selection.sql("SELECT count(*) FROM tool_calls").fetchall() == [(3,)]
        assert "numpy" not in sys.modules and "tracestore.values.redaction" not in sys.modules
    """
    python(code)


def test_threads_share_a_store_and_its_selections(store, ids):
    new = store.selection(campaign="new")

    def count(order):
        own = store.selection().where(f"run_id IN (SELECT run_id FROM tool_calls WHERE args->>'order' = '{order}')")
        return len(own.ids()), len(new.where(agent="a").sql("SELECT result FROM tool_calls").fetchall())

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(count, [10, 20, 30, 40] * 8)) == {(1, 3)}
