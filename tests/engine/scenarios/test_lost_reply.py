"""The fault in which a tool acts, and the agent sees only a timeout."""

import asyncio
import contextlib
import inspect
import json
import urllib.request

import pytest

import tracestore
from support import cli, cli_json, newest, script
from tracestore import InputError, ToolError, ToolTimeout, engine


def refund(order: int, state):
    if order < 0:
        raise ToolError("no such order")
    state["refunds"] += 1
    return "done"


def retries(task, env):
    try:
        env.call("refund", order=int(task))
    except ToolTimeout:
        env.call("refund", order=int(task))


async def awaits(task, env):
    try:
        await env.acall("refund", order=1)
    except ToolTimeout:
        await env.acall("refund", order=1)


def over_mcp(task, env):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "refund", "arguments": {"order": 1}}}
    while "timed out" in urllib.request.urlopen(env.mcp_url, json.dumps(body).encode()).read().decode():
        pass


def played(store, agent, kind="lost_reply", prompt="1"):
    scenario = {"name": "s", "prompt": prompt, "tools": [refund], "state": {"refunds": 0}}
    scenario |= {"final_state": {"refunds": 1}, "perturbations": [{"kind": kind, "tool": "refund", "at_call": 0}]}
    return engine.run_scenarios(store, [scenario], agent).scenarios[0].verdict, store.trace("last")


@pytest.mark.slow
@pytest.mark.parametrize("agent", [retries, awaits, over_mcp])
def test_a_retry_pays_twice(store, agent):
    verdict, trace = played(store, agent)
    assert verdict == "FAIL" and trace.states[-1].data == {"refunds": 2}
    assert [(call.ok, call.took_effect) for call in trace.tool_calls] == [(False, True), (True, True)]
    assert engine.check(trace, [engine.protocol_from("refund.ok at most once")]).violations
    assert "the call took effect" in cli("show", trace.id).stdout


def test_a_plain_timeout_has_no_effect_and_nor_has_a_tool_that_fails(store):
    assert played(store, retries, "timeout")[0] == "PASS"
    _, trace = played(store, retries, prompt="-1")
    assert not trace.faults and trace.tool_calls[0].took_effect is False and "no such order" in trace.error.error


def test_in_a_fork_the_tool_acts_again_only_if_asked_to(store):
    done = []

    @tracestore.tool
    def verify():
        yield done.append("verified")

    @tracestore.tool
    async def pay():
        raise KeyError

    def agent():
        with contextlib.suppress(ToolTimeout):
            list(verify())
        with contextlib.suppress(KeyError):
            asyncio.run(pay())

    with store.run() as run:
        agent()
    verified, paid = store.trace(run.id).tool_calls
    for rerun, count in ([], 1), (["verify"], 2):
        with engine.fork(store, run.id, verified.seq, fault="lost_reply", rerun=rerun):
            agent()
        assert len(done) == count
    fork = store.trace(store.select(origins=["fork"])[-1])
    assert fork.tool_calls[0].fault == "lost_reply"
    assert engine.check(fork, [engine.protocol_from("verify before pay")]).violations  # The agent never saw it succeed.
    with pytest.raises(InputError, match="had no effect"), engine.fork(store, run.id, paid.seq, fault="lost_reply"):
        pass


@pytest.mark.slow
def test_a_space_finds_and_shrinks_it_and_so_does_a_probe(store):
    target = """
        import tracestore
        from tracestore import engine
        @tracestore.tool
        def refund(): return "done"
        def agent(*_):
            try: return refund()
            except tracestore.ToolError: return refund()
        AGENTS, INVARIANTS = {"a": agent}, [engine.protocol_from("refund.ok at most once")]
        MODEL = {"fault_by_tool": ["refund:lost_reply"]}
        tool = {"name": "refund", "responses": ["done"], "faults": ["timeout", "lost_reply"]}
        SPACE = {"tools": [tool], "persistent_prob": 0}
    """
    script(target)
    found = cli_json("run", "agent.py", "--scenarios", 20, "--shrink", status=1)
    assert found["coverage"]["hit"] == 1
    assert [fault["kind"] for fault in found["shrunk"][0]["scenario"]["mocks"][0]["faults"]] == ["lost_reply"]
    sound = next(trace for trace in store.traces() if not trace.faults)
    probes = engine.probe(store, sound.id, faults=["timeout", "lost_reply"]).probes
    assert [probe.verdict for probe in probes] == ["survived", "failed"]


@pytest.mark.slow
@pytest.mark.parametrize("is_command", [False, True])
def test_directed_search_finds_it_in_a_function_and_in_a_command(store, is_command):
    command = script("""
        import tracestore
        @tracestore.tool
        def refund(): raise SystemExit("the real one ran")
        def agent(*_):
            try: return refund()
            except tracestore.ToolTimeout: return refund()
        AGENTS, MODEL = {"a": agent}, {"fault_by_tool": ["refund:lost_reply"]}
        SPACE = {"tools": [{"name": "refund", "responses": ["done"], "faults": ["lost_reply"]}], "persistent_prob": 0}
        if __name__ == "__main__": agent()""")
    words = ["--coverage-directed", "--scenarios", 1, "--invariant", "refund.ok at most once"]
    found = cli_json("run", "agent.py", *words, *(["--", *command] if is_command else []), status=1)
    assert [one["invariant"] for one in found["violations"]] == ["refund.ok at most once"]
    assert [(call.ok, call.took_effect) for call in store.trace("last").tool_calls] == [(False, True), (True, True)]


@pytest.mark.slow
def test_a_probe_and_a_shrink_keep_count_of_the_scenarios_state(store):
    suite = f"""
from tracestore import ToolError, ToolTimeout
{inspect.getsource(refund)}
{inspect.getsource(retries)}
one = dict(prompt="1", tools=[refund], state=dict(refunds=0), final_state=dict(refunds=1))
lost = dict(kind="lost_reply", tool="refund", at_call=0)
SCENARIOS = [one | dict(name="calm"), one | dict(name="lost", perturbations=[lost])]
"""
    script(suite, "suite.py")
    cli("run", "suite.py", "--runtime", "suite.py:retries", status=1)
    calm, lost = store.traces()
    probes = engine.probe(store, calm.id, faults=["latency", "lost_reply"]).probes
    assert [(probe.verdict, probe.detail) for probe in probes] == [
        ("survived", ""),
        ("failed", "refunds ended as 2, not 1"),
    ]
    assert engine.shrink(store, lost.id, allow=["refund"]).violation.detail == "refunds ended as 2, not 1"
    cli("replay", calm.id, "--no-sandbox")
    assert not newest(store, "replay").states
