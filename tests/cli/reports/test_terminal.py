"""Recorded text and numbers, as a terminal, CSV and JSON show them."""

import contextlib
import csv
import io
import json
import os
import pty
import subprocess

import pytest

import tracestore
from support import COMMAND, cli, cli_json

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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_mocks_are_inert_in_a_terminal_and_exact_in_a_pipe(store):
    answer = "\x9b2J\u202e"
    with store.run():
        tracestore.tool(lambda: answer, name="look")()
    assert r'"\x9b2J\u202e"' in in_a_terminal("mocks", "--out", "-")
    assert f'"{answer}"' in cli("mocks", "--out", "-").stdout
