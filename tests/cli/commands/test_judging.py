"""Every command that judges runs gives the same verdict."""

import shlex
from pathlib import Path

import pytest

import tracestore
from support import cli, cli_json

TARGET = """
SPACE = {"tools": [{"name": "look", "responses": ["found"]}], "fault_rate": 0}
AGENTS = {"rude": lambda task, env, budget: env.call("look")}

def is_polite(trace):
    return "it never said please"

INVARIANTS = [is_polite]
"""


@pytest.mark.slow
def test_a_campaigns_own_invariants_count_for_every_reader(store):
    Path("target.py").write_text(TARGET)
    for campaign in "cd":
        cli("run", "target.py", "--scenarios", 1, "--campaign", campaign, status=1)
    for words in (["summary"], ["report"], ["runs"]):
        assert "is_polite" in cli(*words).stdout
    for words in (["check"], ["triage"]):
        assert "it never said please" in cli(*words, status=1).stdout
    assert cli_json("triage", "--spec", "target.py", "--invariant", "is_polite", status=1)["failed"] == 2
    assert "it violates is_polite" in cli("replay", "last").stderr
    suggested = cli("repro", "last", "--invariant", "never look", status=1).stdout.splitlines()[-1]
    assert shlex.split(suggested)[-2:] == ["--invariant", "never look"]
    assert "--outcome failed" in cli("mocks", "--invariant", "never look", status=2).stderr


@pytest.mark.slow
def test_a_protocols_misspelt_argument_is_unknown_everywhere(store):
    with store.run("support", campaign="c"):
        for name in ("look", "refund"):
            tracestore.tool(lambda order_id: "done", name=name)(1)
    rule = "look before refund per orderid"
    assert cli_json("summary", "--invariant", rule, status=3)["unjudged"] == 1
    assert cli_json("report", "--invariant", rule)["summary"]["successes"] == 0
    assert cli_json("report", "last", "--invariant", rule)["passed"] is None
    cli("sql", "FROM violations", "--invariant", rule, status=3)
    Path("claims.toml").write_text(f'[order]\nkind = "check"\ninvariants = ["{rule}"]\n')
    [claim] = cli_json("archive", "c.zip", "--claims", "claims.toml")["claims"]
    assert claim["result"]["unknown"] == {rule: 1}
    assert cli_json("summary", "--invariant", "look before refund per order_id")["successes"] == 1
