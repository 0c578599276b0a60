"""A shell command that judges a recorded run, and its replays and forks. The model is scripted."""

import sys
from pathlib import Path

import pytest

import tracestore
from projects import FIX, new_project
from support import AGENTS, cli, cli_json, newest
from tracestore.engine.running.subprocess.final_test import outcome
from tracestore.engine.verdicts.criteria import criteria
from tracestore.engine.verdicts.rules import Basis
from tracestore.engine.verdicts.verdict import Verdict, by_score
from tracestore.events import Gap

AGENT = [sys.executable, AGENTS / "agent_shell.py", "Fix add, and don't stop."]


@pytest.mark.parametrize(
    ("status", "output", "expected"),
    [
        (0, "1 passed in 0.01s", 1),
        (1, "FAILED test_calc.py::test_add - assert 6 == 5\n1 failed in 0.02s", 0),
        (2, "E   SyntaxError: invalid syntax\n!!! Interrupted: 1 error during collection !!!\n1 error in 0.1s", 0),
        (4, "ImportError while loading conftest '/p/conftest.py'.\nE   SyntaxError: invalid syntax", 0),
        (2, "make: *** No rule to make target 'calc.c', needed by 'test'.  Stop.", 0),
        (0, "Ran 0 tests in 0.000s\n\nOK\nRan 3 tests in 0.010s\n\nOK", 1),
        (4, "no tests ran in 0.00s\nERROR: file or directory not found: tests/", "not found: tests/"),
        (4, "ERROR: usage: pytest [options]\npytest: error: unrecognized arguments: --nope", "--nope"),
        (5, "====== no tests ran in 0.01s ======", "(exit status 5): no tests ran"),
        (5, "2 deselected in 0.01s", "2 deselected"),
        (0, "------\nRan 0 tests in 0.000s\n\nOK", "(exit status 0): Ran 0 tests"),
        (1, "/usr/bin/python3: No module named pytest", "No module named pytest"),
        (2, "sh: 0: cannot open check.sh: No such file", "check.sh"),
        (2, "make: *** No rule to make target 'test'.  Stop.", "No rule"),
        (1, 'npm error Missing script: "test"', "Missing script"),
        (0, "s    [100%]\n1 skipped in 0.02s", "(exit status 0): 1 skipped"),
        (0, "=== 2 xfailed, 1 warning in 0.02s ===", "2 xfailed"),
        (0, "Ran 2 tests in 0.001s\n\nOK (skipped=2)", "OK (skipped=2)"),
        (0, "Tests:       1 skipped, 1 total", "1 skipped"),
        (0, "Tests:       1 skipped, 2 passed, 3 total", 1),
        (0, "Ran 12 tests in 0.001s\n\nOK (skipped=1)", 1),
        (0, ".s\n------\nRan 1 test in 0.001s\n\nOK (skipped=1)", 1),
        (0, "test_add (test_calc.Add.test_add) ... ok\n\n------\nRan 1 test in 0.001s\n\nOK (skipped=1)", 1),
        (1, "1 skipped in 0.02s", 0),
        (0, "3 passed, 1 skipped, 1 xfailed in 0.02s", 1),
        (0, "=== 1 failed, 2 passed in 0.02s ===", "through a pipe"),
        (0, "Ran 1 test in 0.001s\n\nFAILED (failures=1)", "through a pipe"),
        (125, "", "could not tell"),
        (127, "sh: 1: pytets: not found", "could not be started"),
    ],
)
def test_a_test_that_tested_nothing_neither_passes_nor_fails(status, output, expected):
    tested = outcome("check", status, output)
    assert expected in tested.detail if isinstance(tested, Gap) else tested.value == expected


@pytest.mark.slow
def test_a_candidate_cannot_pass_by_a_weaker_test(store):
    for campaign, test in {"main": "test -d .", "weak": "true"}.items():
        cli("record", "--campaign", campaign, "--test", test, "--", "true")
    assert "judged by the test `test -d .`" in cli("compare", "main", "main").stdout
    assert "its test was `test -d .`, and is now `true`" in cli("compare", "main", "weak", status=3).stdout
    cli("record", "--campaign", "main", "--test", "true", "--", "true")
    assert "its test was `test -d .`, and is now `true`" in cli("compare", "main", "weak", status=3).stdout


def test_a_test_may_expect_a_failure():
    assert outcome("! pytest", 0, "1 failed in 0.02s").value == 1


def test_many_tests_are_counted_and_not_listed():
    verdicts = [Verdict("run", True, Basis.SCORE, score="test", test=test) for test in "abcd"]
    assert criteria(verdicts[:3]) == {"the test `a`": 1, "the test `b`": 1, "the test `c`": 1}
    assert criteria(verdicts) == {"one of 4 tests": 4}


def test_the_reason_is_the_first_failure():
    output = "E  assert 6 == 5\nFAILED test_calc.py::test_add - assert 6 == 5\n1 failed in 0.02s"
    reason = by_score("run", outcome("pytest", 1, output)).reason
    assert reason.endswith("by pytest: exit status 1: FAILED test_calc.py::test_add - assert 6 == 5")


@pytest.mark.slow
def test_a_recording_keeps_its_test_for_its_own_user(model, tmp_path, monkeypatch):
    monkeypatch.chdir(new_project(tmp_path / "project"))
    model.server.script = [{"calls": [("shell", {"command": f"ls; {FIX}"})]}, {"text": "Done."}]
    (check := tmp_path / "check.sh").write_text("touch report; echo wrong sign; grep -q 'a + b' calc.py")
    said = cli("record", "--test", f"sh {check}", "--", *AGENT).stderr
    assert "the test passed" in said and "1 file changed" in said and Path("report").exists()

    Path("calc.py").write_text("Broken since.")
    said = cli("replay", "last").stderr  # Its `ls` does not see what the test left.
    assert " matches " in said and "the test passed" in said and "later edits to calc.py were set aside" in said
    assert "passed" in cli("blame", "last", status=2).stderr

    check.write_text("echo wrong sign; false")
    said = cli("replay", "last", status=1).stderr
    assert "the test fails, and passed in the recording" in said and "wrong sign" in said
    with tracestore.open() as store:
        recorded, failed = newest(store, "recorded"), newest(store, "replay")
        verdicts = dict(store.sql("SELECT run_id, verdict FROM verdicts").fetchall())
    assert (verdicts[recorded.id], verdicts[failed.id]) == ("passed", "failed")

    check.write_text("echo 'no tests ran in 0.01s'; exit 5")
    found = cli_json("blame", failed.id, status=3)
    assert (found["outcome"], found["forks"], len(model.requests)) == ("unjudged", 0, 2) and found["unsaved_run_id"]
    assert "(exit status 5): no tests ran" in found["unknown"][0]["reason"]

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    assert "'Fix add, and don'\"'\"'t stop.'" in cli("replay", "last", status=2).stderr
    said = cli("replay", "last", "--", *AGENT, status=3).stderr
    assert f"pass --test 'sh {check}'" in said and "no tests ran" not in said and " matches " not in said
