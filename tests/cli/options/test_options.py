"""The options that commands share: the store, selection, output files, and their completion."""

import json
import os
import re
from pathlib import Path

import pytest

from support import IMPORTS, cli, cli_json


@pytest.mark.slow
def test_the_store_is_the_option_then_the_variable_then_the_default(tau):
    cli("import", IMPORTS / "manifold.jsonl", "--store", "other")
    other = {"env": {**os.environ, "TRACESTORE_DIR": "other"}}
    assert (len(cli_json("runs")), len(cli_json("runs", **other))) == (4, 1)
    assert len(cli_json("--store", ".tracestore", "runs", **other)) == 4


@pytest.mark.slow
def test_runs_and_selection(tau):
    rows = cli_json("runs", "--campaign", "desk", "--where", "trial = 1")
    assert [(row["run_id"], row["n_tool_calls"], row["started_at"]) for row in rows] == [
        (tau[1], 2, None),
        (tau[3], 1, None),
    ]
    assert [row["run_id"] for row in cli_json("runs", tau[0][:9], "last")] == [tau[0], tau[3]]
    assert "reward=0" in cli("runs", "--limit", 1).stdout
    assert cli_json("runs", "--campaign", "nope", status=3) == []
    assert "no run whose id" in cli("runs", "zzz", status=2).stderr
    assert "nope" in cli("runs", "--where", "nope = 1", status=2).stderr
    assert "no origin" in cli("runs", "--origin", "nope", status=2).stderr


def test_times_compare_with_now_in_any_zone(store):
    with store.run():
        recent = "started_at BETWEEN now() - INTERVAL 1 HOUR AND now()"
        assert cli_json("runs", "--where", recent, env={**os.environ, "TZ": "Asia/Tokyo"}, installed=True)


def test_selectors_add_up_and_no_other_option_is_dropped_in_silence(store, tau):
    for campaign in ("a", "b"):
        with store.run(campaign=campaign):
            pass
    assert [run["campaign"] for run in cli_json("runs", "--campaign", "a", "--campaign", "b")] == ["a", "b"]
    for words in (["check", "--spec", "a.py", "--spec=b.py"], ["bundle", "lcov", "-o", "a", "--out", "b"]):
        assert re.match(r"error: --\w+ takes one value", cli(*words, status=2).stderr)
    assert cli("record", "--", "echo", "--agent", "a", "--agent", "b").stdout == "--agent a --agent b\n"


@pytest.mark.slow
def test_a_dash_is_standard_output_and_data_is_not_replaced_unasked(tau):
    assert json.loads(cli("mocks", "-o", "-").stdout)["tools"]
    assert "->" in cli("draw", "a -> STOP", "-o", "-", "--format", "csp").stdout
    assert "<testsuites" in cli("compare", "desk", "desk", "--junit", "-").stdout
    cli("mocks", "-o", "new/mocks.json")
    assert "--force" in cli("mocks", "-o", "new/mocks.json", status=2).stderr
    assert "names no format" in cli("report", "-o", "agent.py", status=2).stderr
    assert not Path("-").exists()


def test_the_shell_completes_commands_runs_campaigns_and_files(tau):
    def offered(line):
        words = {"COMP_WORDS": f"tracestore {line}", "COMP_CWORD": str(len(line.split(" ")))}
        return cli(env={**os.environ, "_TRACESTORE_COMPLETE": "bash_complete", **words}).stdout.split()

    assert offered("bundle mini") == ["plain,minimise"]
    assert offered("check --campaign d") == ["plain,desk"]
    assert set(offered("show ")) == {"plain,last", *(f"plain,{run_id[:10]}" for run_id in tau)}
    assert offered("import tr") == ["file,tr"]
