"""A call that several sources hold counts once in every total."""

from datetime import UTC, datetime
from itertools import combinations

import httpx2
import pytest
from importing import saved
from span_making import START_NS, chat, request, span

import tracestore
from run_making import stored
from support import cli, dump
from tracestore import engine, events
from tracestore.engine.exchange.receiver.server import receive_spans
from tracestore.index.duplicates import _paired
from tracestore.index.rows import DuplicateCallRow

pytestmark = pytest.mark.filterwarnings("ignore::tracestore.UnknownWarning")

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC).timestamp()
MODEL = "claude-sonnet-4-5"


def session(*calls, output_tokens=0):
    """A Claude Code session. Each call is the second at which it was answered, and its input tokens."""
    lines = []
    for number, (second, tokens) in enumerate(calls):
        usage = {"input_tokens": tokens, "output_tokens": output_tokens}
        for role, at, more in (
            ("user", -1, {}),
            ("assistant", 0, {"id": f"m{number}", "model": MODEL, "usage": usage}),
        ):
            when = datetime.fromtimestamp(NOON + second + at, UTC).isoformat()
            ids = {"uuid": f"u{len(lines)}", "parentUuid": lines[-1]["uuid"] if lines else None, "sessionId": "s"}
            message = {"role": role, "content": [{"type": "text", "text": f"{role} {number}"}], **more}
            lines.append({"type": role, **ids, "cwd": "/shop", "timestamp": when, "message": message})
    return saved(lines, "session.jsonl")


def record(store, *calls):
    logged = []
    for number, (second, tokens) in enumerate(calls):
        asked = events.ModelCalled(call_id=str(number), model=MODEL, ts=int((NOON + second - 1) * 1e6))
        logged += [
            asked,
            events.ModelReturned(call_id=str(number), input_tokens=tokens, output_tokens=0, latency_ms=1000),
        ]
    return stored(store, logged)


def totals(store, run_ids=None):
    summary = engine.summarize(store, run_ids)
    [by_model] = summary.cost_by["model"]
    assert summary.model_calls == summary.model_calls_with_tokens == by_model.model_calls
    return summary.model_calls, summary.input_tokens, summary.cost_usd


@pytest.mark.slow
def test_a_session_that_went_on_after_its_recording_adds_only_its_later_calls(store):
    # The session lacks the recording's third call, and its own third has the first's tokens, an hour later.
    recorded = record(store, (0, 1000), (10, 2000), (12, 4000))
    said = cli("import", session((0, 1000), (10, 2000), (3600, 1000))).stdout
    [imported] = store.select(agent="claude-code")
    assert f"The imported run {imported[:10]} is also here as the recording {recorded[:10]}" in said
    assert totals(store) == (4, 8000, 0.024)
    assert totals(store, [imported]) == (3, 4000, 0.012)
    for view in ("runs", "model_calls", "run_costs"):
        assert store.sql(f"SELECT round(sum(cost_usd), 9) FROM {view}").fetchall() == [(0.024,)]
    assert store.sql("SELECT sum(input_tokens), count(request) FROM model_calls").fetchone()[0] == 8000
    listed = cli("runs")
    assert [line.split()[-2] for line in listed.stdout.splitlines()[1:3]] == ["$0.003", "$0.02"]
    assert "several runs hold" in listed.stderr
    assert "cost $0.012" in cli("show", imported).stdout
    store.prune([recorded])
    assert totals(store) == (3, 4000, 0.012)


@pytest.mark.slow
def test_a_recording_that_is_merged_in_later_counts_once_too(store):
    store.import_files(session((0, 1000)))
    assert totals(store) == (1, 1000, 0.003)
    with tracestore.open("other") as other:
        record(other, (0, 1000))
    store.merge("other")
    assert totals(store) == (1, 1000, 0.003)
    before = dump(store)
    store.reindex()
    assert dump(store) == before


@pytest.mark.slow
def test_spans_of_a_recorded_call_count_once_and_those_of_a_call_like_it_count_too(store):
    second = START_NS // 10**9 - NOON + 1
    record(store, (second, 1000), (second + 10, 2000), (second + 20, 4000))
    same, other_reply, later = (
        (0, 1100, chat(1000, 0)),
        (10_000, 11_000, chat(2000, 7)),
        (22_000, 23_000, chat(4000, 0)),
    )
    spans = [span(number, None, *one) for number, one in enumerate((same, other_reply, later), 1)]
    with receive_spans(store) as receiver:
        httpx2.post(f"{receiver.url}/v1/traces", json=request(*spans), trust_env=False).raise_for_status()
    assert store.sql("SELECT sum(input_tokens) FROM runs").fetchall() == [(13_000,)]
    assert store.sql("SELECT count(*) FROM duplicate_calls").fetchall() == [(1,)]


@pytest.mark.slow
def test_a_call_counts_once_in_any_selection_of_its_session_its_spans_and_its_recording(store):
    second = START_NS // 10**9 - NOON + 1
    answered = chat(1000, 0) | {"gen_ai.request.model": MODEL, "gen_ai.response.model": MODEL}
    store.import_files([session((second, 1000)), saved([request(span(1, None, 0, 1000, answered))], "spans.jsonl")])
    assert totals(store) == (1, 1000, 0.003)
    [by_project] = engine.summarize(store).cost_by["project"]
    assert (by_project.group, by_project.cost_usd) == ("/shop", 0.003)
    recorded = record(store, (second, 1000))
    for selected in [None, *map(list, combinations(store.select(), 2))]:
        assert totals(store, selected) == (1, 1000, 0.003)
    assert store.sql("SELECT other_run_id FROM duplicate_calls").fetchall() == [(recorded,)] * 2


@pytest.mark.slow
def test_a_session_s_call_with_a_longer_reply_is_another_call(store):
    record(store, (0, 1000))
    store.import_files(session((0, 1000), output_tokens=1000))
    assert totals(store) == (2, 2000, 0.021)


def test_a_recorded_call_stands_for_one_saved_call_at_most():
    candidates = [
        ("session", "recording", DuplicateCallRow(saved_by, 1, recorded_by, 2, 10, 5, None, None))
        for saved_by in "abc"
        for recorded_by in "xy"
    ]
    assert [(row.run_id, row.other_run_id) for row in _paired(candidates)] == [("a", "x"), ("b", "y")]
