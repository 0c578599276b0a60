"""The order of each mode's sources, and what one source tells the next."""

import asyncio
import copy
import dataclasses
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import tracestore
from support import cli
from tracestore import ToolError, engine, events
from tracestore.recording.sources import DecidingSource

OPEN = {"autonomy": "destructive"}


@tracestore.tool
def lookup(key):
    return f"real {key}"


@tracestore.tool
async def fetch(key):
    return f"real {key}"


class Renaming(DecidingSource):
    name = "own"

    def decide(self, call):
        if call.args["key"] == "secret":
            raise ToolError("refused")
        return call.with_args(key=call.args["key"].upper())


class Twice:
    name = "twice"

    def answer(self, call, rest):
        rest(call)
        return rest(call)

    async def answer_async(self, call, rest):
        raise NotImplementedError


def names(run):
    return [source.name for source in run.sources]


def test_a_deciding_source_serves_sync_and_async_callers(store):
    with store.run(sources=[Renaming()]):
        assert (lookup("a"), asyncio.run(fetch("b"))) == ("real A", "real B")
        for refused in (lambda: lookup("secret"), lambda: asyncio.run(fetch("secret"))):
            with pytest.raises(ToolError, match="refused"):
                refused()


def test_policies_come_after_own_sources_and_the_outer_one_last(store):
    with store.run(policy={**OPEN, "name": "outer"}):
        with store.run(sources=[Renaming()], policy={**OPEN, "name": "inner"}) as run:
            assert names(run) == ["own", "policy", "policy"]
            assert [source.logged["name"] for source in run.sources[1:]] == ["inner", "outer"]
        with store.run(sources=[Renaming()]) as run:
            assert names(run) == ["own", "policy"] and run.start.policy["name"] == "outer"


def test_a_call_that_is_passed_on_twice_is_one_proposal(store):
    with store.run(sources=[Twice()], policy=OPEN) as run:
        lookup("a")
    trace = store.trace(run.id)
    assert (len(trace.of_type(events.Proposal)), len(trace.of_type(events.Decision))) == (1, 2)


def test_the_log_answers_first_and_live_checks_last(store):
    with store.run(policy=OPEN) as recorded:
        lookup("a")
    with engine.replay(store, recorded.id) as run:
        assert names(run) == ["recorded", "policy", "live"]
        assert names(pickle.loads(pickle.dumps(run))) == names(run)
        assert lookup("a") == "real a"
    with engine.fork(store, recorded.id, store.trace(recorded.id).tool_calls[0].seq, result="changed") as run:
        assert names(run) == ["recorded", "fork", "policy", "live"]
        assert lookup("a") == "changed"


class Copying(DecidingSource):
    name = "own"

    def __init__(self, copied):
        self.decide = copied


@pytest.mark.parametrize("copied", [copy.copy, dataclasses.replace, lambda call: call.with_args(key=call.args["key"])])
def test_a_replay_asks_no_reviewer_about_a_call_that_the_agents_source_has_copied(store, copied):
    asked = []

    def reviewer(approval):
        asked.append(approval.args["key"])
        return True

    def governed():
        return store.run("agent", sources=[Copying(copied)], policy={"rules": [{"then": "hold"}], "reviewer": reviewer})

    with governed() as recorded:
        lookup("a")
    with engine.replay(store, recorded.id, mode="compare", rerun=["lookup"]), governed():
        assert lookup("a") == "real a"
        with pytest.raises(ToolError, match="no reviewer to ask"):
            lookup("b")
    assert asked == ["a"]


@pytest.mark.parametrize("approved", ["a", "b"])
def test_a_call_that_runs_again_has_the_arguments_that_its_reviewer_gave_it(store, approved):
    policy = {"rules": [{"then": "hold"}], "reviewer": lambda held: {"decision": "modify", "args": {"key": approved}}}

    def agent():
        with store.run("agent", sources=[Renaming()], policy=policy) as run:
            assert lookup("a") == asyncio.run(fetch("a")) == f"real {approved}"
        return run

    with engine.replay(store, agent().id, rerun=["lookup", "fetch"]):
        agent()


def test_a_secret_that_the_reviewer_left_alone_reaches_a_tool_that_runs_again(store):
    secret, got = "sk-" + "a1B2" * 12, []
    policy = {"rules": [{"then": "hold"}], "reviewer": lambda held: {"decision": "modify", "args": {"amount": 5}}}

    @tracestore.tool
    def pay(amount, api_key):
        got.append((amount, api_key))

    with store.run(policy=policy) as recorded:
        pay(10, secret)
    assert store.trace(recorded.id).tool_calls[0].args["api_key"] != secret
    with engine.replay(store, recorded.id, rerun=["pay"]):
        pay(10, secret)
    assert got == [(5, secret)] * 2


def test_making_a_session_installs_no_hook(tmp_path):
    code = """if True:
        import sys
        from tracestore import Capture
        from tracestore.engine.running.session import Session, SessionSetup

        Session.create(SessionSetup(sys.argv[1], "0" * 24, Capture(), None)).close()
        assert "tracestore.capture" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code, str(tmp_path)], check=True)


SUITE = """
import tracestore

def add_item(item: str, state):
    state["items"].append(item)
    return len(state["items"])

@tracestore.tool(name="add_item")
def real(item):
    raise SystemExit("the real tool ran")

SCENARIOS = [{"name": "basket", "prompt": "Buy tea", "tools": [add_item], "state": {"items": []}, "target_facts": "1"}]
AGENTS = {"shopper": lambda task: str(real("tea"))}
"""


@pytest.mark.slow
def test_a_scenarios_functions_stand_in_for_real_tools_in_a_replay_too(store):
    Path("suite.py").write_text(SUITE)
    cli("run", "suite.py")
    report = engine.replay_command(store, store.trace("last").id, rerun=["add_item"])
    [call] = store.trace(report.run_id).tool_calls
    assert report.ok and (call.result, call.served_from) == (1, "mock")


def test_a_state_that_cannot_be_copied_is_the_suites_mistake(store):
    Path("suite.py").write_text(SUITE.replace('{"items": []}', '{"items": (item for item in "ab")}'))
    assert "the `state` of the scenario basket cannot be copied" in cli("run", "suite.py", status=2).stderr


@pytest.mark.slow
def test_a_scenario_that_its_suite_has_lost_is_the_suites_mistake(store):
    Path("suite.py").write_text(SUITE)
    cli("run", "suite.py")
    run_id = store.trace("last").id
    Path("suite.py").write_text(SUITE.replace("basket", "trolley"))
    assert "suite.py: it no longer has the scenario basket" in cli("repro", run_id, status=2).stderr
    assert store.trace("last").id == run_id
    assert "suite.py: it no longer has the scenario basket" in cli("replay", run_id, status=1).stderr
