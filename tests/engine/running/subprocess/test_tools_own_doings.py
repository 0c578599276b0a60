"""What an uncaptured shell does for itself is not the agent's: its mock servers, its caches, its view of us."""

import shlex
import sys
from pathlib import Path

import pytest

import tracestore
from projects import new_project
from support import AGENTS, cli, newest
from tracestore.events import Effect

PYTHON = shlex.quote(sys.executable)
AGENT = [sys.executable, AGENTS / "agent_shell.py"]
SERVER = """import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.seen += 1
        self.send_response(200), self.end_headers()
        self.wfile.write(b'{"choices": [{"message": {"role": "assistant", "content": "seen %d"}}]}' % self.server.seen)
    def log_message(*words): pass
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
server.seen = 0
if __name__ == "__main__":
    print(server.server_port, flush=True)
    server.handle_request()
"""
CLIENT = """import httpx2, sys, threading
def ask(port):
    body = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
    print(httpx2.post(f"http://127.0.0.1:{port}/v1/chat/completions", json=body).text)
if "piped" in sys.argv:
    ask(input())
else:
    from server import server
    threading.Thread(target=server.serve_forever, daemon=True).start()
    ask(server.server_port), ask(server.server_port)
"""


@pytest.fixture
def record(tmp_path, monkeypatch, model):
    monkeypatch.chdir(new_project(tmp_path / "project"))
    Path("server.py").write_text(SERVER)
    Path("client.py").write_text(CLIENT)

    def recorded(*commands, argv=AGENT):
        model.server.script = [*({"calls": [("shell", {"command": line})]} for line in commands), {"text": "Done."}]
        cli("record", "--", *argv)
        with tracestore.open() as store:
            return newest(store, "recorded")

    return recorded


@pytest.mark.slow
@pytest.mark.parametrize("agent", [AGENT, [sys.executable, "-I", AGENT[1]]], ids=["joined", "proxied"])
def test_a_request_to_a_tools_own_server_is_no_model_call(record, agent):
    # With -I the server does not join the run, and so is like a program in any other language.
    trace = record(f"{PYTHON} client.py", f"{PYTHON} -I server.py | {PYTHON} client.py piped", argv=agent)
    assert [call.model for call in trace.model_calls] == ["test-model"] * 3 and not trace.gaps
    assert "seen 2" in trace.tool_calls[0].result and "seen 1" in trace.tool_calls[1].result
    assert "matches" in cli("replay", "last").stderr


@pytest.mark.slow
def test_an_agent_that_starts_its_own_model_server_is_captured_also_after_another_has_used_tools(record):
    trace = record("true", argv=["sh", "-c", f"{PYTHON} -I {AGENT[1]}; {PYTHON} {AGENT[1]}; {PYTHON} client.py"])
    assert [call.reply.text for call in trace.model_calls if call.model == "m"] == ["seen 1", "seen 2"]


@pytest.mark.slow
def test_our_variables_are_no_difference_and_a_cache_is_no_effect(record):
    Path("test_it.py").write_text("def test_it(): open('made', 'w').close()")
    tests = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTHON} -m pytest -q test_it.py"
    trace = record("env | sort", "echo $PATH $OPENAI_BASE_URL $GEMINI_API_KEY.", tests)
    assert "tracestore-proxy" in trace.tool_calls[0].result and Path(".pytest_cache").is_dir()
    assert [Path(effect.target).name for effect in trace.of_type(Effect) if effect.kind == "write"] == ["made"]
    assert "matches" in cli("replay", "last").stderr
