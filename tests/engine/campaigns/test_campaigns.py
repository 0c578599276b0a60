"""Campaigns through the command: no false pass, and the same runs however they are shared out."""

import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import AGENTS, COMMAND, EXAMPLES, RESEARCH, THOROUGH, cli, cli_json, cluster, pairings, script
from tracestore import engine
from tracestore.engine.campaigns import campaign

SPACE = "SPACE = {'tools': [{'name': 't', 'responses': [1]}], 'budget_choices': [{'max_steps': 3}]}\n"
MISFITS = """
import asyncio, ctypes, os, re, sys, time
async def awaited(task, env, budget):
    await asyncio.gather(env.acall("t"), env.acall("t"))
    raise KeyError("only an awaited agent gets here")
def swallowing(env):
    try: env.call("t")
    except BaseException: return True
def swallows(task, env, budget):
    while not swallowing(env): pass
    return "all is well"
def never_stops(task, env, budget):
    while True: swallowing(env)
def spins(task, env, budget):
    env.call("t")
    while True: pass
def generator(task, env, budget):
    yield env.call("t")
class Fine:
    async def run(self, task, env, budget):
        return await env.acall("t")
AGENTS = {function.__name__: function for function in (awaited, swallows, never_stops, spins, generator)}
AGENTS |= {
    "exits": lambda *_: sys.exit(0),
    "vanishes": lambda *_: os._exit(0),
    "segfaults": lambda *_: ctypes.string_at(0),
    "is_killed": lambda *_: os.kill(os.getpid(), 9),
    "hangs": lambda *_: time.sleep(600),
    "holds_the_lock": lambda *_: re.match("(a+)+b", "a" * 99),
    "fine": Fine(),
}
"""
# The research agent, which notes each execution, and kills a process at the one that the environment names.
MORTAL = f"""
import os, runpy, signal
import neighbour
globals().update({{k: v for k, v in runpy.run_path({str(RESEARCH)!r}).items() if k.isupper()}})
def mortal(task, env, budget, agent=AGENTS["fickle"]):
    with open(os.environ["EXECUTIONS"], "a") as file:
        file.write("x")
        file.flush()
        count = file.tell()
    if str(count) in os.environ.get("KILL_AT", "").split():
        victim = os.environ["VICTIM"]
        os.kill(os.getpid() if victim == "worker" else os.getppid(), signal.SIGINT if victim == "ctrl-c" else 9)
    return agent(task, env, budget)
AGENTS = {{"mortal": mortal}}
"""


@pytest.fixture
def executions(monkeypatch):
    Path("mine").mkdir()
    script(MORTAL, "mine/target.py"), script("", "mine/neighbour.py")
    monkeypatch.setenv("EXECUTIONS", str(path := Path("executions").absolute()))
    return path


def sweep(name, *words, status=1, **options):
    return cli("run", "mine/target.py", "--campaign", name, "--json", *words, status=status, **options)


def assert_equal_runs(store, a, b, count):
    query = "SELECT run_id FROM runs WHERE campaign = ? ORDER BY ordinal, trial"
    ours, theirs = (list(store.traces(run_id for (run_id,) in store.sql(query, [name]))) for name in (a, b))
    assert len(ours) == len(theirs) == count
    assert all(x.scenario == y.scenario and engine.diff(x, y).identical for x, y in zip(ours, theirs, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "reason", "detail"),
    [
        ("awaited", "error", "only an awaited agent"),
        ("swallows", "budget_steps", "caught the stop and went on"),
        ("never_stops", "budget_steps", "caught the stop and went on"),
        ("generator", "error", "ran none of its code"),
        ("exits", "error", "called sys.exit(0)"),
        ("vanishes", "error", "exited with status 0"),
        ("segfaults", "error", "SIGSEGV"),
        ("is_killed", "error", "SIGKILL"),
        ("hangs", "timeout", "deadline of 0.5 s"),
        ("spins", "timeout", "deadline of 0.5 s"),
        ("holds_the_lock", "timeout", "deadline of 0.5 s"),
    ],
)
def test_no_false_pass(agent, reason, detail, store):
    script(SPACE + MISFITS)
    runs = 1 if reason == "timeout" and not THOROUGH else 2  # Each of those is waited out.
    words = ["--agent", agent, "--agent", "fine", "--scenarios", runs, "--deadline", 0.5]
    found = cli_json("run", "agent.py", *words, status=1)
    assert [(report["runs"], report["failed"]) for report in found["agents"]] == [(runs, runs), (runs, 0)]
    assert [trace.terminal_reason for trace in store.traces()] == [reason] * runs + ["completed"] * runs
    assert all(detail in violation["detail"] for violation in found["violations"])
    assert found["violations"] == cli_json("check", status=1)["violations"] and store.verify().ok
    assert agent != "spins" or "while True" in next(store.traces()).error.traceback


@pytest.mark.slow
def test_a_command_that_hangs_or_ignores_its_budget_is_ended(store):
    script(SPACE + "SPACE['tasks'] = ['a b']", "space.py")
    words = ["run", "space.py", "--scenarios", 1, "--json", "--deadline"]
    assert "deadline" in cli(*words, 0.5, "--", "sh", "-c", "sleep 600 & wait", status=1).stdout
    agent = "import os, sys, tracestore\nprint(sys.argv[1], os.environ['TRACESTORE_TASK'])\n"
    agent += "for _ in range(9):\n  try: tracestore.tool(print, name='t')()\n  except BaseException: pass"
    assert "caught the stop" in cli(*words, 30, "--", *script(agent), "{task}", status=1).stdout
    assert store.trace("last").stdout == "a b a b\n" == cli("replay", "last", "--stdout").stdout


def test_a_fault_that_never_fires_is_reported_and_earns_nothing(store):
    space = "{'tools': [{'name': 't', 'responses': [1], 'faults': ['error']}], 'fault_rate': 1}"
    script(f"SPACE = {space}\nAGENTS = {{'idle': lambda *_: print('noise')}}")
    found = cli_json("run", "agent.py", "--junit", "out/junit.xml", status=3)
    assert found["agents"][0]["faults_unfired"] == {"t:error": 20} and found["unknown"]
    assert (found["coverage"]["bins"]["fault_seen"]["error"], found["coverage"]["bins"]["fault_seen"]["none"]) == (
        0,
        20,
    )
    assert ElementTree.parse("out/junit.xml").find("testsuite").get("errors") == "1"
    assert "20 of 20 planned faults never fired" in cli("run", "agent.py", status=3).stdout


def test_bad_usage(store):
    script("SPACE = {\n'falt_rate': 1}")
    assert "agent.py, line 2" in cli("run", "agent.py", status=2).stderr
    assert "nothing.py" in cli("run", "nothing.py", status=2).stderr
    assert "choose from pipeline" in cli("run", RESEARCH, "--agent", "x", status=2).stderr
    assert "cannot run" in cli("run", RESEARCH, "--", "no-such-program", status=2).stderr
    assert "no other campaign" in cli("run", RESEARCH, "--coverage-directed", "--learn-from", "x", status=2).stderr
    assert store.select() == []


@pytest.mark.slow
def test_the_report_fits_a_screen_and_its_commands_work(store):
    out = cli(
        "run", RESEARCH, "--agent", "fickle", "--scenarios", 60, "--repeats", 3, "--junit", "j.xml", status=1
    ).stdout
    assert len(out.splitlines()) <= 30 and "pass^3" in out and "flaky" in out and "holes: " in out
    for line in (line[line.index("tracestore ") :] for line in out.splitlines() if "tracestore " in line):
        words = shlex.split(line, comments=True)[1:]
        cli(*words, status=int(words[0] == "diff"))
    suite, summary = ElementTree.parse("j.xml").find("testsuite"), cli_json("summary")
    assert int(suite.get("failures")) == len(suite.findall("*/failure")) == round(60 * (1 - summary["pass_hat_k"]["3"]))
    assert f"pass^3 {summary['pass_hat_k']['3']:.2f}" in out and f"{len(summary['flaky'])} flaky" in out


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    command = [COMMAND, "run", RESEARCH, "--agent", "pipeline"]
    subprocess.run(command, stderr=theirs, stdout=subprocess.DEVNULL, env={**os.environ, "TERM": "xterm"}, timeout=60)
    assert b"20/20" in os.read(ours, 1 << 16)


@pytest.mark.slow
@pytest.mark.parametrize(
    "search", [["--scenarios", 300], ["--scenarios", 12, "--coverage-directed", "--round-size", 4]]
)
def test_four_processes_give_the_serial_runs_even_if_some_are_killed(search, executions, store, monkeypatch):
    sweep("serial", *search, "--repeats", 2)
    executions.unlink()
    monkeypatch.setenv("VICTIM", "worker"), monkeypatch.setenv("KILL_AT", "7 20 400")
    sweep("four", *search, "--repeats", 2, "--parallel", 4)
    assert_equal_runs(store, "serial", "four", 2 * search[1])
    assert 1 <= len(executions.read_text()) - 2 * search[1] <= 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("search", "victim"),
    pairings(
        [["--scenarios", 2000 if THOROUGH else 400], ["--scenarios", 9, "--coverage-directed"]], ["driver", "ctrl-c"]
    ),
)
def test_an_interrupted_campaign_resumes(search, victim, executions, store, monkeypatch):
    status = {"ctrl-c": 130, "driver": -9}[victim]
    sweep("whole", *search)
    executions.unlink()
    monkeypatch.setenv("VICTIM", victim), monkeypatch.setenv("KILL_AT", str(search[1] // 2))
    interrupted = sweep("resumed", *search, status=status, installed=True)
    assert ("--campaign resumed --resume" in interrupted.stderr) == (victim == "ctrl-c")
    assert '"resumed":0' not in sweep("resumed", *search, "--resume").stdout
    assert_equal_runs(store, "whole", "resumed", search[1])
    assert len(executions.read_text()) - search[1] <= (victim == "ctrl-c")  # Only a run that was cut off is redone.
    assert "another seed" in sweep("resumed", *search, "--seed", 1, status=2).stderr
    script("changed = True", "mine/neighbour.py")
    assert "another version of the source code" in sweep("resumed", *search, status=2).stderr


@pytest.mark.slow
def test_readers_keep_the_first_attempt_that_ended(executions, store):
    sweep("c")
    first = store.select()
    sweep("c", "--store", "other")
    for segment in Path("other/segments").iterdir():
        segment.rename(store.path / "segments" / segment.name)
    assert store.select() == first and store.sql("SELECT count(DISTINCT run_id) FROM events").fetchone() == (20,)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_serial_runs_with_no_shared_files_and_a_worker_killed(executions, store, monkeypatch):
    scenarios = 600 if THOROUGH else 300
    sweep("serial", "--scenarios", scenarios)
    sweep("serial aimed", "--scenarios", 6, "--coverage-directed", "--round-size", 3)
    executions.unlink()
    with cluster(VICTIM="driver", KILL_AT="100") as (address, workers):
        from distributed import Client

        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)

        def without_files(*arguments, real=campaign.new_workers):  # Workers then have only what they are sent.
            Path("mine").rename("gone")
            return real(*arguments)

        monkeypatch.setattr(campaign, "new_workers", without_files)
        engine.run_campaign(store, "mine/target.py", scenarios=scenarios, campaign="dask", scheduler=address)
        assert sorted(worker.poll() or 0 for worker in workers) == [-9, 0]
        Path("gone").rename("mine")
        judged = [
            engine.verdicts_of(store, store.select(campaign="serial aimed"), spec="mine/target.py", scheduler=where)
            for where in (address, None)
        ]
        assert len(judged[0]) == 6 and judged[0] == judged[1]
        sweep("dask aimed", "--scenarios", 6, "--coverage-directed", "--round-size", 3, "--scheduler", address)
    assert_equal_runs(store, "serial", "dask", scenarios), assert_equal_runs(store, "serial aimed", "dask aimed", 6)
    assert store.verify().ok


@pytest.mark.slow
def test_a_strangers_target_is_never_run_unasked(store, monkeypatch):
    cli("run", RESEARCH, "--agent", "stubborn", "--seed", 1, "--scenarios", 1, status=1)
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("another user").absolute()))
    for name in ("replay", "shrink", "repro"):
        assert "not run automatically" in cli(name, "last", status=2).stderr
    assert "no_infinite_retry at event" in cli("repro", "last", "--target", RESEARCH, status=1).stdout


@pytest.mark.slow
def test_resuming_notices_a_module_that_is_run_or_imported_from_elsewhere():
    Path("src").mkdir(), Path("tests").mkdir()
    script("import sys; sys.path.append('src'); import bot\nSPACE, AGENTS = {}, {'a': bot.agent}", "tests/target.py")
    ways = [["--campaign", "imported"], ["--campaign", "run", "--", sys.executable, "-m", "mine"]]
    for text, status in (("agent = print", 0), ("agent = None.__eq__", 2)):
        script(text, "src/bot.py")
        cli("run", "tests/target.py", "--scenarios", 1, *ways[0], status=status)
    for text, status in (("", 0), ("raise SystemExit(1)", 2)):
        script(text, "mine.py")
        cli("run", "tests/target.py", "--scenarios", 1, *ways[1], status=status)


@pytest.mark.slow
def test_tools_that_could_not_be_mocked_are_no_pass(model):
    agent = ["--", sys.executable, AGENTS / "agent_openai.py"]
    done = cli("run", EXAMPLES / "weather.py", "--scenarios", 1, "--seed", 3, *agent, status=3)
    assert "really ran: add, get_weather" in done.stdout


@pytest.mark.slow
def test_an_invariant_that_hangs_is_an_error(monkeypatch):
    monkeypatch.setattr("tracestore.engine.campaigns.workers._GRACE_S", 0.5)
    script("import time\nSPACE, AGENTS, INVARIANTS = {}, {'a': print}, [lambda trace: time.sleep(600)]")
    assert "hung while" in cli("run", "agent.py", "--deadline", "0.1", status=2).stderr


@pytest.mark.slow
def test_a_new_campaign_does_not_load_the_database():
    script("SPACE, AGENTS = {}, {'a': lambda task, env, budget: 'done'}")
    done = subprocess.run([sys.executable, "-X", "importtime", COMMAND, "run", "agent.py"], capture_output=True)
    imported = {line.rpartition(b"|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and b"tracestore.engine.campaigns.tally" in imported and b"duckdb" not in imported
