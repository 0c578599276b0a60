"""Mocks that come from recordings, checked against the real tools."""

import shutil
from pathlib import Path

import pytest

from support import EXAMPLES, cli, cli_json, script
from tracestore import engine


@pytest.mark.slow
def test_mocks_come_from_recordings_and_drift_is_found(store):
    shutil.copytree(EXAMPLES, "my examples")
    target, mocks = "my examples/librarian.py", Path("my examples/librarian.json")
    assert cli_json("drift", target, "--live-tools")["unknown"] == []
    committed = mocks.read_text()
    cli("record", *script("import runpy; runpy.run_path('my examples/librarian.py', run_name='__main__')"))
    cli("run", target)
    assert "--force" in cli("mocks", "--out", mocks, status=2).stderr
    assert cli_json("mocks", "--out", mocks, "--force")["tools"] == {"search": 3, "read": 2}
    assert mocks.read_text() == committed
    answers = {trace.task: trace.output for trace in store.traces() if trace.scenario and not trace.faults}
    assert "five working days" in answers["card"] and "five" not in answers["parcels"]

    Path("my examples/notes/refunds.txt").write_text("Refunds reach the card in ten working days.\n")
    done = cli("drift", target, "--allow", "read", status=1)
    assert (
        "it will call live: read (calls: 2)" in done.stderr and "ten" in done.stdout and "--allow search" in done.stdout
    )
    cli("drift", target, "--live-tools", "--ignore-text", "five|ten")
    assert cli_json("drift", target, status=3)["run_id"] is None
    limited = cli_json("drift", target, "--live-tools", "--max-live-calls", 1, status=3)
    assert len(store.trace(limited["run_id"]).tool_calls) == 1


def test_drift_runs_no_inner_tool_unasked():
    target = """
refund = tracestore.tool(lambda: open("refunded", "w"), name="refund")
TOOLS = {"lookup": lambda: refund()}
SPACE = {"tools": [{"name": "lookup", "recorded": [{"args": {}, "response": 1}]}]}
"""
    script("import tracestore" + target)
    assert "--allow refund" in cli("drift", "agent.py", "--allow", "lookup", status=3).stdout
    assert not Path("refunded").exists()


def test_a_name_that_is_given_bare_allows_no_tool_whose_name_is_a_part_of_it(store):
    script("""
        TOOLS = {"pay": lambda: open("paid", "w")}
        SPACE = {"tools": [{"name": "pay", "recorded": [{"args": {}, "response": 1}]}]}
    """)
    assert engine.drift(store, "agent.py", allow="payments_list").run_id is None and not Path("paid").exists()
