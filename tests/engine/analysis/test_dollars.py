"""Dollars in a summary, a comparison, a campaign's budget and an archive."""

import zipfile

import pytest

import tracestore
from run_making import stored
from support import cli, cli_json, script
from tracestore import engine, events
from tracestore.dialects import Usage
from tracestore.engine.analysis.summary.dollars import CostGroup
from tracestore.engine.running.sources.meter import Ledger, Meter
from tracestore.engine.scenarios.scenario import Budgets, Scenario
from tracestore.prices import book, listed
from tracestore.prices.price import Period, Price, Quote
from tracestore.recording.sources import ModelUse

DAY_US = 86_400_000_000
JANUARY_5 = 20_458 * DAY_US


def call(model, call_id="1", day=0, **fields):
    """A call with a million tokens of input, so that it costs its model's rate."""
    return [
        events.ModelCalled(call_id=call_id, model=model, ts=JANUARY_5 + day * DAY_US),
        events.ModelReturned(call_id=call_id, **{"input_tokens": 10**6, "output_tokens": 0} | fields),
    ]


@pytest.fixture
def other_list(monkeypatch):
    """Call it to stand for another release of genai-prices, in which every model costs $1,000 a million tokens."""

    def install():
        monkeypatch.setattr(book, "_looked_up", lambda *_, **__: Quote("other", [Period(0, 0, Price(1000, 1000))]))
        monkeypatch.setattr(book, "_installed_list", lambda: "genai-prices 99")
        book._read.cache_clear()

    yield install
    book._read.cache_clear()


def test_a_summary_groups_dollars_and_counts_a_sub_agent_once(store):
    outer = stored(store, call("gpt-4o"), call("gpt-4o", "2", day=1), call("my-model", "3"), campaign="a")
    stored(store, call("claude-haiku-4-5"), outer_run_id=outer, agent="helper")
    whole = events.RunEnded(reason="completed", cost=4)
    stored(store, call("my-model", input_tokens=None), whole, ends=False, campaign="b", agent="solo")
    summary = engine.summarize(store)
    assert (summary.cost_usd, summary.unpriced_calls, summary.cost) == (10, 1, 4)
    assert summary.cost_by == {
        "model": [CostGroup("gpt-4o", 5, 2, 0), CostGroup("my-model", 4, 2, 1), CostGroup("claude-haiku-4-5", 1, 1, 0)],
        "day": [CostGroup("2026-01-06", 2.5, 1, 0), CostGroup("2026-01-05", 7.5, 4, 1)],
        "project": [CostGroup("/project", 10, 5, 1)],
        "campaign": [CostGroup("a", 6, 4, 1), CostGroup("b", 4, 1, 0)],
    }
    assert engine.summarize(store, [outer]).cost_usd == 6
    by_agent = engine.summarize_by(store, "agent")
    assert {agent: one.cost_usd for agent, one in by_agent.items()} == {"coder": 5, "helper": 1, "solo": 4}
    assert "$10.00, leaving out 1 model call with no price" in cli("summary").stdout
    [with_inner] = [line for line in cli("show", outer).stdout.splitlines() if "with the 1 run inside it" in line]
    assert "cost $6.00, leaving out 1 model call" in with_inner
    assert [one["group"] for one in cli_json("summary", "--by", "day")["groups"]] == ["2026-01-06", "2026-01-05"]


def test_a_comparison_takes_no_unpriced_model_for_a_saving(store):
    for campaign, models in {"old": ["gpt-4o", "gpt-4o"], "new": ["gpt-4o-mini", "my-model"]}.items():
        for scenario, model in enumerate(models):
            outer = stored(store, call(model), campaign=campaign, scenario_id=str(scenario))
            stored(store, call("claude-haiku-4-5"), outer_run_id=outer)
    measures = engine.compare(store, "old", "new").measures
    assert (measures["cost_usd"].base, measures["cost_usd"].candidate) == (3.5, 1.15)
    assert (measures["unpriced_calls"].base, measures["unpriced_calls"].candidate) == (0, 0.5)


@pytest.mark.slow
def test_an_archive_keeps_the_prices_that_its_claims_used(store, other_list, tmp_path):
    stored(store, call("gpt-4o"), call("my-model", "2"), call("unknown", "3"))
    (store.path / "prices.toml").write_text('["my-*"]\ninput = 7\noutput = 7\n[unused]\ninput = 1\noutput = 1')
    made = engine.archive(store, "a.zip", claims=["summary", "SELECT sum(cost_usd) AS dollars FROM model_calls"])
    assert (made.claims[0].result["cost_usd"], made.claims[0].result["unpriced_calls"]) == (9.5, 1)
    assert b"unused" not in zipfile.ZipFile("a.zip").read(book.ARCHIVED)
    other_list()
    assert store.sql("SELECT cost_usd FROM runs").fetchall() == [(2007,)]
    assert engine.verify_archive("a.zip").ok
    engine.archive(tracestore.open("a.zip"), "again.zip")
    assert tracestore.open("again.zip").sql("SELECT cost_usd, unpriced_calls FROM runs").fetchall() == [(9.5, 1)]
    with zipfile.ZipFile("a.zip") as archive, zipfile.ZipFile("changed.zip", "w") as changed:
        for name in archive.namelist():
            changed.writestr(name, b"{" if name == book.ARCHIVED else archive.read(name))
    assert book.ARCHIVED in [problem.name for problem in engine.verify_archive("changed.zip").problems]


def is_cheap(trace):
    return "too dear" if trace.cost_usd > 3 else None


def test_a_rule_on_dollars_passes_no_unpriced_call_and_names_the_list_that_fails_a_run(store, other_list):
    cheap, partly = stored(store, call("gpt-4o")), stored(store, call("gpt-4o"), call("my-model", "2"))
    stated = stored(store, call("gpt-4o", cost=4))

    def checked():
        report = engine.check(store.traces(), [is_cheap])
        return {one.run_id: one.detail for one in report.violations}, [one.run_id for one in report.unknown]

    assert checked() == ({stated: "too dear"}, [partly])
    other_list()
    named = "too dear (at the prices of genai-prices 99)"
    assert checked() == ({stated: "too dear", cheap: named, partly: named}, [])


TARGET = """
import httpx2, os
def agent(task, env, budget):
    for turn in range(3):
        body = {"model": task, "messages": [{"role": "user", "content": str(turn)}]}
        httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
def is_free(trace):
    return "it cost something" if trace.cost_usd else None
AGENTS, PRICES, INVARIANTS = {"a": agent}, "auto", [is_free]
MODELS = ["gpt-4o", "my-model", "unknown"]
make_scenario = lambda seed: {"task": MODELS[seed % 3], "mocks": [], "budgets": {"max_cost": 0.0001}}
"""


@pytest.mark.slow
def test_a_budget_takes_the_stores_prices_and_an_unpriced_call_is_no_pass(store, model, monkeypatch):
    model.behave("turns=0")
    script(TARGET)
    (store.path / "prices.toml").write_text("[my-model]\ninput = 0\noutput = 0")
    engine.run_campaign(store, "agent.py", scenarios=3)
    runs = store.sql("SELECT task, (terminal_reason, verdict, n_model_calls) FROM runs JOIN verdicts USING (run_id)")
    assert dict(runs.fetchall()) == {
        "gpt-4o": ("budget_cost", "failed", 2),
        "my-model": ("completed", "passed", 3),
        "unknown": ("aborted", "unknown", 1),
    }
    # Another list, in every process: the replay is charged what its run was, and so stops where that did.
    monkeypatch.setattr(listed, "quote", lambda asked: Quote(None))
    script("from tracestore.prices import listed, price\nlisted.quote = lambda asked: price.Quote(None)\n" + TARGET)
    [stopped] = store.select(where="task = 'gpt-4o'")
    cli("replay", stopped)
    assert store.sql("SELECT terminal_reason, cost_usd FROM runs WHERE origin = 'replay'").fetchall() == [
        ("budget_cost", 0)
    ]


@pytest.mark.parametrize(("budgets", "is_stopped"), [(Budgets(max_cost=5), True), (Budgets(), False)])
def test_a_reply_with_no_token_counts_cannot_keep_a_budget(budgets, is_stopped):
    meter = Meter(Scenario(task="t", mocks=[], budgets=budgets), {"m": Price(1, 1)}, Ledger())
    assert meter.charge_model(ModelUse("m", "", None, Usage(), {}, None, is_live_and_whole=True)) is None
    assert meter.is_stopped == is_stopped
