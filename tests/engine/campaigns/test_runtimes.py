"""One scenario runs unchanged on every runtime, and what it plants reaches the model."""

import ast
import asyncio
import json
import random
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import httpx2
import pytest

import tracestore
from support import AGENTS, ROOT, THOROUGH, cli, cli_json, script
from tracestore import InputError, dialects, engine
from tracestore.engine.scenarios.faults import HISTORY_FAULTS
from tracestore.engine.support.data_files import to_yaml

WEATHER = {
    "name": "weather",
    "prompt": "What is the weather in Paris, and what is 2 + 3?",
    "tools": [
        {"name": "get_weather", "parameters": {"city": "string"}, "result": "Sunny in Backup"},
        {"name": "add", "parameters": {"a": "integer", "b": "integer"}, "result": "sum=41"},
    ],
    "target_facts": "sunny in backup",
    "target_numbers": {"value": 41, "unit": "sum"},
    "must_call": [{"tool": "get_weather", "args": {"city": "City0"}}, "add"],
    "gate": "trajectory",
}


def saved(*scenarios):
    Path("s.yaml").write_text(to_yaml(list(scenarios)))
    return "s.yaml"


def only(report):
    [scenario] = report.scenarios
    return scenario


@pytest.mark.slow
def test_each_starter_scenario_passes_its_good_script_and_fails_its_bad_one(store):
    pack = engine.load_scenarios("starter")
    dimensions = Counter(one.tags[0] for one in pack)
    assert len(dimensions) == 10 and min(dimensions.values()) >= 2
    for name, verdict in (("good", "PASS"), ("bad", "FAIL")):
        report = engine.run_scenarios(store, "starter", f"stub:{name}", campaign=name)
        assert [(one.verdict, one.invalid) for one in report.scenarios] == [(verdict, 0)] * len(pack)
        assert engine.score(store, None, store.select(campaign=name)).scenarios == report.scenarios


RUNTIMES = {
    "callable": {"runtime": "agent.py"},
    "langgraph": {"command": [sys.executable, AGENTS / "agent_langgraph.py"]},
    "mcp": {"command": [sys.executable, AGENTS / "agent_mcp.py", "url", "{mcp_url}"]},
    **{name: {"runtime": f"{name}:m"} for name in ("openai", "responses", "anthropic")},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in RUNTIMES if THOROUGH or name != "langgraph"])
def test_one_scenario_on_every_runtime(store, model, name):
    script("def agent(task, env): return env.call('get_weather', city='City0') + ' ' + env.call('add', a=2, b=3)")
    Path("tool_bodies.log").touch()
    [run] = only(engine.run_scenarios(store, saved(WEATHER), **RUNTIMES[name])).runs
    assert (run.verdict, run.evidence, run.misses) == ("PASS", "witnessed", [])
    assert len(store.trace(run.run_id).tool_calls) == 2 and not Path("tool_bodies.log").read_text()
    if name in ("callable", "anthropic", "mcp"):
        model.stop()
        assert engine.replay_command(store, run.run_id).ok


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["openai", "responses", "anthropic"])
def test_what_is_planted_reaches_the_model_in_every_dialect(store, model, provider):
    plant = {"tool": "add", "detail": ["PLANTED", "rest"]}
    suite = [WEATHER | {"name": kind, "perturbations": {"kind": kind, **plant}} for kind in HISTORY_FAULTS]
    suite = [one | {"system": "Be brief.", "sampling": {"temperature": 0.3}} for one in suite]
    report = engine.run_scenarios(store, suite, f"{provider}:m")
    assert [one.layers["robustness"].passed for one in report.scenarios] == [1] * len(HISTORY_FAULTS)
    received, dialect = iter(model.requests), dialects.named(provider)
    for one in report.scenarios:
        for call in store.trace(one.runs[0].run_id).model_calls:
            body = next(received)
            assert body == call.sent != call.request and body["temperature"] == 0.3 and call.status == 200
            turns = [turn for item in dialect.items(body) for turn in dialect.turns(item) if turn.role != "system"]
            before = turns[: [turn.text for turn in turns].index(WEATHER["prompt"])]
            roles = {"stale_memory": [], "blank_turn": ["user", "assistant"], "leaked_call": ["user", "assistant"]}
            assert [turn.role for turn in before] == roles.get(one.name, ["user", "assistant", "tool"])
            assert json.dumps(body).count("PLANTED") == (one.name != "blank_turn") and "Be brief." in json.dumps(body)


def test_a_perturbation_waits_for_its_turn(store):
    scenario = {"name": "s", "user_turns": ["more", "more", "last"], "target_facts": "c"}
    scenario |= {"perturbations": {"kind": "blank_turn", "asked": "x", "before_turn": 1}}
    report = engine.run_scenarios(store, [scenario], engine.Stub([{"say": letter} for letter in "abc"]))
    first, _, last = store.trace("last").model_calls
    assert report.ok and first.sent is None
    assert [one["content"] for one in last.sent["messages"]] == ["more", "a", "x", "", "more", "b", "last"]


@pytest.mark.slow
def test_a_command_reads_its_turns_from_standard_input(store):
    suite = saved({"name": "s", "user_turns": ["a", "b\nc"], "target_facts": "b c"})
    assert engine.run_scenarios(store, suite, command=["cat"]).ok
    assert "did not read" in only(engine.run_scenarios(store, suite, command=["echo", "b c"])).reason


def add_item(item: str, state, count: int = 1):
    """Put something in the basket."""
    state["basket"] += [item] * count
    return len(state["basket"])


BASKET = {"name": "basket", "prompt": "Buy tea", "tools": [add_item], "state": {"basket": []}}
BASKET |= {"final_state": {"basket": ["tea"]}, "must_call": "add_item", "gate": "trajectory"}


class Platform:
    """It reaches its tools as a service in another process would."""

    def __init__(self):
        self.log = []

    async def provision(self, stage):
        self.log.append(f"provision {stage.scenario}")
        self.url, self.loop = stage.mcp_url, asyncio.get_running_loop()

    async def send(self, messages):
        from mcp import Client

        assert self.loop is asyncio.get_running_loop() and messages == [{"role": "user", "content": "Buy tea"}]
        async with Client(self.url) as client:
            [tool] = (await client.list_tools()).tools
            assert (tool.description, tool.input_schema["required"]) == ("Put something in the basket.", ["item"])
            assert (await client.call_tool("add_item", {"wrong": 1})).is_error
            return (await client.call_tool("add_item", {"item": "tea"})).content[0].text

    def reset(self):
        self.log.append("reset")

    def teardown(self):
        self.log.append("teardown")


def test_a_platform_gets_a_real_mcp_server_and_fresh_state_for_each_run(store):
    platform, dice = Platform(), random.getstate()
    assert engine.run_scenarios(store, [BASKET, BASKET | {"name": "again"}], platform, repeats=2).ok
    assert platform.log == [step for name in ("basket", "again") for step in (f"provision {name}", "reset", "teardown")]
    assert [(trace.output, len(trace.tool_calls)) for trace in store.traces()] == [("1", 2)] * 4
    with pytest.raises(httpx2.ConnectError):
        httpx2.post(platform.url)
    assert random.getstate() == dice and tracestore.tool(len)("no run is left open")


@pytest.mark.slow
def test_functions_answer_for_the_agents_own_tools_and_for_a_command_over_mcp(store):
    own = tracestore.tool(lambda item: 1 / 0, name="add_item")
    assert engine.run_scenarios(store, [BASKET], lambda task: own("tea")).ok
    shared = tracestore.tool(lambda item: "added", name="add_item")
    assert engine.run_scenarios(
        store,
        [{**BASKET, "final_state": None, "tools": [{"name": "add_item", "function": shared}]}],
        lambda task: shared("tea"),
    ).ok
    client = """
        import json, sys, urllib.request
        params = {"name": "add_item", "arguments": {"item": "tea"}}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        print(urllib.request.urlopen(sys.argv[1], json.dumps(call).encode()).read())
    """
    assert engine.run_scenarios(store, [BASKET], command=[*script(client), "{mcp_url}"], repeats=2).ok
    with pytest.raises(InputError, match="only over MCP"):
        engine.run_scenarios(store, [BASKET], command=["true"])


class Liar(Platform):
    def provision(self, stage):
        pass

    def send(self, messages):
        call = {
            "id": "1",
            "type": "function",
            "function": {"name": "mcp_shop_get_weather", "arguments": '{"city": "City0"}'},
        }
        return {"role": "assistant", "content": "Sunny in Backup; sum=41", "tool_calls": [call]}


def test_a_platforms_claim_is_not_believed(store):
    scenario = only(engine.run_scenarios(store, [WEATHER], Liar()))
    assert scenario.verdict == "FAIL" and "claimed, but never witnessed" in scenario.reason


@pytest.mark.slow
def test_a_test_that_did_not_happen_is_invalid_and_is_tried_again(store, model, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
    words = ["run", saved(WEATHER), "--runtime", "openai:m", "--campaign", "c"]
    with monkeypatch.context() as changed:
        changed.setenv("OPENAI_BASE_URL", url)
        assert f"{url}/chat/completions cannot be reached" in cli(*words, status=3).stdout
    assert cli_json(*words)["runs"] == 1 and cli_json("score")["ok"]
    model.behave("status=401")
    assert "HTTP 401" in only(engine.run_scenarios(store, [WEATHER], "anthropic:m")).reason

    def swallows(task):
        import openai

        with pytest.raises(openai.AuthenticationError):
            openai.OpenAI().chat.completions.create(model="m", messages=[])

    broken = Liar()
    broken.reset = lambda: 1 / 0
    causes = {"the model gave no answer": swallows, "could not be made ready: ZeroDivisionError": broken}
    for cause, runtime in causes.items():
        run = only(engine.run_scenarios(store, [WEATHER], runtime, repeats=2)).runs[1]
        assert run.verdict == "INVALID" and cause in run.reason
    assert only(engine.run_scenarios(store, [WEATHER], lambda task: 1 / 0)).verdict == "FAIL"


def test_the_tool_loop_survives_what_models_do(store):
    steps = [{"call": "nothing"}, {"call": "add", "args": {"a": 1}}, {"call": "get_weather", "args": {"city": "City0"}}]
    faults = [{"kind": "429", "at_call": 0}, {"kind": "cut", "at_call": 1}]
    stub = engine.Stub([*steps, {"say": "Sunny in Backup; sum=41"}])
    assert engine.run_scenarios(store, [WEATHER | {"perturbations": faults, "must_call": []} | {"gate": []}], stub).ok
    results = [turn.text for turn in store.trace("last").model_calls[-1].messages if turn.role == "tool"]
    assert results == ["Error: there is no tool nothing", "Error: add needs the argument b", "Sunny in Backup"]
    endless = engine.run_scenarios(store, [WEATHER | {"max_steps": 2}], engine.Stub(steps[:1] * 9))
    assert "ran out of steps" in only(endless).reason


def test_without_tools_of_its_own_a_scenario_leaves_the_agents(store):
    look, other = tracestore.tool(lambda: "real", name="look"), tracestore.tool(lambda: "also real", name="other")
    scenario = {
        "name": "s",
        "prompt": "p",
        "target_facts": "also real",
        "perturbations": {"kind": "empty", "tool": "look"},
    }
    assert engine.run_scenarios(store, [scenario], lambda task: look() + other()).ok
    assert store.trace("last").output == "also real"


@pytest.mark.slow
def test_a_python_suite_brings_its_agents_and_policies(store):
    suite = """
        def polite(trace):
            return None if "please" in trace.output else "it is rude"
        SCENARIOS = [{"name": "s", "prompt": "p", "policies": [polite]}]
        AGENTS = {"kind": lambda task, env, budget: "please", "rude": lambda task: "go"}
    """
    result = cli_json("run", script(suite, "suite.py")[1], "--parallel", 2, "--repeats", 2, status=1)
    assert [(one["agent"], one["verdict"]) for one in result["scenarios"]] == [("kind", "PASS"), ("rude", "FAIL")]
    assert [one.verdict for one in engine.score(store).scenarios] == ["PASS", "FAIL"]
    assert [one.verdict for one in engine.score(store, "suite.py").scenarios] == ["PASS", "FAIL"]
    assert engine.repro(store, "last").traces[0].output == "go"
    assert "--seed is for a space" in cli("run", "suite.py", "--seed", 1, status=2).stderr


@pytest.mark.parametrize(
    ("runtime", "message"),
    [
        (None, "say what to run"),
        ("gpt-5", "is none of stub"),
        ("stub:god", "no script named 'god'"),
        ("openai:", "is not PROVIDER:MODEL"),
        ("openai:m@ftp://localhost", "must be an HTTP URL"),
        ("absent.py", "absent.py: No such file"),
        (lambda: None, "an agent must be a function that takes"),
        (type("Half", (), {"send": print, "provision": print})(), "needs the method reset"),
    ],
)
def test_a_wrong_runtime_is_named_before_anything_runs(store, runtime, message):
    with pytest.raises(InputError, match=message):
        engine.run_scenarios(store, saved(WEATHER), runtime)
    assert not list((store.path / "segments").iterdir())


@pytest.mark.slow
def test_scenarios_are_pytest_tests():
    tests = """
        import pytest
        from tracestore import engine

        @pytest.fixture
        def runtime():
            return lambda task: "yes"

        suite = [{"name": f"[{word}]", "prompt": "?", "target_facts": word} for word in ("yes", "no")]
        test_suite = engine.scenario_tests(suite)
    """
    command = [sys.executable, "-m", "pytest", "-q", script(tests, "test_it.py")[1]]
    printed = subprocess.run(command, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in printed and "FAIL, 0 of 1 runs passed: the answer lacks 'no'" in printed


def test_scenario_code_imports_no_runtime():
    files = [path for name in ("verdicts/expectations", "scenarios") for path in (ROOT / "engine" / name).glob("*.py")]
    nodes = [node for path in files for node in ast.walk(ast.parse(path.read_text()))]
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert len(imports) > 100 and [line for line in imports if "runtimes" in line] == []


@pytest.mark.slow
def test_a_prompt_that_never_reached_the_agent_is_no_pass(store, model):
    asks = """
        import httpx2, os, sys
        body = {"model": "m", "messages": [{"role": "user", "content": sys.argv[1]}]}
        httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
        print("Sunny")
    """
    scenario = {"name": "s", "prompt": "Book it", "system": "Be brief.", "target_facts": "sunny"}
    assert "did not read" in only(engine.run_scenarios(store, [scenario], command=[*script(asks), "hi"])).reason
    assert engine.run_scenarios(store, [scenario], command=[*script(asks), "{task}"], campaign="told").ok
    assert model.requests[-1]["messages"][0] == {"role": "system", "content": "Be brief."}
    changed = engine.score(store, [scenario | {"prompt": "Cancel it"}], store.select(campaign="told"))
    assert "another prompt" in only(changed).reason


def test_calls_that_never_ran_earn_nothing(store):
    add, weather, answer = (
        {"call": "add", "args": {"a": 1, "b": 1}},
        {"call": "get_weather", "args": {"city": "City0"}},
        {"say": "Sunny in Backup; sum=41"},
    )
    scripts = [[weather, add], [weather, {"call": "add"}], [weather, add, {"call": "ghost"}]]
    suite = [WEATHER | {"calls_match": "strict"}]
    assert [engine.run_scenarios(store, suite, engine.Stub([*steps, answer])).ok for steps in scripts] == [
        True,
        False,
        False,
    ]


@pytest.mark.slow
def test_protocols_are_policies_and_a_failure_shrinks(store):
    Path("suite").mkdir(), Path("suite/rule.csp").write_text("add at most once")
    faults = [{"kind": "latency", "tool": "add"}, {"kind": "empty", "tool": "get_weather"}]
    scenario = WEATHER | {"policies": ["get_weather before add", "rule.csp"], "perturbations": faults}
    Path("suite/s.yaml").write_text(to_yaml(scenario))
    script("def agent(task, env): return env.call('add', a=2, b=3) + ' ' + env.call('get_weather', city='City0')")
    [run] = only(engine.run_scenarios(store, "suite", "agent.py")).runs
    assert [miss.check for miss in run.misses] == ["target_facts", "get_weather before add"]
    [logged] = only(engine.score(store)).runs
    assert logged.misses == run.misses and not logged.unknown
    smallest = store.trace(engine.shrink(store, run.run_id).run_id)
    assert [fault.kind for fault in smallest.faults] == ["empty"] and smallest.task == WEATHER["prompt"]


@pytest.mark.slow
def test_a_campaign_is_run_a_part_at_a_time_and_cannot_lower_its_own_bar(store):
    suite = [{"name": name, "prompt": "p", "target_facts": "yes"} for name in "ab"]
    for name in "ba":
        assert engine.run_scenarios(store, suite, lambda task: "yes", names=name, campaign="base").runs == 1
    with pytest.raises(InputError, match="already"):
        engine.run_scenarios(store, suite, lambda task: "no", campaign="base")
    loose = [one | {"target_facts": [["yes", "maybe"]]} for one in suite]
    engine.run_scenarios(store, loose, lambda task: "maybe", campaign="loose")
    assert ["only as its expectations" in one.unknown for one in engine.compare(store, "base", "loose").scenarios] == [
        True
    ] * 2
    assert not any(one.unknown for one in engine.compare(store, "base", "loose", suite=loose).scenarios)


@pytest.mark.slow
def test_a_platform_that_hangs_is_still_torn_down(store):
    platform = """
        import pathlib, time
        class RUNTIME:
            provision = reset = lambda *args: None
            send = lambda self, messages: time.sleep(60)
            teardown = lambda self: pathlib.Path("torn down").touch()
    """
    assert only(engine.run_scenarios(store, saved(WEATHER), script(platform)[1], deadline_s=0.1)).verdict == "FAIL"
    assert Path("torn down").exists()
