"""The pytest plugin, in users' projects with a pytest of their own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tracestore
from support import FIXTURES, script
from tracestore.engine.running.drivers import marked_tests

CASSETTES = FIXTURES / "formats" / "traffic"

TESTS = """
import os, httpx2, pytest, tracestore

@tracestore.tool
def draw():
    open("bodies", "a").write("x")
    return os.urandom(4).hex()

@pytest.fixture
def key():
    return os.environ["OPENAI_API_KEY"]

@pytest.fixture
def anyio_backend():
    return "asyncio"

def body(text):
    return {"model": "m", "messages": [{"role": "user", "content": text}]}

URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"

@pytest.mark.tracestore
@pytest.mark.parametrize("word", ["a/b", "a:b", "A/B"])
def test_sync(word, key):
    assert httpx2.post(URL, json=body(f"PROMPT {word} {draw()}")).json()["choices"]

@pytest.mark.anyio
@pytest.mark.tracestore(volatile=["user"])
async def test_async():
    async with httpx2.AsyncClient() as client:
        assert (await client.post(URL, json=body(draw()) | {"user": str(os.getpid())})).json()["choices"]
"""


def run_tests(*words, ci="", status=0):
    command = [sys.executable, "-m", "pytest", "-p", "anyio.pytest_plugin", *words]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "CI": ci}, timeout=120)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_records_once_and_replays_from_then_on(model):
    script(TESTS, "test_agent.py")
    assert run_tests(ci="true", status=1).count("is missing") >= 4 and model.requests == []
    run_tests("-p", "xdist", "-n2")
    recordings = sorted(Path("recordings/test_agent").iterdir())
    assert len(recordings) == len(model.requests) == 4 and max(path.stat().st_size for path in recordings) < 2000
    model.stop()
    assert "4 passed" in run_tests(ci="true") and Path("bodies").read_text() == "xxxx"

    with tracestore.open("copy") as store:
        shutil.copy(recordings[0], store.path / "segments")
        assert store.verify().ok and len(store.trace("last").model_calls) == 1

    script(TESTS.replace("PROMPT", "changed"), "test_agent.py")
    recordings[0].write_bytes(recordings[0].read_bytes()[:-90])
    printed = run_tests(status=1)
    assert "messages[0].content" in printed and "--tracestore-record=all" in printed and "cannot be read" in printed


@pytest.mark.slow
def test_a_failing_test_leaves_no_recording_and_ci_records_when_asked(model):
    script(TESTS + "\n@pytest.mark.tracestore\ndef test_bad():\n    assert not draw()\n", "test_agent.py")
    assert "1 failed, 4 passed" in run_tests("--tracestore-record=missing", ci="1", status=1)
    assert not Path("recordings/test_agent/test_bad.jsonl.zst").exists()
    run_tests("--tracestore-record=all", "-k", "async")
    assert len(model.requests) == 5


@pytest.mark.slow
def test_unittest_cases_fail_and_differ_like_any_other():
    case = """
        import unittest, pytest, tracestore
        double = tracestore.tool(lambda n: 2 * n, name="double")
        @pytest.mark.tracestore
        class Case(unittest.TestCase):
            def test_it(self):
                self.assertEqual(double(NUMBER), 4)
    """
    script(case.replace("NUMBER", "2"), "test_agent.py")
    run_tests()
    [path] = Path("recordings/test_agent").iterdir()
    good = path.read_bytes()
    script(case.replace("NUMBER", "33"), "test_agent.py")
    assert "66 != 4" in run_tests("--tracestore-record=all", status=1) and path.read_bytes() == good
    assert "args.n: 2 -> 33" in run_tests(status=1)


@pytest.mark.slow
def test_a_python_that_a_marked_test_starts_is_recorded_and_replayed_too(model):
    ask = """
        import os, httpx2
        body = {"model": "m", "messages": [{"role": "user", "content": "PROMPT"}]}
        httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
    """
    test = "import pytest, subprocess\n@pytest.mark.tracestore\ndef test_child(): subprocess.run(COMMAND)"
    script(test.replace("COMMAND", repr(script(ask, "ask.py"))), "test_child.py")
    run_tests(), run_tests()
    script(ask.replace("PROMPT", "Something else"), "ask.py")
    assert "Something else" in run_tests(status=1) and len(model.requests) == 1


FROM_VCR = """
import httpx2, pytest, yaml

@pytest.mark.tracestore(cassette="openai.yaml")
def test_as_it_was():
    for one in yaml.safe_load(open("openai.yaml"))["interactions"]:
        assert "[DONE]" in httpx2.post(one["request"]["uri"], content=one["request"]["body"]).text
"""


@pytest.mark.slow
def test_a_marker_may_name_a_cassette(model, monkeypatch):
    # Here pytest has to find the plugin by itself.
    monkeypatch.setenv("PYTEST_ADDOPTS", "-pno:anyio -pno:langsmith_plugin -pno:huggingface_hub")
    shutil.copy(CASSETTES / "openai.yaml", ".")
    script(FROM_VCR.replace('one["request"]["uri"]', repr(f"{model.url}/v1/chat/completions")), "test_agent.py")
    assert "1 passed" in run_tests() and model.requests == [] and not Path("recordings").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*they will really run")
def test_the_sdks_replay_what_vcrpy_recorded_of_them(model, monkeypatch):
    import agent_anthropic
    import agent_openai
    import task

    model.stop()
    marked_tests.replay(CASSETTES / "openai.yaml", lambda: agent_openai.main("stream"))
    marked_tests.replay(CASSETTES / "anthropic.json", agent_anthropic.main)  # Its tools are captured, and run.
    monkeypatch.setattr(task, "QUESTION", "Another prompt")
    with pytest.raises(marked_tests.OutdatedRecording, match=r"messages\[0\].content"):
        marked_tests.replay(CASSETTES / "openai.yaml", lambda: agent_openai.main("stream"))
