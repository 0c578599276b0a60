"""A run's outcome: its basis, and that a report works it out once."""

from pathlib import Path

import pytest

from support import cli, cli_json
from tracestore.engine.verdicts.outcomes import Basis, Judgement, Outcome

COUNTING = """
def counted(trace):
    with open("judged.txt", "a") as file:
        print(trace.id, file=file)

INVARIANTS = [counted]
"""


def never(trace):
    return "it ran"


@pytest.mark.slow
def test_an_outcome_has_its_basis_in_fields(store):
    for scores in ({}, {"reward": 0}, {"reward": 0}):
        with store.run() as run:
            for name, value in scores.items():
                run.score(name, value)
    store.label("last", True)
    found = list(Judgement(store, None, [never]).outcomes.values())
    assert found == [
        Outcome(False, Basis.INVARIANTS, violated="never"),
        Outcome(False, Basis.SCORE, score="reward"),
        Outcome(True, Basis.LABEL, score="label"),
    ]
    assert [outcome.wording for outcome in found] == ["invariants", "score reward", "label"]
    assert len(Judgement(store, None, [never]).checked.violations) == 3
    first, *_ = Judgement(store, None, score="reward").outcomes.values()
    assert first == Outcome(None, None, reason="the run has no score 'reward'")


@pytest.mark.slow
@pytest.mark.parametrize("words", [["summary", "--by", "agent"], ["report", "--format", "markdown"]])
def test_a_report_judges_each_run_once(store, words):
    Path("rules.py").write_text(COUNTING)
    for agent in "aab":
        with store.run(agent, scenario_id="one"):
            pass
    cli(*words, "--spec", "rules.py")
    assert Path("judged.txt").read_text().split() == store.select()


def test_a_runs_report_gives_the_basis_in_words(store):
    with store.run() as run:
        run.score("reward", 0)
    report = cli_json("report", "last")
    assert (report["passed"], report["basis"], report["violated"]) == (False, "score reward", None)
