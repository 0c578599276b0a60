import contextlib
import csv
import io
import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tracestore
from support import COMMAND, IMPORTS, cli, cli_json, python
from tracestore.cli.main import COMMANDS

NAMES = [name for section in COMMANDS.values() for name in section]


@pytest.fixture
def tau(store):
    store.import_files(IMPORTS / "tau_bench.json", campaign="desk")
    return store.select()


def test_a_second_demo_leaves_the_first_alone():
    Path("my demo").mkdir()
    Path("my demo/demo.zip").write_text("mine")
    out = cli("demo", "--store", "my demo").stdout
    assert "tracestore compare demo-2 demo-2-fixed --spec 'my demo/demo_spec.py' --store 'my demo'" in out
    assert Path("my demo/demo.zip").read_text() == "mine"


def test_help_has_an_example_for_every_command_and_loads_none_of_them():
    listing = python(
        """
        import sys
        from tracestore.cli.main import group
        group(["--help"], standalone_mode=False)
        assert not {"duckdb", "msgspec", "rich", "zstandard"} & sys.modules.keys()
        """
    )
    for name in NAMES:
        assert f"\n  {name} " in listing
        assert f"tracestore {name}" in cli(name, "--help").stdout.partition("Example")[2]
    assert python("import runpy, sys; sys.argv[1:] = ['--version']; runpy.run_module('tracestore')").startswith(
        "tracestore"
    )


def test_the_store_is_the_option_then_the_variable_then_the_default(tau):
    cli("import", IMPORTS / "manifold.jsonl", "--store", "other")
    other = {"env": {**os.environ, "TRACESTORE_DIR": "other"}}
    assert (len(cli_json("runs")), len(cli_json("runs", **other))) == (4, 1)
    assert len(cli_json("--store", ".tracestore", "runs", **other)) == 4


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


def test_show(store, tau):
    lines = [line.split(maxsplit=2)[1:] for line in cli("show", tau[1]).stdout.splitlines()[4:]]
    for expected in (["user", "Could you renew loan 7?"], ["call", "renew(loan=1)"], ["ERROR", "Error: no such loan"]):
        assert expected in lines
    shown = cli_json("show", tau[1])
    assert (shown["run"]["run_id"], [event["seq"] for event in shown["events"]]) == (tau[1], [*range(15)])
    assert len(shown["events"][11]["request"]["messages"]) == 6
    store.import_files(IMPORTS / "manifold.jsonl")
    assert "timeout injected into find_book" in cli("show", "last").stdout
    with store.run() as run:
        run.output("x" * 5000)
    assert "(+4,600 characters)" in cli("show", "last").stdout
    assert "x" * 5000 in cli("show", "last", "--full").stdout


def test_sql(tau):
    query = "SELECT tool, args, sum(1) OVER () AS n, 'nan'::DOUBLE AS n FROM tool_calls WHERE NOT ok ORDER BY 1"
    assert cli_json("sql", query)[0] == {
        "tool": "pay",
        "args": {"amount": 20},
        "n": 2,
        "n_1": {"$py": "float", "value": "nan"},
    }
    assert cli("sql", "-", "--csv", input=query).stdout.splitlines()[1] == 'pay,"{""amount"":20}",2,nan'
    assert cli("sql", query).stdout.splitlines()[2].split() == ["renew", '{"loan":1}', "2", "nan"]
    assert {"view": "tool_calls", "column": "witnessed", "type": "BOOLEAN"} in cli_json("sql", "--views")
    assert "violations" in cli("sql", "--views").stdout
    assert "first 2 rows" in cli("sql", "FROM events", "--limit", 2).stderr
    assert cli("sql", "SELECT if(range < 3e5, 1, error('late')) FROM range(400000)", "--json", status=2).stdout == ""
    assert "runs,run_id,VARCHAR" in cli("sql", "--views", "--csv").stdout
    assert "LINE 1" in cli("sql", "SELEC 1", status=2).stderr
    assert "read-only" in cli("sql", "DROP VIEW runs", status=2).stderr
    kinds = (
        "SELECT now() AS a, INTERVAL 1 DAY AS b, uuid() AS c, 1.5 AS d, 'x'::BLOB AS e, MAP {1: [2]} AS f, '1:00'::TIME"
    )
    for form in ([], ["--json"], ["--csv"]):
        assert "1.5" in cli("sql", kinds, *form).stdout


def test_check_exits_by_what_it_found(store, tau, tmp_path):
    report = cli_json("check", status=1)
    [violation] = report["violations"]
    assert (report["runs"], violation["run_id"], violation["invariant"]) == (4, tau[3], "terminates_within_budget")
    assert "No violations in 4 runs" in cli("check", "--invariant", "no_agent_crash").stdout
    assert cli_json("check", "--campaign", "nope", status=3)["unknown"]
    (tmp_path / "spec.py").write_text("def noisy(trace):\n    print('hi')\n    return trace.nope\nINVARIANTS = [noisy]")
    assert (
        "AttributeError at spec.py, line 3"
        in cli_json("check", tau[0], "--spec", "spec.py", status=3)["unknown"][0]["reason"]
    )
    assert "not a pass" in cli("check", tau[0], "--spec", "spec.py", status=3).stdout
    assert len(cli_json("sql", "FROM violations", "--spec", "spec.py", status=3)) == 1
    assert "absent.py: No such file" in cli("check", "--spec", "absent.py", status=2).stderr


def test_summary_and_label(tau):
    assert "Success is the score reward" in cli("summary", "--by", "campaign").stdout
    assert cli_json("label", tau[1][:8], "pass", "--note", "fine") == {"run_id": tau[1], "label": "pass"}
    summary = cli_json("summary", "--by", "campaign")
    assert (summary["runs"], summary["pass_hat_k"], len(summary["flaky"])) == (4, {"1": 0.75, "2": 0.5}, 1)
    assert (summary["groups"][0]["group"], summary["success_basis"]["label"]) == ("desk", 1)
    assert cli_json("summary", "--campaign", "nope", status=3)["runs"] == 0


def test_diff(tau):
    found = cli_json("diff", tau[1], status=1)
    assert (found["a"], found["identical"], found["first"]["cause"]) == (tau[0], False, "input")
    assert found["first_action"]["changes"][0] == {
        "path": "args.loan",
        "kind": "changed",
        "a": 7,
        "b": 1,
        "words": None,
    }
    assert (
        cli("diff", tau[1], status=1).stdout.splitlines()[3].startswith("First difference in action: arguments (renew)")
    )
    assert [edit["cause"] for edit in cli_json("diff", tau[0], tau[1], "--actions", status=1)["edits"]] == ["arguments"]
    assert "identical" in cli("diff", tau[0], tau[0]).stdout
    cli("diff", tau[0], tau[1], "--actions", "--ignore", "renew.*", "--ignore-text", "x")
    assert "none of the 1 other runs" in cli("diff", tau[0], status=3).stderr
    assert "not a regular expression" in cli("diff", tau[0], "--ignore-text", "(", status=2).stderr


def test_verify_and_reindex(store):
    assert cli_json("verify", status=3)["unknown"]
    with store.run():
        assert "1 segment not sealed" in cli("verify").stdout
    assert cli_json("reindex") == {"ok": True, "problems": [], "runs": 1, "events": 2}


HOSTILE = "=cmd()\x1b]0;title\x07\x1b[2J\x9b31m\r[bold red]:smile:\u202e\ud800 é"


@pytest.fixture
def hostile(store):
    def fail(text):
        raise ValueError(text)

    for ending in ("", "!"):
        with (
            contextlib.suppress(ValueError),
            store.run(HOSTILE, campaign=HOSTILE, task=HOSTILE, scenario_id=HOSTILE, tags=[HOSTILE]) as run,
        ):
            run.message(HOSTILE, HOSTILE * 4 + ending)
            run.state(HOSTILE, **{HOSTILE[:-3]: HOSTILE[:-3] + ending})
            run.model_call(HOSTILE, HOSTILE[:-3], HOSTILE[:-3] * 3 + ending)
            run.score(HOSTILE, len(ending))
            tracestore.tool(fail, name=HOSTILE + ending)(HOSTILE)
    return store.select()


def in_a_terminal(*words):
    leader, follower = pty.openpty()
    process = subprocess.Popen(
        [COMMAND, *words], stdout=follower, stderr=follower, env={**os.environ, "NO_COLOR": "1", "TERM": "dumb"}
    )
    os.close(follower)
    shown = b""
    with contextlib.suppress(OSError):  # Linux says EIO at the end.
        while piece := os.read(leader, 65536):
            shown += piece
    os.close(leader)
    assert process.wait() in (0, 1)
    return shown.decode().replace("\r\n", "\n")


def test_recorded_text_stays_text_in_a_terminal(hostile):
    commands = [
        ["runs"],
        ["runs", "--csv"],
        ["runs", "--json"],
        ["show", "last"],
        ["show", "last", "--full"],
        ["check"],
    ]
    commands += [
        ["summary", "--by", "tag"],
        ["diff", *hostile],
        ["diff", *hostile, "--full"],
        ["sql", "SELECT tool FROM tool_calls"],
    ]
    for words in commands:
        shown = in_a_terminal(*words)
        assert "cmd()" in shown, words
        assert not set(shown) & set("\x1b\x07\x9b\r\u202e"), words
    assert "[bold red]:smile:" in shown


def test_a_run_shown_in_full_has_its_whole_tags(store):
    with store.run("tagged", tags={"note": "x" * 300}):
        pass
    assert "x" * 300 not in cli("show", "last").stdout
    assert "x" * 300 in cli("show", "last", "--full").stdout


def test_a_table_too_wide_for_the_terminal_is_printed_a_record_at_a_time(tau, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = [line.split() for line in in_a_terminal("sql", "FROM tool_calls WHERE tool = 'pay'").splitlines()]
    assert (lines.count(["tool", "pay"]), ["run_id", tau[2]] in lines) == (2, True)


def test_csv_defuses_formulas_and_json_loses_nothing(hostile):
    out = subprocess.run([COMMAND, "sql", "--csv", "SELECT agent, -1, '-2' FROM runs"], capture_output=True).stdout
    assert list(csv.reader(io.StringIO(out.decode(), newline="")))[1] == [
        "'" + HOSTILE.replace("\ud800", "\\ud800"),
        "-1",
        "-2",
    ]
    assert tracestore.values.decode(cli_json("show", "last")["run"]["task"]) == HOSTILE


def test_an_ascii_console_and_a_closed_pipe(hostile):
    ascii_only = {**os.environ, "PYTHONIOENCODING": "ascii"}
    assert "\\xe9" in cli("show", "last", env=ascii_only, installed=True).stdout
    assert json.loads(cli("runs", "--json", env=ascii_only, installed=True).stdout)[0]["agent"].endswith("é")
    for form in (["--csv"], ["--limit", "9000"]):
        process = subprocess.Popen(
            [COMMAND, "sql", "FROM range(100000)", *form], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait() == 141


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_to_a_full_disk_is_an_error(tau):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run([COMMAND, "runs", "--json"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "No space left" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_selectors_add_up_and_no_other_option_is_dropped_in_silence(store, tau):
    for campaign in ("a", "b"):
        with store.run(campaign=campaign):
            pass
    assert [run["campaign"] for run in cli_json("runs", "--campaign", "a", "--campaign", "b")] == ["a", "b"]
    for words in (["check", "--spec", "a.py", "--spec=b.py"], ["bundle", "lcov", "-o", "a", "--out", "b"]):
        assert re.match(r"error: --\w+ takes one value", cli(*words, status=2).stderr)
    assert cli("record", "--", "echo", "--agent", "a", "--agent", "b").stdout == "--agent a --agent b\n"


def test_a_run_is_not_taken_for_the_name_of_an_archive(tau):
    assert "archive evidence.zip last" in cli("archive", "last", status=2).stderr
    assert cli_json("archive", "--preview", tau[0][:10])["runs"] == 1


def test_a_dash_is_standard_output_and_data_is_not_replaced_unasked(tau):
    assert json.loads(cli("mocks", "-o", "-").stdout)["tools"]
    assert "->" in cli("draw", "a -> STOP", "-o", "-", "--format", "csp").stdout
    assert "<testsuites" in cli("compare", "desk", "desk", "--junit", "-").stdout
    cli("mocks", "-o", "new/mocks.json")
    assert "--force" in cli("mocks", "-o", "new/mocks.json", status=2).stderr
    assert "names no format" in cli("report", "-o", "agent.py", status=2).stderr
    assert not Path("-").exists()


def test_numbers_are_printed_whole(store):
    for value in (1234567.125, 0.1 + 0.2):
        with store.run(task="t") as run:
            run.score("a long name for a score", value)
    for words in (["runs"], ["sql", "FROM scores"], ["diff", *store.select()]):
        printed = cli(*words).stdout
        assert "1234567.125" in printed and "0.30000000000000004" in printed
    exact = "12345678901234567890.123456789"
    for form in ([], ["--csv"], ["--json"]):
        assert cli("sql", f"SELECT {exact} AS n, [n] AS list, {{'n': n}} AS struct", *form).stdout.count(exact) == 3


def test_an_ascii_locale_finds_what_was_typed_and_draws_plainly(store):
    with store.run(task="Zürich"):
        pass
    plain = {"env": {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}, "installed": True}
    assert len(cli_json("runs", "--containing", "Zürich", **plain)) == 1
    assert cli_json("prune", "--containing", "-", "--dry-run", input="Zürich\n", **plain)["runs"] == 1
    assert "##" in cli("coverage", **plain).stdout
    assert "not valid UTF-8" in cli("record", "--campaign", "\udcff", "--", "true", status=2, installed=True).stderr


def test_closed_streams_leave_the_exit_status(tau):
    assert subprocess.run(f"{shlex.quote(COMMAND)} runs <&- >&- 2>&-", shell=True).returncode == 0


def test_ctrl_c_stops_a_query(tau):
    Path("ready.py").write_text("import sys; print(file=sys.stderr, flush=True); INVARIANTS = []")
    command = [COMMAND, "sql", "--spec", "ready.py", "SELECT sum(hash(i)) FROM range(1000000000000) t(i)"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as query:
        try:
            query.stderr.readline()
            time.sleep(1)
            query.send_signal(signal.SIGINT)
            assert (query.wait(60), query.stderr.read()) == (130, "")
        finally:
            query.kill()


def test_the_shell_completes_commands_runs_campaigns_and_files(tau):
    def offered(line):
        words = {"COMP_WORDS": f"tracestore {line}", "COMP_CWORD": str(len(line.split(" ")))}
        return cli(env={**os.environ, "_TRACESTORE_COMPLETE": "bash_complete", **words}).stdout.split()

    assert offered("bundle mini") == ["plain,minimise"]
    assert offered("check --campaign d") == ["plain,desk"]
    assert set(offered("show ")) == {"plain,last", *(f"plain,{run_id[:10]}" for run_id in tau)}
    assert offered("import tr") == ["file,tr"]
