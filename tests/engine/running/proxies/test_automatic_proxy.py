"""The proxy that every recorded command has, and the Pythons that cannot be joined."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import scripted_server
import zstandard
from websockets.sync.server import serve

from support import COMMAND, cli, script
from tracestore.engine.running.joining import startup

POST = """
import json, os, sys, urllib.request, urllib.error
def post(url, body=b'{"model": "m", "input": "hi"}', **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    try: return urllib.request.urlopen(urllib.request.Request(url + "/responses", body, headers)).status
    except urllib.error.HTTPError as error: return error.code
"""
SHOW = 'echo "${OPENAI_BASE_URL-unset}"'


def unjoined(code):
    return [sys.executable, "-I", "-c", POST + code]


def refused_to_join(code):
    """A Python that finds the invitation, and no msgspec that it can load."""
    Path("other").mkdir(exist_ok=True)
    Path("other/msgspec.py").write_text("raise ImportError('built for another Python')")
    return ["sh", "-c", 'PYTHONPATH="$PYTHONPATH:other" exec "$@"', "-", sys.executable, "-c", POST + code]


@pytest.fixture
def unset(model, monkeypatch):
    """No base URL is set, and a request for a provider comes to the scripted model, which lists and refuses it."""
    for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("https_proxy", model.server.url)
    return model.server


@pytest.mark.slow
def test_a_program_that_is_not_joined_is_recorded_and_replayed_with_no_flag(model, store):
    cli("record", "--", *unjoined("print(post(os.environ['OPENAI_BASE_URL']))"))
    trace = store.trace("last")
    assert len(trace.model_calls) == 1 and trace.gaps == []
    model.stop()
    assert cli("replay", "last").stdout == "200\n"


def test_a_joined_python_sees_its_own_variables_and_its_children_the_proxy(model):
    agent = f"""
        import os, subprocess
        print(os.environ["OPENAI_BASE_URL"], flush=True)
        subprocess.run({SHOW!r}, shell=True)
        subprocess.run({SHOW!r}, shell=True, env=dict(os.environ))
        os.system({SHOW!r})
        os.environ["OPENAI_BASE_URL"] = "http://127.0.0.1/chosen"
        subprocess.run({SHOW!r}, shell=True)
        os.system({SHOW!r})
    """
    own, *inherited, chosen, chosen_too = cli("record", *script(agent)).stdout.split()
    assert own == f"{model.url}/v1" and chosen == chosen_too == "http://127.0.0.1/chosen"
    assert len(inherited) == 3 and all("/tracestore-proxy-" in url for url in inherited)


def test_a_command_that_never_connects_loads_no_http_and_keeps_no_proxy(model, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    probe = [sys.executable, "-X", "importtime", COMMAND, "record", "--", "sh", "-c", 'echo "${no_proxy-unset}"']
    done = subprocess.run(probe, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout == "unset\n" and "tracestore.engine.support.listener" in imported
    assert imported.isdisjoint({"httpx2", "http.server", "h11"})


@pytest.mark.slow
def test_a_record_inside_a_record_has_the_calls(model, store):
    inner = unjoined("post(os.environ['OPENAI_BASE_URL'])")
    cli("record", "--agent", "outer", "--", COMMAND, "record", "--agent", "inner", "--", *inner)
    calls = {trace.agent: len(trace.model_calls) for trace in map(store.trace, store.select())}
    assert calls == {"outer": 0, "inner": 1} and len(model.requests) == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "OPENAI_BASE_URL=http://127.0.0.1/mine"),
        (".env.local", "export OPENAI_API_BASE=http://127.0.0.1/mine"),
        ("agent.sh", "# nothing\nfalse && : ${OPENAI_BASE_URL:=http://127.0.0.1/mine}"),
    ],
)
def test_a_variable_with_a_default_of_the_programs_own_stays_unset(unset, name, text):
    Path("agent.sh").write_text("")
    Path(name).write_text(text)
    assert cli("record", "--", "sh", "-c", "printenv | grep -c ^OPENAI_.*BASE; true", "agent.sh").stdout == "0\n"


def test_a_provider_that_we_only_suppose_is_sent_no_key_but_its_own(unset):
    Path("ask.py").write_text(POST + "print(post(os.environ['OPENAI_' + 'BASE_URL'], authorization=sys.argv[1]))")
    done = cli("record", "--", sys.executable, "-I", "ask.py", "Bearer of-a-gateway")
    assert done.stdout == "400\n" and "Set OPENAI_BASE_URL" in done.stderr and unset.tunnels == []
    cli("record", "--", sys.executable, "-I", "ask.py", "Bearer sk-proj-dummy", status=1, agent_crashes=True)
    assert unset.tunnels == ["api.openai.com:443"]


def test_compressed_requests_are_logged_and_codex_is_kept_to_http(model, store):
    body = json.dumps({"model": "m", "input": "packed"}).encode()
    packed = {"gzip": gzip.compress(body), "zstd": zstandard.compress(body)}
    code = f"""url = os.environ['OPENAI_BASE_URL']
print(post(url, upgrade='websocket', originator='codex_exec'), end=' ')
print(*(post(url, body, content_encoding=name) for name, body in {packed!r}.items()))"""
    assert cli("record", "--", *unjoined(code)).stdout == "426 200 200\n"
    assert [call.request["input"] for call in store.trace("last").model_calls] == ["packed"] * 2


def test_a_websocket_is_carried_and_is_a_gap(store, monkeypatch):
    def echo(connection):
        connection.send("hello")
        for message in connection:
            connection.send(message.upper())

    code = """from websockets.sync.client import connect
with connect(os.environ['OPENAI_BASE_URL'].replace('http', 'ws') + '/realtime', proxy=None) as line:
    line.send('a' * 100_000); print(line.recv(), line.recv() == 'A' * 100_000, 'tracestore' in line.request.path)"""
    with serve(echo, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1")
        assert cli("record", "--", *unjoined(code)).stdout == "hello True True\n"
    assert "model_calls" in store.trace("last").gaps[0].hides


@pytest.mark.slow
def test_a_python_that_cannot_join_is_silent_and_a_gap_only_if_it_may_be_the_agent(model, store):
    def recorded(*command):
        done = cli("record", "--", *command)
        return done.stdout, [gap.kind for gap in store.trace("last").gaps]

    merged = ["sh", "-c", '"$@" 2>&1', "-"]
    assert recorded(*merged, *refused_to_join("print(post(os.environ['OPENAI_BASE_URL']))")) == ("200\n", [])
    assert recorded(*merged, *refused_to_join(f"print(post('{model.url}'))")) == ("200\n", ["process"])
    agent = "import httpx2, os, subprocess, sys\n"
    agent += "httpx2.post(os.environ['OPENAI_BASE_URL'] + '/responses', json={'model': 'm'})\n"
    agent += "subprocess.run(sys.argv[1:])"
    assert recorded(*script(agent), *refused_to_join("print('tests pass')")) == ("tests pass\n", [])
    with scripted_server.serve() as other:
        assert recorded(*script(agent), *refused_to_join(f"post('{other.url}')")) == ("", ["process"])


@pytest.mark.slow
def test_other_pythons_start_silently_and_keep_their_own_sitecustomize(tmp_path):
    names = ["python2.7", *(f"python3.{minor}" for minor in range(6, 16))]
    found = [*filter(None, map(shutil.which, names)), *Path.home().glob(".pyenv/versions/*/bin/python")]
    pythons = [path for path in found if "shims" not in str(path)]
    shutil.copytree(Path(startup.__file__).parent, "ours")
    Path("theirs").mkdir()
    Path("theirs/sitecustomize.py").write_text("MARK = 'theirs'")
    invitation = json.dumps({"folder": str(tmp_path), "origins": {"tracestore": str(tmp_path / "missing.py")}})
    environment = {"TRACESTORE_JOIN": invitation, "PYTHONPATH": f"{tmp_path}/ours:{tmp_path}/theirs"}
    for python in [*pythons, sys.executable]:
        code = "import sitecustomize; print(sitecustomize.MARK)"
        done = subprocess.run([python, "-c", code], env=environment, capture_output=True, text=True)
        assert (done.stdout, done.stderr) == ("theirs\n", ""), python
    assert len(Path("unjoined.jsonl").read_text().splitlines()) == len(pythons) + 1
