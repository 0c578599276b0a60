"""The index answers as the log does, whatever becomes of its files."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracestore
from support import IMPORTS, THOROUGH, dump, pairings, python, segments, values
from tracestore import QueryError, RunNotFound, StoreError

pytestmark = pytest.mark.filterwarnings("ignore::tracestore.UnknownWarning")

COLUMNS = {
    "runs": "run_id campaign agent origin parent_run_id source ordinal scenario_id seed trial started_at "
    "terminal_reason n_tool_calls n_model_calls input_tokens output_tokens cost tags",
    "events": "run_id seq ts type payload",
    "tool_calls": "run_id seq tool args ok result error fault latency_ms witnessed",
    "model_calls": "run_id seq model attempt input_tokens output_tokens cached_tokens latency_ms request response "
    "served_from",
    "messages": "run_id seq role text tool place",
    "gaps": "run_id seq kind hides detail",
    "file_changes": "run_id seq path change patch",
    "run_costs": "run_id cost_usd unpriced_calls inner_runs",
    "duplicate_calls": "run_id seq other_run_id other_seq",
    "faults": "run_id seq target kind",
    "scores": "run_id name value",
    "proposals": "run_id seq proposal_id action args actor effect confidence verdict",
    "decisions": "run_id seq proposal_id verdict",
    "cases": "run_id case_id t_ms status",
    "case_branches": "run_id case_id branch",
    "branches": "run_id branch file line",
    "snapshots": "run_id t_s cases covered",
    "verdicts": "run_id verdict basis reason rule seq",
    "violations": "run_id invariant seq detail",
    "findings": "run_id scan value seq quote explanation model",
    "scan_labels": "run_id scan value",
}


@tracestore.tool
def weather(city, fail=False):
    if fail:
        raise LookupError(city)


@pytest.fixture
def filled(store):
    store.import_files(IMPORTS)
    with store.run("forecaster", tags={"team": "blue"}), contextlib.suppress(LookupError):
        weather("Paris")
        weather("x" * 1000, fail=True)
    store.close()
    return store


def test_views_have_their_columns(store):
    views = store.views()
    assert views.keys() == COLUMNS.keys()
    for view, columns in COLUMNS.items():
        assert list(views[view])[: len(columns.split())] == columns.split()
        assert store.sql(f"FROM {view}").fetchall() == []


def test_payloads_are_whole_small_or_large(filled):
    query = "SELECT args->>'city', result, error FROM tool_calls JOIN runs USING (run_id) WHERE tags->>'team' = 'blue'"
    rows = filled.sql(query + " ORDER BY seq").fetchall()
    assert rows == [("Paris", "null", None), ("x" * 1000, None, "LookupError: " + "x" * 1000)]
    query = "SELECT max(json_array_length(request->'messages')) FROM model_calls"
    assert filled.sql(query).fetchone() == (7,)
    query = "SELECT max(json_array_length(payload->'request'->'messages')) FROM events WHERE type = 'model_call'"
    assert filled.sql(query).fetchone() == (7,)


@pytest.mark.slow
def test_a_query_that_needs_nothing_from_the_log_does_not_import_numpy(filled):
    script = """
        import sys, tracestore
        store = tracestore.open()
        store.sql("SELECT tool, count(*) FROM tool_calls GROUP BY 1").fetchall()
        store.sql("SELECT max(result), max(args), max(asked) FROM tool_calls").fetchall()
        store.sql("SELECT m.request->>'temperature', max(response) FROM model_calls AS m GROUP BY 1").fetchall()
        store.select("last", campaign="x", where="trial = 1"), store.trace("last")
        print("numpy" in sys.modules)
    """
    assert python(script) == "False\n"


def test_open_runs_can_be_queried_as_they_grow(store):
    with store.run() as run:
        for count in (1, 2):
            weather("Oslo")
            assert store.sql("SELECT n_tool_calls, terminal_reason FROM runs").fetchall() == [(count, "incomplete")]
    assert store.trace(run.id).terminal_reason == "completed"


_action = st.one_of(
    st.tuples(st.sampled_from(["start", "end", "query", "close", "label", "import"])),
    st.tuples(st.sampled_from(["tool", "model", "state"]), values),
)


@pytest.mark.slow
@settings(max_examples=10 if THOROUGH else 4)
@given(st.lists(_action, min_size=5, max_size=25))
def test_every_answer_is_the_same_after_deleting_the_index(actions):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr("tracestore.log.segment.FRAME_BYTES", 700)
        store, history = tracestore.open(folder), []
        runs = [store.run().__enter__()]
        for name, *value in actions:
            if name == "start":
                runs.append(store.run().__enter__())
            elif name == "end" and len(runs) > 1:
                runs.pop().__exit__(None, None, None)
            elif name == "query":
                store.select()
            elif name == "close":
                store.close()
            elif name == "label":
                store.label("last", True)
            elif name == "import":
                store.import_files(IMPORTS / "manifold.jsonl")
            elif name == "tool":
                weather(*value)
            elif name == "model":
                history += value
                runs[0].model_call("m", history, *value)
            elif name == "state":
                runs[-1].state("s", value=value)
        before = dump(store), store.select(), [repr(trace.events) for trace in store.traces()]
        shutil.rmtree(store.path / "index")
        fresh = tracestore.open(folder)
        assert (dump(fresh), fresh.select(), [repr(trace.events) for trace in fresh.traces()]) == before
        for run in reversed(runs):
            run.__exit__(None, None, None)
        store.close()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("harm", "name"),
    pairings(
        ["empty", "garbage", "rotten", "truncated", "gone"], ["tool_calls/000001.parquet", "tracestore-index.msgpack"]
    ),
)
def test_a_corrupt_index_rebuilds_itself(filled, harm, name):
    query, path = "FROM tool_calls", filled.path / "index/current" / name
    before = filled.sql(query).fetchall()
    path = max(path.parent.glob(f"*{path.suffix}"), key=lambda one: one.stat().st_size)
    stored, status = path.read_bytes(), path.stat()
    harmed = {"garbage": os.urandom(5000), "truncated": stored[:-99], "rotten": stored[:4] + bytes(99) + stored[103:]}
    path.write_bytes(harmed.get(harm, b""))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    if harm == "gone":
        path.unlink()
    assert [store.sql(query).fetchall() for store in (filled, tracestore.open())] == [before] * 2


@pytest.mark.slow
@pytest.mark.parametrize("index", ["another store's", "another release's", "a copy", "a file", "the user's"])
def test_an_index_that_is_not_of_this_log_is_not_used(filled, index, monkeypatch):
    before, folder = filled.select(), filled.path / "index"
    filled.close()
    shutil.move(folder, "earlier")
    if index == "another store's":
        (other := tracestore.open("other")).import_files(IMPORTS / "chat.jsonl")
        shutil.copytree(other.path / "index", folder, symlinks=True)
    elif index == "another release's":
        shutil.move("earlier", folder)
        monkeypatch.setattr("tracestore.index.rows.__version__", "99")
        (filled.path / "index.duckdb").touch()
    elif index == "a copy":
        shutil.copytree("earlier", folder)
    else:
        (own := folder if index == "a file" else folder / "current/notes.txt").parent.mkdir(parents=True, exist_ok=True)
        own.write_text("mine")
    earlier = (folder / "current").resolve()
    store = tracestore.open()
    assert store.select() == before
    if index in ("a file", "the user's"):
        store.prune(before[0])
        assert own.read_text() == "mine"
    else:
        assert (folder / "current").resolve() not in (earlier, folder / "current")
        assert not (filled.path / "index.duckdb").exists()


@pytest.mark.slow
def test_the_index_follows_a_segment_that_is_removed(filled):
    assert len(filled.select()) == 13
    segments(filled)[0].unlink()
    assert len(filled.select()) == 1


def test_damage_behind_the_indexs_back_is_an_error_and_not_an_answer(filled):
    filled.select()
    path = segments(filled)[0]
    status, stored = path.stat(), path.read_bytes()
    path.write_bytes(stored[:400] + b"??" + stored[402:])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(StoreError, match="damaged since it was indexed"):
        tracestore.open().sql("SELECT max(payload) FROM events").fetchall()


@pytest.mark.slow
def test_a_read_only_store_can_be_queried_and_refuses_recording(filled):
    script = """
        import os, sys, tracestore, tracestore.prices.listed
        tracestore.open().sql("SELECT result FROM tool_calls").fetchall()  # Import everything while we still may.
        with tracestore.open().run(): pass
        if os.getuid() == 0:  # Root ignores permissions.
            os.setuid(65534)
        store = tracestore.open(sys.argv[1])
        print(len(store.select()))
        try:
            store.run().__enter__()
        except tracestore.StoreError as error:
            print(error)
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(filled.path / "segments", folder / "segments")
        for path in (*(folder / "segments").iterdir(), folder / "segments", folder):
            path.chmod(0o555)
        count, refusal = python(script, folder).splitlines()
        assert (count, "Permission denied" in refusal) == ("13", True)
        assert [path.name for path in folder.iterdir()] == ["segments"]
        (folder / "segments").chmod(0o755)


@pytest.mark.slow
@pytest.mark.parametrize("allow_files", [False, True])
def test_sql_cannot_change_anything(filled, tmp_path, allow_files):
    before, index = dump(filled), filled.path / "index/current/runs/000000.parquet"
    stored = index.read_bytes()
    for query in [
        "DELETE FROM cache.runs",
        "DROP VIEW runs",
        "CREATE TABLE t AS SELECT 1",
        "SET enable_external_access = true",
        "ATTACH 'other.duckdb'",
        "EXPORT DATABASE 'out'",
        f"COPY (SELECT 1) TO '{index}'",
        "SELECT 1; COPY runs TO 'out.csv'",
        "EXPLAIN ANALYZE COPY runs TO 'out.csv'",
        f"WITH x AS /* é */ (\nCOPY (SELECT 1) TO '{index}') SELECT 1",
        "WITH x AS MATERIALIZED (COPY runs TO 'out.csv') SELECT 1",
        "WITH x AS (SELECT 1) INSERT INTO faults FROM faults",
        "CREATE TABLE t AS PIVOT runs ON agent USING count(*)",
        "",
    ]:
        with pytest.raises(QueryError, match=r"read-only|one SQL statement"):
            filled.sql(query, allow_files=allow_files)
    assert (dump(filled), index.read_bytes(), list(tmp_path.iterdir())) == (before, stored, [filled.path])


def test_all_kinds_of_query_are_allowed(filled):
    for query in [
        "PIVOT (SELECT tool, ok FROM tool_calls) ON ok USING count(*)",
        "EXPLAIN ANALYZE SELECT 1",
        "SUMMARIZE scores",
        "-- a note\nSELECT 'as (copy' AS copy, 1 AS \"update\";",
        "(SELECT t FROM tool_calls t)",
        "SELECT count(*) FROM Violations v JOIN runs USING (run_id)",
    ]:
        assert filled.sql(query).fetchall()


def test_views_are_there_however_they_are_asked_for(store):
    with pytest.raises(QueryError, match='Did you mean "tool_calls"'):
        store.sql("FROM tool_call")
    assert ("faults",) in store.sql("SHOW TABLES").fetchall()


def test_files_are_read_only_when_allowed(store, tmp_path):
    (tmp_path / "prices.csv").write_text("tool,price\nweather,2\n")
    with pytest.raises(QueryError, match="--allow-files"):
        store.sql("FROM read_csv('prices.csv')")
    assert store.sql("FROM 'prices.csv'", allow_files=True).fetchall() == [("weather", 2)]


def test_runs_are_named_by_id_prefix_or_last(filled):
    run_ids = filled.select()
    assert filled.trace("last").agent == "forecaster"
    assert filled.trace(run_ids[0][:8].upper()).id == run_ids[0]
    crowded = max("0123456789abcdef", key=[run_id[0] for run_id in run_ids].count)
    for name, cause in [
        ("zz", "no run whose id"),
        ("", "no run whose id"),
        ("%", "no run"),
        (crowded, "more than one"),
    ]:
        with pytest.raises(RunNotFound, match=cause):
            filled.trace(name)
    assert filled.select(run_ids[2], run_ids[1], run_ids[2]) == run_ids[1:3]
    assert len(filled.select(where="run_id IN (SELECT run_id FROM violations) -- failed")) == 2
    assert filled.select(agent="x' OR '1' = '1") == []


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["it's my [store] */a=b é", "why?"])
def test_a_store_in_an_awkward_folder(folder):
    with tracestore.open(folder) as store:
        store.import_files(IMPORTS)
        assert len(store.select()) == 12
        assert (store.path / "index/current/runs").is_dir()
