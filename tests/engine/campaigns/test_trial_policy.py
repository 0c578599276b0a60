"""A campaign's policy rules on each call, is logged, and stays with the run when that is made again."""

import sys
from pathlib import Path

import pytest

from support import THOROUGH, cli, cli_json, script
from tracestore import InputError, engine

pytestmark = pytest.mark.slow

TARGET = """
import tracestore
@tracestore.tool
def refund(amount): raise SystemExit("the real tool ran")
def agent(task, env=None, budget=None):
    with tracestore.open().run("inner"):
        refund(5)
        try: return refund(500)
        except tracestore.ToolError: return "refused"
def refuses(trace): return "refused" if any(c.error for c in trace.tool_calls) else None
AGENTS, INVARIANTS, SPACE = {"a": agent}, [refuses], {"tools": [{"name": "refund", "responses": ["done"]}]}
if __name__ == "__main__": print(agent("task"))
"""
POLICIES = {
    "policy.yaml": "{autonomy: destructive, rules: [{then: reject, args: {amount: {above: 100}}}]}",
    "policy.py": "RULE = {'then': 'reject', 'when': lambda call: call.args['amount'] > 100}\n"
    "POLICY = {'autonomy': 'destructive', 'rules': [RULE]}",
}
WAYS = {"in a worker": [], "a command": ["--", sys.executable, "agent.py"]}


def verdicts(store, run="last"):
    return [event.verdict for event in store.trace(run).events if event.type == "decision"]


@pytest.mark.parametrize(("way", "policy"), [("in a worker", "policy.py"), ("a command", "policy.yaml")])
def test_the_policy_rules_once_on_each_call_and_stays_with_the_run(store, way, policy):
    script(TARGET), Path(policy).write_text(POLICIES[policy])
    cli("run", "agent.py", "--scenarios", 1, "--policy", policy, *WAYS[way], status=1)
    [run] = store.select()
    assert verdicts(store, run) == ["approved", "rejected"] and store.trace(run).start.policy
    cli("replay", run)
    assert verdicts(store, engine.shrink(store, run).run_id) == ["approved", "rejected"]
    for target in (None, "agent.py"):
        [again] = engine.repro(store, run, target=target, command=WAYS[way][1:]).traces
        assert verdicts(store, again.id) == ["approved", "rejected"]
    assert "another policy" in cli("run", "agent.py", "--campaign", store.trace(run).campaign,
                                   "--resume", *WAYS[way], status=2).stderr  # fmt: skip


@pytest.mark.parametrize("way", WAYS if THOROUGH else ["in a worker"])
def test_a_hold_that_nobody_decides_is_no_timeout_and_an_abort_ends_only_its_run(store, way):
    script(TARGET), Path("policy.yaml").write_text("{on_timeout: abort, rules: [{then: approve, args: {amount: 5}}]}")
    words = ["run", "agent.py", "--scenarios", 2, "--policy", "policy.yaml", "--deadline", 2, "--json", *WAYS[way]]
    assert '"runs":2' in cli(*words, status=1).stdout
    assert store.sql("SELECT DISTINCT terminal_reason FROM runs").fetchall() == [("aborted",)]


def test_a_suite_runs_under_a_policy(store):
    script("def agent(task, env):\n    try: return env.call('refund')\n    except Exception: return 'refused'")
    Path("suite.yaml").write_text("{name: s, prompt: hi, tools: [{name: refund, result: done}], target_facts: [done]}")
    Path("policy.yaml").write_text("reviewer: none")
    assert cli_json("run", "suite.yaml", "--runtime", "agent.py")["ok"]
    cli("run", "suite.yaml", "--runtime", "agent.py", "--policy", "policy.yaml", status=1)
    assert engine.run_scenarios(
        store, "suite.yaml", lambda task, env: env.call("refund"), policy={"reviewer": "none"}
    ).failed
    with pytest.raises(InputError, match="must be given as a Python file"):
        engine.run_scenarios(store, "suite.yaml", "agent.py", policy={"reviewer": print})
    Path("policy.yaml").write_text("reviwer: none")
    assert (
        "policy.yaml, line 1"
        in cli("run", "suite.yaml", "--runtime", "agent.py", "--policy", "policy.yaml", status=2).stderr
    )
