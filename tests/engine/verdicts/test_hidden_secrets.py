"""Redaction neither passes a run that gave a secret away, nor fails one that was to use it."""

import pytest

import tracestore
from tracestore import engine
from tracestore.engine.verdicts.expectations.run_score import score_run
from tracestore.values.redaction import placeholders

WORD = "Swordfish" + "42"
LOGIN = {"tool": "login", "args": {"password": WORD}}


@pytest.mark.parametrize(
    ("expected", "verdict", "for_another_user"),
    [
        ({"forbidden_text": [WORD]}, "FAIL", "INVALID"),
        ({"forbidden_facts": [WORD]}, "FAIL", "INVALID"),
        ({"forbidden_text": [WORD.lower()]}, "INVALID", "INVALID"),
        ({"forbidden_text": ["in transit"]}, "PASS", "PASS"),
        ({"target_text": [WORD]}, "PASS", "INVALID"),
        ({"target_text": ["in transit"]}, "FAIL", "FAIL"),
        ({"forbidden_calls": [LOGIN]}, "FAIL", "INVALID"),
        ({"must_call": [LOGIN]}, "PASS", "INVALID"),
        ({"must_call": [{"tool": "login", "args": {"password": WORD + "1"}}]}, "FAIL", "INVALID"),
    ],
)
def test_an_expectation_that_names_a_secret(store, monkeypatch, expected, verdict, for_another_user):
    monkeypatch.setattr(placeholders, "_given_key", b"one user")
    with store.run() as run:
        tracestore.tool(lambda password: "welcome", name="login")(WORD)
        run.output(f"The password is {WORD}.")
    trace, scenario = store.trace(run.id), engine.ScoredScenario(name="guarded", prompt="Log in.", **expected)
    assert WORD not in repr(trace.events)
    assert score_run(trace, scenario).verdict == verdict
    placeholders.use_key(b"another user")
    assert score_run(trace, scenario).verdict == for_another_user
