"""What always varies in a command's output is no difference, and nothing else is hidden. The output is real."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from run_making import changed, made
from tracestore.engine.diffs.uncaptured import UncapturedCalls
from tracestore.engine.diffs.varying_output import OutputNormaliser
from tracestore.engine.running.replay import written_files
from tracestore.events import FileChanged, GitChanged, RunStarted
from tracestore.traces import Trace

TESTS = """import tempfile, time, unittest
class T(unittest.TestCase):
    def test_waits(self): time.sleep({delay})
    def test_total(self): self.assertEqual("took {value}s", "took 5s", (object(), tempfile.mkdtemp()))
"""
NODE_TESTS = """const test = require("node:test");
test("waits", () => new Promise((done) => setTimeout(done, {delay} * 1000)));
test("total", () => require("node:assert").strictEqual({value}, 5));
"""
COMMANDS = {
    "pytest": f"{sys.executable} -m pytest -p no:cacheprovider --durations=1 test_it.py",
    "unittest": f"{sys.executable} -m unittest -v test_it",
    "git": "git init -q -b main; git add value; git commit -m value; git log -p",
    "ls": "ls -l value folder; ls -ld folder; ls -l --time-style=full-iso value",
    "make": "make",
    "node": "node --test --test-reporter=spec it.test.js",
    "shell": "time sleep $(cat delay); date; date +%s; mktemp -d; echo pid $$; cat value",
}


RECORDED_S, REPLAYED_S = 1_798_776_000, 1_799_158_020
"""2027-01-01 04:00 UTC, and 2027-01-05 14:07 UTC."""


def run(start_s, end_s, *events):
    ending = FileChanged(path="out/report.txt", ts=int(end_s * 1e6))
    return Trace([RunStarted(origin="recorded", ts=int(start_s * 1e6)), *events, ending])


def steady(text, command="", tool="bash", commits=(), others=None):
    trace = run(RECORDED_S, RECORDED_S + 60, GitChanged(commits=[[commit, ""] for commit in commits]))
    others = others or [run(REPLAYED_S, REPLAYED_S + 60)]
    return OutputNormaliser(trace, UncapturedCalls(None), *others).removed(text, tool, command)


def output(name, value, day, delay):
    """What a command prints on some day. Every run has the same folder."""
    shutil.rmtree(folder := Path("project").absolute(), ignore_errors=True)
    (folder / "folder").mkdir(parents=True)
    files = {
        "test_it.py": TESTS.format(value=value, delay="float(open('delay').read())"),
        "it.test.js": NODE_TESTS.format(value=value, delay="require('fs').readFileSync('delay')"),
        "Makefile": f"all:\n\t@mktemp\n\t@date\n\t@exit {value}\n",
        "value": "x" * value,
        "delay": str(delay),
    }
    for path, text in files.items():
        (folder / path).write_text(text)
        os.utime(folder / path, (day * 86_400, day * 86_400))
    who = {"NAME": "A", "EMAIL": "a@example.com", "DATE": f"@{day * 86_400} +0100"}
    variables = {f"GIT_{role}_{key}": text for role in ("AUTHOR", "COMMITTER") for key, text in who.items()}
    variables |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "TMPDIR": str(Path.cwd()), "HOME": str(folder)}
    command = ["bash", "-c", f"exec 2>&1; {COMMANDS[name]}"]
    text = subprocess.run(command, cwd=folder, env=os.environ | variables, stdout=subprocess.PIPE, text=True).stdout
    return text, re.findall(r"\(root-commit\) (\w+)", text)


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_real_output_is_the_same_on_another_day_but_not_with_another_value(name):
    started = time.time()
    runs = [output(name, 4, 20_000, 0.02), output(name, 4, 20_400, 0.06), output(name, 3, 20_000, 0.02)]
    assert runs[0][0] != runs[1][0]
    days = [run(started, time.time()), *(run(day * 86_400, day * 86_400) for day in (20_000, 20_400))]
    for wrapped in (str, lambda text: json.dumps({"returncode": 1, "output": text})):
        first, later, changed = (steady(wrapped(text), COMMANDS[name], "bash", made, days) for text, made in runs)
        assert first == later != changed


# `{}` is what varies, and `[]` is what counts.
LINES = [
    "[3] passed, [1] failed in {0.42}s",
    "======= [12] passed in {71.03}s (0:01:{11}) =======",
    "Ran [7] tests in {0.004}s",
    "Tests:       [1] failed, [8] passed, [9] total\nTime:        {1.234} s",
    "  ✓ adds [2] numbers ({12} ms)",
    "  [14] passing ({35}ms)",
    "added [120] packages, and audited [121] packages in {3}s",
    "ok  \texample.com/v[2]\t{0.013}s",
    "--- FAIL: TestAdd[1] ({0.02}s)",
    "test result: ok. [4] passed; [0] failed; finished in {0.01}s",
    "make: *** (Makefile:[3]: all) Error [2]",
    "Process exited with code [1]",
    "E       AssertionError: finished in [5]s",
    "E        +  where [3] = <Cart object at 0x7f{3a2b1c4d90}>.total",
    "AssertionError: expected pid [12] at 2024-03-0[1]T10:00:00.12[3]Z",
    '{{"due": "2024-03-0[1]T1[0]:00:00Z", "timeout": "[30]s", "duration": [45]}}',
    "retry in [5]s",
    "2024-03-0[1] 1[0]:00:00,[17],paid",
    "2027-01-01 04:00:{11},{123} INFO served [3] requests",
    "flags = 0x[12345678]",
    "sha256: [4179902] value.txt",
    "wrote /tmp/report-[202401] and /tmp/out[1].txt in /tmp/tmp{12345678}",
    "-rw-r--r-- [1] root root [166] Jan  {1} 04:{08} test_[1].py",
    "drwxr-xr-x {4} root root {4096} Jan  {1} 04:{08} v[2]",
    "total [36]",
    "started worker [2] with pid {4242}",
]
FIELD = re.compile(r"(?<!\{)\{([\d.a-f]+)\}|\[([\d.]+)\]")


def test_no_count_value_or_status_is_ever_hidden():
    chance = random.Random(15)

    def filled(template, changed=None):
        def field(match):
            if match[1]:
                return re.sub(r"\d", lambda _: chance.choice("12345"), match[1])
            return match[2] if match.start() != changed else match[2][:-1] + str((int(match[2][-1]) + 1) % 10)

        return FIELD.sub(field, template).replace("{{", "{").replace("}}", "}")

    for _ in range(150):
        template = "\n\n".join(chance.sample(LINES, chance.randint(1, 5)))
        command = chance.choice(["npm test", "find . | xargs cat", "pytest"])
        wrapped = chance.choice([str, lambda text: json.dumps({"output": text})])
        usual = steady(wrapped(filled(template)), command)
        assert steady(wrapped(filled(template)), command) == usual
        for place in (match.start() for match in FIELD.finditer(template) if match[2]):
            assert steady(wrapped(filled(template, place)), command) != usual, template[place - 20 : place + 20]


DIRECTORY = "drwxr-xr-x {} Jan  1 04:08 {}"
STORE = DIRECTORY.format("2 ada ada 60", ".tracestore")


@pytest.mark.parametrize(
    ("command", "a", "b", "is_same"),
    [
        ("ls -la", f"total 36\n{DIRECTORY.format('4 root root 4096', '.')}\n{STORE}",
         f"total 8\n{DIRECTORY.format('1 nobody nogroup   80', '.')}", True),
        ("ls -l", DIRECTORY.format("1 ada ada 80", "."), DIRECTORY.format("1 bob bob 80", "."), False),
        ("find .", ".\n./a b.py\n./src\n./.tracestore/segments/1.zst\n", ".\n./src\n./a b.py\n", True),
        ("find .", "./a.py\n./b.py\n", "./a.py\n", False),
        ("grep -rn x", "a.py:1:x\na.py:2:x\nMakefile:1:x\n", "Makefile:1:x\na.py:1:x\na.py:2:x\n", True),
        ("rg x", "a.py:x = 1\na.py:x = 2\n", "a.py:x = 2\na.py:x = 1\n", False),
        ("rg -l ok; echo; rg -l bad", "a.py\n\nb.py\n", "b.py\n\na.py\n", False),
        ("cat order.txt", "a.py\nb.py\n", "b.py\na.py\n", False),
        ("cat .gitignore", "build\n.tracestore/ is ours\n", "build\n", False),
        ("git commit", "[main 1c45a57] Fix\n", "[main 09bd3e2] Fix\n", True),
        ("git commit", "[main 1c45a57] Fix\n", "[next 1c45a57] Fix\n", False),
        ("git log --oneline", "1c45a57 Fix\n", "09bd3e2 Fix\n", False),
        ("ls", "/tmp/build-failed", "/tmp/build-passed", False),
        ("run", '{"exit_code": 0, "duration_seconds": 0.1}', '{"exit_code": 0, "duration_seconds": 2.5}', True),
        ("run", '{"exit_code": 0, "duration_seconds": 0.1}', '{"exit_code": 1, "duration_seconds": 0.1}', False),
        ("run", r'["\ud800\n1 passed in 1s"]', r'["\ud800\n1 passed in 2s"]', True),
        ("book", '{"duration_seconds": 60}', '{"duration_seconds": 90}', False),
        ("print(run())", r"stdout='2 passed in 0.01s\nok'", r"stdout='2 passed in 0.13s\nok'", True),
    ],
)  # fmt: skip
def test_what_the_sandbox_and_a_commit_change(command, a, b, is_same):
    assert (steady(a, command) == steady(b, command)) == is_same


PROXY = "http://127.0.0.1:{}/tracestore-proxy-{}/OPENAI_BASE_URL"
OUTSIDE, INSIDE = PROXY.format(44903, "0a" * 12), PROXY.format(43519, "db" * 12)
LOG = "{} INFO took {}s"


@pytest.mark.parametrize(
    ("command", "a", "b", "is_same"),
    [
        ("cat cfg", "max total time: 30s", "max total time: 300s", False),
        ("bash -lc cd a && sed -n '1,9p' cfg 2>&1 | head", "total time: 30s", "total time: 300s", False),
        ("git --no-pager diff", " total time: 30s", " total time: 300s", False),
        ("date; cat cfg", "total time: 30s", "total time: 300s", False),
        ("cat cfg", "Fri Jan  1 04:00:00 2027", "Tue Jan  5 14:07:00 2027", False),
        ("cat cfg", "Wall time: 0.1 seconds\nOutput:\na", "Wall time: 0.2 seconds\nOutput:\na", True),
        ("make", "Fri Jan 1 09:05:00 2027", "Mon Jan 4 23:00:00 2027", False),
        ("date; cat cfg", "expires 2030-01-01", "expires 1999-01-01", False),
        ("date; cat cfg", "at 1798776000, until 1830000000", "at 1799158020, until 1840000000", False),
        ("date; cat cfg", "2027-01-01T05:00:00Z", "2027-01-01T06:00:00Z", False),
        ("date; cat cfg", "2027-13-01", "2027-14-01", False),
        ("date", "Thu Dec 31 08:00:07 PM PST 2026", "Tue 05 Jan 2027 07:52:30 PM NPT", True),
        ("date -Im; date +%F; date +%T", "2027-01-01T09:30+05:30 2026-12-31, 05:00:01",
         "2027-01-05T14:07+00:00 2027-01-06, 15:07:59", True),
        ("git log", "Date:   Fri Jan 1 04:00:30 2027 +0000\n\nDate:   Fri Jan 1 03:59:58 2027 +0000",
         "Date:   Tue Jan 5 15:07:30 2027 +0100\n\nDate:   Fri Jan 1 03:59:58 2027 +0000", True),
        ("git log --format=%ar", "2 seconds ago", "4 days ago", True),
        ("stat a", "Change: 2025-02-03 10:00:00.123 +0000", "Change: 2027-01-05 14:07:00.456 +0000", True),
        ("cat out/report.txt", "2 passed in 0.1s", "2 passed in 0.3s", True),
        ("cat out/*.txt", "2 passed in 0.1s", "2 passed in 0.3s", True),
        ("grep -r passed .", "./out/report.txt:2 passed in 0.1s", "./out/report.txt:2 passed in 0.3s", True),
        ("grep -r passed .", "./notes.txt:2 passed in 0.1s", "./notes.txt:2 passed in 0.3s", False),
        ("tail logs/app.log", LOG.format("2027-01-01 05:00:10,123", 1), LOG.format("2027-01-05 15:07:20,456", 2), True),
        ("env", f"A=1\nOPENAI_BASE_URL={OUTSIDE}\nTRACESTORE_JOIN=a\n",
         f"TRACESTORE_JOIN=b\nA=1\nOPENAI_BASE_URL={INSIDE}\nGEMINI_API_KEY=replayed\n", True),
        ("env", "A=1\nTRACESTORE_JOIN=a\n", "A=2\nTRACESTORE_JOIN=a\n", False),
        ("env", "CLAUDE_PID=11416\nCODEX_THREAD_ID=a\n", "CLAUDE_PID=11\nCODEX_THREAD_ID=b\n", True),
        ("python env.py", "environ({'A': '1'})", "environ({'A': '1', 'GEMINI_API_KEY': 'replayed'})", True),
        ("cat .env", "OPENAI_API_KEY=a\n", "OPENAI_API_KEY=b\n", False),
        ("echo $OPENAI_BASE_URL $GEMINI_API_KEY", f"{OUTSIDE} ", f"{INSIDE} replayed", True),
        ("echo $STATE", "", "replayed", False),
        ("echo $PATH", "/my/tracestore-imz6x7f8/launchers:/bin:/dev/null/tracestore/my/tracestore-imz6x7f8",
         "/dev/.tracestore/launchers:/bin:/dev/null/tracestore/dev/.tracestore", True),
        ("which codex", "/tmp/tracestore-oewaaci0/launchers/codex", "/dev/.tracestore/launchers/codex", True),
        ("which codex", "/tmp/tracestore-oewaaci0/launchers/codex", "", False),
        ("env", "PYTHONPATH=/old/lib/tracestore/engine/commands/startup:src\n",
         "PYTHONPATH=/ci/lib/tracestore/engine/running/joining/startup:src\n", True),
        ("echo $PYTHONPATH", "/a/engine/running/joining/startup:src", "/b/engine/running/joining/startup:lib", False),
        ("echo $PYTHONPATH", "/a:/c/engine/running/joining/startup", "/b:/c/engine/running/joining/startup", False),
    ],
)  # fmt: skip
def test_only_the_runs_own_times_and_our_own_variables_vary(command, a, b, is_same):
    assert (steady(a, command) == steady(b, command)) == is_same


def test_a_tool_that_reads_files_is_like_cat():
    for path, is_same in (("/project/cfg", False), ("/project/out/report.txt", True)):
        a, b = (steady(f"1\ttotal time: {value}s", json.dumps({"file_path": path}), "Read") for value in (30, 300))
        assert (a == b) == is_same


def test_a_file_that_quotes_the_recordings_time_is_the_same_days_later():
    def writing(at_s, seconds, total=3):
        report = f"[2027-01-01 04:00:10] begun\n{total} passed in {seconds}s\n"
        return made(changed("report", None, report.encode()), ts=at_s * 10**6)

    recorded = writing(RECORDED_S, 0.11)
    assert list(written_files.differences(recorded, writing(REPLAYED_S, 0.25), [])) == []
    assert [one.path for one in written_files.differences(recorded, writing(REPLAYED_S, 0.25, total=2), [])] == [
        "report"
    ]
