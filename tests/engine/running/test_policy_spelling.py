"""A policy with a misspelt name lets no look-alike call through, and no command that uses it exits 0."""

import json
import subprocess
from pathlib import Path

import pytest

import tracestore
from support import COMMAND, cli, cli_json, newest, script
from tracestore import ToolError, engine

OPEN = {"effects": {"*": "read"}, "reviewer": "none"}
MISSPELT = "effects: {'*': read}\nrules: [{tool: refnud, then: reject}]"
SERVER = """
import json, sys
for request in map(json.loads, sys.stdin):
    result = {"tools": [{"name": name, "inputSchema": {}} for name in sys.argv[1:]], "content": []}
    if request["method"] == "tools/call":
        open("served", "a").write(request["params"]["name"])
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def attempt(tool, **args):
    """`ran`, or what the agent is told."""
    try:
        return tracestore.tool(lambda **given: "ran", name=tool)(**args)
    except ToolError as refusal:
        return str(refusal)


def rejecting(**conditions):
    return {**OPEN, "rules": [{**conditions, "then": "reject"}]}


@pytest.mark.parametrize(
    ("policy", "meant"),
    [
        (rejecting(tool="refnud"), "refund"),
        (rejecting(tool=["cancel", "Refund*"]), "refund"),
        (rejecting(tool="refnud", args={"ammount": {"above": 100}}), "refund"),
        (rejecting(args={"ammount": {"above": 100}}), "amount"),
        (rejecting(args={"itmes.0.sku": "a"}), "items.sku"),
        ({**OPEN, "rules": [{"tool": "refunds", "then": "hold"}]}, "refund"),
        ({**OPEN, "effects": {"*": "read", "refnud": "destructive"}}, "refund"),
        ({**OPEN, "effects": {"refund": "read"}, "rules": [{"tool": "refnud", "then": "reject"}]}, "refund"),
    ],
)
def test_the_look_alike_is_stopped_before_it_acts(store, policy, meant):
    with store.run(policy=policy) as run:
        assert f"Did you mean {meant}?" in attempt("refund", amount=480, items=[{"sku": "a"}])
    trace = store.trace(run.id)
    assert f"Did you mean {meant}?" in engine.policy_misspellings(trace)[0]
    trial = engine.try_policy([trace], policy)
    assert trial.misspellings == engine.policy_misspellings(trace) and trial.findings[0].authority == "spelling"


def test_a_call_that_both_readings_allow_runs_and_the_name_is_still_reported(store):
    with store.run(policy=rejecting(tool="refnud", args={"amount": {"above": 100}})) as run:
        assert attempt("refund", amount=5) == "ran"
    assert engine.policy_misspellings(store.trace(run.id))
    assert "Did you mean refund?" in engine.verdicts_of(store, [run.id])[run.id].reason


def test_calling_the_misspelt_name_does_not_open_the_way(store):
    with store.run(policy=rejecting(tool="refnud")):
        assert "ran" not in [attempt(tool) for tool in ("refund", "refnud", "refund")]


@pytest.mark.slow
def test_a_tool_that_the_model_was_offered_is_no_misspelling(store, model):
    import httpx2

    request = {
        "model": "m",
        "messages": [{"role": "user", "content": "Hi"}],
        "tools": [{"type": "function", "function": {"name": "delete_users"}}],
    }
    with store.run(policy=rejecting(tool="delete_users"), capture=True) as run:
        httpx2.post(f"{model.url}/v1/chat/completions", json=request)
        assert attempt("delete_user") == "ran"
    assert not engine.policy_misspellings(store.trace(run.id))


def test_other_tools_run(store):
    both = {"effects": {"delete_user": "read", "delete_users": "read"}}
    cases = {"get_user": {}, "delete_users_cache": {}, "delete_user": both}
    for tool, fields in cases.items():
        with store.run(policy=rejecting(tool="delete_users") | fields) as run:
            assert attempt(tool) == "ran"
        assert not engine.policy_misspellings(store.trace(run.id))


@pytest.mark.slow
def test_record_and_the_dry_run_exit_3():
    Path("p.yaml").write_text(MISSPELT)
    agent = script("import tracestore\ntracestore.tool(lambda: open('paid', 'w'), name='refund')()")
    done = cli("record", "--policy", "p.yaml", "--", *agent, status=3, agent_crashes=True)
    assert "unknown: the policy names the tool refnud" in done.stderr
    assert not Path("paid").exists()
    assert "Did you mean refund?" in cli_json("policy", "p.yaml", status=3)["unknown"][0]["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(("listed", "status"), [(["refund"], 3), (["refund", "refnud"], 0)])
def test_the_mcp_wrapper_goes_by_the_servers_list(listed, status):
    Path("p.yaml").write_text(MISSPELT)
    command = [COMMAND, "mcp", "--policy", "p.yaml", "--", *script(SERVER), *listed]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as wrapper:
        for request in ({"method": "tools/list"}, {"method": "tools/call", "params": {"name": "refund"}}):
            print(json.dumps({"jsonrpc": "2.0", "id": 1, **request}), file=wrapper.stdin, flush=True)
            wrapper.stdout.readline()
    assert wrapper.returncode == status
    assert Path("served").exists() == (status == 0)


@pytest.mark.slow
@pytest.mark.parametrize(("tools", "status"), [(["refund"], 3), (["refund", "refnud"], 0)])
def test_a_campaign_goes_by_its_mocks(tools, status):
    Path("p.yaml").write_text(MISSPELT)
    space = {"tools": [{"name": name, "responses": ["ok"]} for name in tools]}
    Path("target.py").write_text(f"AGENTS = {{'a': lambda task, env, budget: env.call('refund')}}\nSPACE = {space}")
    done = cli("run", "target.py", "--scenarios", 1, "--policy", "p.yaml", status=status)
    assert ("Did you mean refund?" in done.stderr) == (status == 3)
    assert cli_json("sql", "SELECT verdict FROM verdicts") == [{"verdict": "unknown" if status else "passed"}]
    cli("replay", "last", agent_crashes=True)
    assert len(newest(tracestore.open(), "replay").gaps) == bool(status)
