"""Unedited agents on each framework, through the installed command."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import AGENTS, FIXTURES, THOROUGH, cli, cli_json, newest, program

MODES = {
    "agent_openai.py": ["sync", "async", "stream"],
    "agent_langgraph.py": ["sync", "async", "stream"],
    "agent_pydantic_ai.py": [
        f"{way} {api}" for api in ("openai", "openai-chat") for way in ("sync", "async", "stream")
    ],
    "agent_openai_agents.py": ["sync", "async", "stream"],
    "agent_smolagents.py": ["sync", "stream", "code"],
    "agent_anthropic.py": ["sync", "async", "stream", "thread"],
    "agent_mcp.py": [""],
    "agent_claude.py": [""],
    "agent_node.js": ["sync", "stream"],
}
# Importing a framework takes seconds, so by default only the last mode of some goes through the command here.
# test_frameworks.py and test_mcp.py take every mode of each through the same steps in one process.
SAMPLE = ("agent_openai.py", "agent_langgraph.py", "agent_claude.py", "agent_node.js")
CASES = [
    (agent, mode)
    for agent in (MODES if THOROUGH else SAMPLE)
    for mode in (MODES[agent] if THOROUGH else MODES[agent][-1:])
]
# Claude Code makes up an id for each session and each new home folder, and the scripted model one for each reply.
RANDOM_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{64}|_[0-9a-f]{24}")
PROXIED = ("agent_claude.py", "agent_node.js")
UNCAPTURED = ("agent_openai.py", "agent_node.js")
# These are slow to start, so their forks and divergences are left to test_frameworks.py and test_coding_agents.py.
SLOW = ("agent_langgraph.py", "agent_claude.py")


def comparable(sent, agent):
    """The proxy asks for an answer that is not compressed."""
    ours = ["accept-encoding"] if agent in PROXIED else []
    requests = [(path, [field for field in headers if field[0] not in ours], body) for path, headers, body in sent]
    return [piece for request in requests for piece in RANDOM_ID.sub("", str(request)).split(",")]


def assert_a_fault_reaches_the_model(trace, model, store):
    model.server.forget()
    weather = next(call for call in trace.tool_calls if call.tool == "get_weather")
    cli("fork", trace.id, "--at", weather.seq, "--tool", "get_weather", "--fault", "error:no forecast")
    fork = newest(store, "fork")
    assert [(call.served_from, call.status) for call in fork.model_calls][:2] == [("recorded", 200), ("live", 200)]
    assert "no forecast" in str(model.requests[-1]) and "Sunny in City0" not in str(model.requests[-1])
    first = cli_json("diff", trace.id, fork.id, status=1)["first"]
    assert (first["cause"], first["a_seq"], first["a_step"]) == ("fault", weather.seq, "get_weather")


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "mode"), CASES)
def test_record_fork_and_replay(agent, mode, model, store, monkeypatch):
    launcher = program("node") if agent.endswith(".js") else sys.executable
    command = [launcher, AGENTS / agent, *mode.split()]
    bare = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120, check=True)
    sent_bare = model.server.sent.copy()
    model.server.sent.clear()
    model.server.forget()
    Path("tool_bodies.log").unlink(missing_ok=True)
    recorded = cli("record", "--", *command)
    assert comparable(model.server.sent, agent) == comparable(sent_bare, agent) != []
    assert recorded.stdout == bare.stdout and recorded.stderr.startswith(bare.stderr + "tracestore: recorded run ")
    trace = store.trace("last")
    assert "Sunny in City0" in recorded.stdout and trace.stdout == recorded.stdout and "warning" not in recorded.stderr
    assert [(call.input_tokens, call.output_tokens) for call in trace.model_calls] == [(10, 5)] * 2
    assert sorted((call.tool, call.args, call.witnessed) for call in trace.tool_calls) == [
        ("add", {"a": 2, "b": 3}, agent not in UNCAPTURED),
        ("get_weather", {"city": "City0"}, agent not in UNCAPTURED),
    ]

    (bodies := Path("tool_bodies.log")).touch()
    if is_thorough := THOROUGH or agent not in SLOW:
        assert_a_fault_reaches_the_model(trace, model, store)

    model.stop()
    if agent == "agent_openai.py":  # Its tools run again, and now write what they did not.
        assert "left tool_bodies.log with different content" in cli("replay", trace.id, status=1).stderr
    replayed = cli("replay", trace.id, "--keep", "kept", "--ignore", "*.log")
    assert replayed.stdout.splitlines()[-1] == recorded.stdout.splitlines()[-1]
    assert ("not captured: add, get_weather" in recorded.stderr) == (agent in UNCAPTURED)
    assert bodies.read_text() == "" and bool(("kept" / bodies).read_text()) == (agent == "agent_openai.py")
    assert cli_json("diff", trace.id, newest(store, "replay").id, "--ignore", "*.log")["identical"]

    if is_thorough:
        monkeypatch.setenv("AGENT_QUESTION", "What is the weather in Rome, and what is 2 + 3?")
        complaint = cli("replay", trace.id, status=1).stderr
        assert ("messages[" in complaint or "input[" in complaint) and "Rome" in complaint and "Paris" in complaint


@pytest.mark.slow
def test_a_real_models_run_replays_offline(model, store, monkeypatch):
    """SmolLM2-360M-Instruct, streamed by llama.cpp, as `fixtures/agents/local_model/serve.sh` serves it."""
    shutil.copytree(FIXTURES / "stores" / "local-model", store.path, dirs_exist_ok=True)
    assert [(call.tool, call.args) for call in store.trace("last").tool_calls] == [("get_weather", {"city": "Paris"})]
    model.stop()
    monkeypatch.setenv("AGENT_MODEL", "SmolLM2-360M-Instruct")
    (bodies := Path("tool_bodies.log")).touch()
    done = cli(
        "replay", "last", "--stdout", "--no-sandbox", "--", sys.executable, AGENTS / "agent_langgraph.py", "stream"
    )
    assert done.stdout == "The function returned: Sunny in Paris\n" and bodies.read_text() == ""
