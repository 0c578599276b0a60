"""What connects where Python's audit events do not tell: other programs, and a checkpointer's database."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import tracestore
from support import cli, script
from tracestore import ReplayError, engine
from tracestore.capture.programs import other_language, sending_commands


@pytest.mark.parametrize(
    ("line", "programs"),
    [
        ("curl -sS -H 'a: b' http://shop/orders | jq .; wget -q http://shop/", []),
        ("curl -sd 1 http://shop/pay; wget --post-data=1 http://shop/", ["curl", "wget"]),
        ("curl -XDELETE http://shop/1; curl --request POST http://shop/1", ["curl", "curl"]),
        ("curl -X GET -oindex.html http://shop/; wget -T 5 http://shop/", []),
        ("gh auth token; aws --version; git commit; make test", []),
        ("psql -c 'drop table a' && git push", ["psql", "git"]),
    ],
)
def test_only_a_program_that_changes_something_elsewhere_sends(line, programs):
    assert [name for name, _ in sending_commands(["sh", "-c", line])] == programs


def test_a_program_in_another_language_is_known_by_its_name_or_its_first_bytes():
    files = {"built": b"\x7fELF", "js": b"#!/usr/bin/env node\n", "py": b"#!/usr/bin/env python3\n", "uv": b"\x7fELF"}
    for name, start in files.items():
        Path(name).write_bytes(start), Path(name).chmod(0o755)
    lines = ["./built", "./js", "./py", "./uv run a.py", "cd a && npx agent", "python a.py; env; yes"]
    found = [other_language(["sh", "-c", line], Path.cwd(), "/usr/bin:/bin") for line in lines]
    assert found == ["built", "js", None, None, "npx", None]


@pytest.fixture
def programs(monkeypatch):
    """Programs that do nothing, under the names of real ones."""
    Path("bin").mkdir()
    for name in ("psql", "node"):
        script("#!/bin/sh\n", f"bin/{name}"), Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=":")


@pytest.mark.slow
def test_a_program_that_may_have_acted_unseen_is_no_pass(programs, store):
    cli("record", "--invariant", "never refund", "--", "node", "agent.js", status=3)
    assert [gap.kind for gap in store.trace("last").gaps] == ["program"]

    script("""
        import os, subprocess, tracestore
        @tracestore.tool
        def lookup(): subprocess.run(["psql", "-c", "select 1"])
        lookup(), os.system(os.environ["LINE"])""")
    script("SPACE = {'tools': [{'name': 'lookup', 'responses': ['found']}]}", "space.py")
    recorded, swept = ["record", "--invariant", "never refund"], ["run", "space.py", "--scenarios", 1]
    for words, line, kinds in [
        (recorded, "ls; node --version", []),
        (recorded, "psql -c 'delete from orders'", ["connection"]),
        (swept, "ls", []),
        (swept, "node pay.js", ["process"]),
    ]:
        cli(*words, "--", "env", f"LINE={line}", sys.executable, "agent.py", status=3 if kinds else 0)
        assert [gap.kind for gap in store.trace("last").gaps] == kinds


@pytest.mark.slow
def test_a_python_that_cannot_be_joined_or_only_starts_the_agent_is_no_pass(programs, store):
    for arguments in (["-I", "-c", "pass"], ["-c", "import os; os.system('node agent.js')"]):
        cli("record", "--invariant", "never refund", "--", sys.executable, *arguments, status=3)
        assert [gap.kind for gap in store.trace("last").gaps] == ["program"]


@pytest.mark.slow
def test_a_block_does_not_start_a_program_that_sends(programs, store):
    Path("bin/psql").write_text("#!/bin/sh\necho >> sent")

    def agent():
        tracestore.tool(name="lookup")(lambda: subprocess.call(["psql"]))()
        subprocess.call("psql -c 'delete from orders'", shell=True)

    with store.run(capture=True) as run:
        agent()
    assert [gap.kind for gap in store.trace(run.id).gaps] == ["connection"]
    with pytest.raises(ReplayError, match="refused: the server of psql"), engine.replay(store, run.id):
        agent()
    assert Path("sent").read_text() == "\n" * 2
    with engine.replay(store, run.id, network=["db"]):
        agent()
    assert Path("sent").read_text() == "\n" * 3


@pytest.mark.slow
def test_claude_code_that_passes_the_proxy_by_is_a_gap(store):
    script("""
        import subprocess, tracestore
        tracestore.tool(name="lookup")(lambda: 1)()
        __name__ = "claude_agent_sdk._internal.transport.subprocess_cli"
        subprocess.run("true")""")
    cli("record", "--invariant", "never Bash", "--", sys.executable, "agent.py", status=3)
    with store.run(capture=True):
        runpy.run_path("agent.py")
    assert [[gap.kind for gap in trace.gaps] for trace in store.traces()] == [["program"]] * 2


@pytest.mark.slow
def test_a_block_writes_to_no_checkpointer_that_is_in_use(store):
    from langgraph.checkpoint.base import BaseCheckpointSaver
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import StateGraph

    class Database(BaseCheckpointSaver):
        def __init__(self):
            super().__init__()
            self.rows = InMemorySaver()

        def get_tuple(self, *given):
            return self.rows.get_tuple(*given)

        def list(self, *given, **options):
            return self.rows.list(*given, **options)

        def put(self, *given):
            return self.rows.put(*given)

        def put_writes(self, *given, **options):
            return self.rows.put_writes(*given, **options)

    refund = tracestore.tool(name="refund")(lambda: 1)

    def agent(saver, thread):
        graph = StateGraph(dict).add_node("pay", lambda state: {"paid": refund()}).set_entry_point("pay")
        graph.compile(saver).invoke({}, {"configurable": {"thread_id": thread}})

    real = Database()
    with store.run(capture=True) as run:
        agent(real, "1")
    with engine.replay(store, run.id):
        agent(Database(), "1")
    with pytest.raises(ReplayError) as raised, engine.replay(store, run.id):
        agent(real, "2")
    assert "real database" in str(raised.value.__cause__)
    assert not list(real.list({"configurable": {"thread_id": "2"}}))
