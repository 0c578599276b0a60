"""A call that a reviewer modified shows the arguments that really ran, and keeps those that the agent asked for."""

import pytest

import tracestore
from support import cli
from tracestore import engine

ASKED, RAN = {"amount": 480}, {"amount": 50}


@tracestore.tool
def refund(amount):
    return f"refunded {amount}"


@pytest.fixture
def trace(store):
    with store.run(task="Refund me.", policy={"reviewer": lambda _: {"decision": "modify", "args": RAN}}) as run:
        run.output(refund(480))
    return store.trace(run.id)


def test_sql_mocks_rules_and_show_have_what_ran(store, trace):
    query = "SELECT call.args->>'amount', asked->>'amount', proposals.args->>'amount' FROM tool_calls call, proposals"
    assert store.sql(query).fetchall() == [("50", "480", "480")]
    assert [call.args for call in engine.mocks_from([trace])[0].recorded] == [RAN]
    for amount, verdict in (50, "FAIL"), (480, "PASS"):
        scenario = {
            "name": "s",
            "applies_to": ["*"],
            "forbidden_calls": [{"tool": "refund", "args": {"amount": amount}}],
        }
        assert engine.score(store, [scenario]).scenarios[0].verdict == verdict
    assert "refund(amount=50) (asked as refund(amount=480))" in " ".join(cli("show", trace.id).stdout.split())


def test_a_replay_matches_on_what_the_agent_asked(store, trace):
    with engine.replay(store, trace.id) as run:
        run.output(refund(480))
    [call] = store.trace(store.select(origins=["replay"])[0]).tool_calls
    assert (call.asked, call.args) == (ASKED, RAN)


@pytest.mark.parametrize("format", ["atif", "otlp"])
def test_an_export_keeps_both(trace, format):
    cli("export", "run.json", trace.id, "--format", format)
    cli("import", "run.json", "--store", "other")
    [call] = next(tracestore.open("other").traces()).tool_calls
    assert (call.asked, call.args) == (ASKED, RAN)
