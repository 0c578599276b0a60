"""Dollars are kept apart from counts of calls, and what was replayed is not spent again."""

import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracestore
from run_making import made
from support import FIXTURES, IMPORTS, cli, cli_json, newest, script
from tracestore import engine, events
from tracestore.engine.verdicts.invariants.strict_trace import StrictTrace

TARGET = """
import httpx2, os
def agent(task, env, budget):
    for turn in range(2):
        body = {"model": "m", "messages": [{"role": "user", "content": str(turn)}]}
        httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
        env.call("look")
        env.charge(0.5)
def is_cheap(trace):
    return "too many tokens" if trace.input_tokens > 15 else None
AGENTS, INVARIANTS = {"a": agent}, [is_cheap]
make_scenario = lambda seed: {"mocks": [{"tool": "look", "responses": [1, 2], "faults": [{"kind": "latency"}]}]}
"""
PRICES = "PRICES = {'m': {'input': 1000, 'output': 2000}}"
SPENT = "SELECT sum(cost), sum(cost_calls), sum(input_tokens), (SELECT sum(input_tokens) FROM model_calls) FROM runs"


def asked(call_id, served_from, url="/chat", **usage):
    return [
        events.ModelCalled(call_id=call_id, url=url),
        events.ModelReturned(call_id=call_id, served_from=served_from, **usage),
    ]


@given(st.lists(st.tuples(st.sampled_from(["live", "recorded"]), st.integers(1, 99)), min_size=1, max_size=5))
def test_a_run_spends_only_its_live_calls_and_a_rule_sees_them_all(calls):
    logged = [asked(str(n), source, input_tokens=size, cost=size) for n, (source, size) in enumerate(calls)]
    trace = made(*logged)
    live, used = sum(size for source, size in calls if source == "live"), sum(size for _, size in calls)
    assert (trace.input_tokens, trace.cost, trace.output_tokens) == (live, live, None)
    assert (StrictTrace(trace).input_tokens, StrictTrace(trace).cost) == (used, used)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prices", "whole", "half", "budget"),
    [("", (None, 5), (None, 2.5), "cost 1,000,000 calls"), (PRICES, (1.04, None), (0.52, None), "cost $1,000,000.00")],
    ids=["calls", "dollars"],
)
def test_only_live_calls_add_to_the_sums(prices, whole, half, budget, model, store):
    model.behave("turns=0")
    script(TARGET + prices)
    [[outcome]] = engine.run_campaign(store, "agent.py", scenarios=1).scenarios()
    run = store.trace(outcome.run_id)
    assert (run.cost, run.cost_calls) == pytest.approx(whole) and budget in cli("show", run.id).stdout

    cli("replay", run.id)
    assert store.sql(SPENT).fetchall()[0] == pytest.approx((*whole, 20, 20))
    cli("diff", run.id, newest(store, "replay").id)

    cli("fork", run.id, "--at", str(run.tool_calls[0].seq), "--result", "7")
    fork = newest(store, "fork")
    assert [call.input_tokens for call in fork.model_calls] == [0, 10]
    assert (fork.cost, fork.cost_calls) == pytest.approx(half)

    # The failure rests on the tokens of calls that the shrink reuses.
    shrunk = engine.shrink(store, run.id)
    assert (shrunk.verdict, shrunk.live_model_calls) == ("minimal", 0) and shrunk.reused_model_calls
    assert store.sql(SPENT).fetchall()[0][2:] == (30, 30)


@pytest.mark.slow
def test_a_call_that_is_logged_by_hand_is_not_spent_again(store):
    script(
        "import tracestore\n"
        "ask = tracestore.tool(lambda: 'hello')\n"
        "with tracestore.open().run() as run:\n"
        "    run.model_call('m', 'hi', ask(), input_tokens=7, cost=0.25)\n"
    )
    cli("record", "--", sys.executable, "agent.py")
    cli("replay", "last")
    assert store.sql(SPENT).fetchall() == [(0.25, None, 7, 7)]


def test_a_call_by_hand_is_spent_once_a_replay_has_reached_the_network():
    reached = events.Effect(kind="let_through", target="api.example.com:443")
    before, after = (asked(name, "live", None, cost=1.0) for name in "ab")
    assert [call.cost for call in made(*before, reached, *after, origin="replay").model_calls] == [0, 1]


@pytest.mark.slow
def test_a_count_is_never_added_to_dollars(store):
    with store.run() as run:
        run.model_call("m", "hi", "ok", cost=0.25)
    cli("import", IMPORTS / "manifold.jsonl")
    summary = engine.summarize(store)
    assert (summary.cost, summary.cost_calls) == (0.25, 2)
    assert "$0.25; budgets counted 2 calls" in cli("summary").stdout
    cli("export", "spans.json", "--format", "otlp")
    cli("import", "spans.json", "--store", "copy")
    copied = cli_json("summary", "--store", "copy")
    assert (copied["cost"], copied["cost_calls"]) == (0.25, 2)


def test_a_count_that_was_logged_without_its_unit_is_still_a_count(tmp_path):
    shutil.copytree(FIXTURES / "stores" / "format-1-campaign" / "segments", tmp_path / "old" / "segments")
    old = tracestore.open("old")
    traces = [trace for trace in old.selection(origins=["campaign"]).traces() if trace.end.cost]
    assert traces and all((trace.cost, trace.cost_calls) == (None, trace.end.cost) for trace in traces)


@pytest.mark.slow
def test_a_priced_campaign_s_cost_has_what_its_agent_reported(store, model):
    reported = (
        "    with __import__('tracestore').open().run() as run:\n        run.model_call('own', 'hi', 'ok', cost=0.25)\n"
    )
    script(TARGET.replace("    for turn", reported + "    for turn") + PRICES, "target.py")
    cli("run", "target.py", "--scenarios", 1, status=3)  # The call has no tokens, which the target's budget needs.
    [(of_runs, of_calls)] = store.sql("SELECT sum(cost), (SELECT sum(cost) FROM model_calls) FROM runs")
    assert of_calls > 0.25 and of_runs == pytest.approx(of_calls + 2 * 0.5)
