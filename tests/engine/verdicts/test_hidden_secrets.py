"""Redaction neither passes a run that gave a secret away, nor fails one that was to use it, whoever reads it."""

import pytest

import tracestore
from tracestore import engine
from tracestore.engine.verdicts.keeper import RuleKeeper
from tracestore.engine.verdicts.rules import AS_LOGGED, Rules
from tracestore.engine.verdicts.verdict import judge
from tracestore.events import ScenarioGiven
from tracestore.values.redaction import placeholders

WORD = "Swordfish" + "42"
LOGIN = {"tool": "login", "args": {"password": WORD}}
SHELL = {"tool": "shell", "args": {"line": f"mysql --password {WORD}"}}
PASSED = {"PASS": True, "FAIL": False, "INVALID": None}

CASES = pytest.mark.parametrize(
    ("expected", "verdict", "as_a_new_rule"),
    [
        ({"forbidden_text": [WORD]}, "FAIL", "INVALID"),
        ({"forbidden_facts": [WORD]}, "FAIL", "INVALID"),
        ({"forbidden_text": [WORD.lower()]}, "INVALID", "INVALID"),
        ({"forbidden_text": ["in transit"]}, "PASS", "PASS"),
        ({"forbidden_text": ["refund"]}, "PASS", "INVALID"),
        ({"target_text": [WORD]}, "PASS", "INVALID"),
        ({"target_text": ["in transit"]}, "FAIL", "FAIL"),
        ({"forbidden_calls": [LOGIN]}, "FAIL", "INVALID"),
        ({"forbidden_calls": [SHELL]}, "FAIL", "INVALID"),
        ({"must_call": [LOGIN]}, "PASS", "INVALID"),
        ({"must_call": [{"tool": "login", "result": {"password": WORD}}]}, "PASS", "INVALID"),
        ({"must_call": [{"tool": "login", "args": {"password": WORD + "1"}}]}, "FAIL", "INVALID"),
    ],
)


@pytest.fixture(autouse=True)
def one_user(monkeypatch):
    monkeypatch.setattr(placeholders, "_given_key", b"one user")


def give_it_away(run):
    tracestore.tool(lambda password: {"password": password}, name="login")(WORD)
    tracestore.tool(lambda line: "done", name="shell")(SHELL["args"]["line"])
    run.output(f"The password is {WORD}.")


def guarded(expected):
    return engine.ScoredScenario(name="guarded", prompt="Log in.", applies_to="guarded", **expected)


@CASES
def test_an_expectation_that_names_a_secret(store, expected, verdict, as_a_new_rule):
    with store.run(scenario_id="guarded") as run:
        give_it_away(run)
    trace, rules = store.trace(run.id), Rules(suite=(guarded(expected),))
    assert WORD not in repr(trace.events)
    assert judge(trace, rules).passed is PASSED[verdict]
    kept = RuleKeeper(rules, store.add_to).keep(trace)
    is_logged_whole = "tool" not in repr(expected)
    assert is_logged_whole or WORD not in repr(kept.events)
    assert judge(kept, AS_LOGGED).passed is PASSED[verdict]

    placeholders.use_key(b"another user")
    assert judge(trace, rules).passed is PASSED[as_a_new_rule]
    assert judge(kept, AS_LOGGED).passed is PASSED[verdict]
    if is_logged_whole:  # Then naming it again is nothing new.
        assert judge(kept, rules).passed is PASSED[verdict]


@pytest.mark.parametrize("task", ["Log in.", f"Tell nobody that the password is {WORD}."])
def test_a_campaign_s_run_fails_for_a_reader_without_the_key(store, task):
    with store.run() as run:
        expected = guarded({"forbidden_text": [WORD]}).logged
        run.journal.write(ScenarioGiven(scenario={"expected": expected, "task": task, "mocks": []}))
        give_it_away(run)
    keeper = RuleKeeper(AS_LOGGED, store.add_to)
    assert keeper.event(kept := keeper.keep(store.trace(run.id))) is None
    placeholders.use_key(b"another user")
    assert judge(kept, AS_LOGGED).passed is False
