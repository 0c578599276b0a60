"""Calls from outside a run's own threads and tasks, and what a command does beside its calls."""

import asyncio
import contextvars
import os
import sys
import types
from pathlib import Path

import httpx2
import pytest

import tracestore
from support import cli, newest, python, script
from tracestore import capture, engine
from tracestore.capture.effects import EFFECTS_MAX
from tracestore.events import Effect, Gap
from tracestore.recording import run as runs
from tracestore.recording import scope


@tracestore.tool
def refund(who):
    with Path("refunds").open("a") as refunds:
        refunds.write(f"{who} ")


def refunds():
    return Path("refunds").read_text().split() if Path("refunds").exists() else []


def strayed(function, *arguments):
    """Call as a task would that is older than every run."""
    return contextvars.Context().run(function, *arguments)


def gaps(store, run):
    return [(gap.kind, gap.hides) for gap in store.trace(run.id).of_type(Gap)]


def refunded_in(store, run):
    return [call.args["who"] for call in store.trace(run.id).tool_calls]


def test_a_stray_call_is_a_gap_in_each_open_run(store):
    def outside():
        scope.leave()
        refund("outside")

    with store.run() as outer:
        strayed(outside)
        assert gaps(store, outer) == []
        with store.run() as inner:
            strayed(refund, "a"), strayed(refund, "b")
    assert gaps(store, outer) == gaps(store, inner) == [("stray_call", ["tool_calls"])]
    assert refunds() == ["outside", "a", "b"]


def test_a_stray_call_passes_neither_a_policy_nor_a_replay(store, model):
    def ask():
        httpx2.post(f"{model.url}/v1/chat/completions", json={"model": "m", "messages": []})

    with store.run(policy={"above_autonomy": "reject"}), pytest.raises(tracestore.InputError, match=r"run\.bind"):
        strayed(refund, "governed")
    with store.run(capture=True) as run:
        refund("recorded"), strayed(ask)
    with engine.replay(store, run.id, mode="compare") as again:
        refund("recorded")
        with pytest.raises(httpx2.ConnectError):
            strayed(ask)
        with pytest.raises(tracestore.InputError):
            strayed(refund, "replayed")
    assert (refunds(), len(model.requests)) == (["recorded"], 1)
    assert gaps(store, run) == [("stray_call", ["model_calls"])]
    assert gaps(store, again) == [("stray_call", ["model_calls"]), ("stray_call", ["tool_calls"])]


@pytest.mark.parametrize("batch", [1, 2])
def test_an_older_task_works_for_the_run_that_queued_its_item_unless_it_holds_two(store, batch):
    async def worker(jobs):
        while True:
            for who in [await jobs.get() for _ in range(batch)]:
                refund(who)
            for _ in range(batch):
                jobs.task_done()

    async def agent(jobs, who):
        async with store.run() as run:
            await jobs.put(who)
            await jobs.join()
        return run

    async def main():
        working = asyncio.create_task(worker(jobs := asyncio.Queue()))
        done = await asyncio.gather(agent(jobs, "a"), agent(jobs, "b"))
        working.cancel()
        return done

    found = [(refunded_in(store, run), len(gaps(store, run))) for run in asyncio.run(main())]
    assert found == ([(["a"], 0), (["b"], 0)] if batch == 1 else [([], 1), ([], 1)])


_FOLLOWED = """
    from gevent import monkey; monkey.patch_all()
    import gevent, tracestore
    store, note = tracestore.open(), tracestore.tool(lambda who: who)
    def request(who):
        with store.run(who, capture=True):
            gevent.sleep(0)
            gevent.spawn(note, who).join()
    gevent.joinall([gevent.spawn(request, who) for who in "ab"], raise_error=True)
"""

_SPAWNED = """
    import multiprocessing, tracestore
    @tracestore.tool
    def note(who): pass
    if __name__ == "__main__":
        with tracestore.open().run("c"):
            process = multiprocessing.get_context("spawn").Process(target=note, args=["c"])
            process.start(), process.join()
"""


@pytest.mark.slow
def test_greenlets_and_spawned_processes_follow_their_run(store):
    python(_FOLLOWED)
    python("import subprocess, sys; subprocess.run(sys.argv[1:], check=True)", *script(_SPAWNED))
    found = {trace.agent: (refunded_in(store, trace), gaps(store, trace)) for trace in store.traces()}
    assert found == {who: ([who], []) for who in "abc"}


def test_a_library_that_cannot_be_adapted_is_a_gap_in_each_capturing_run(store, monkeypatch):
    monkeypatch.setattr(capture, "standing_gaps", standing := [])
    monkeypatch.setattr(runs, "standing_gaps", standing)
    monkeypatch.setitem(sys.modules, "odd", odd := types.ModuleType("odd"))
    capture._adapt("frameworks.smolagents", odd)
    with store.run(capture=True) as capturing:
        pass
    with store.run() as plain:
        pass
    assert (gaps(store, capturing), gaps(store, plain)) == ([("unsupported", ["tool_calls", "model_calls"])], [])


_QUIET = """
    import types, tracestore
    from tracestore.capture import _adapt
    _adapt("frameworks.smolagents", types.ModuleType("odd"))
    deep = []
    for _ in range(500): deep = [deep]
    tracestore.tool(lambda value: None)(deep)
"""


def test_a_joined_process_logs_gaps_and_prints_nothing(store):
    cli("record", "--", "sh", "-c", '"$@" 2> /dev/stdout | cat > printed', "sh", *script(_QUIET))
    assert Path("printed").read_text() == ""
    assert [kind for kind, _ in gaps(store, newest(store, "recorded"))] == ["unsupported", "not_logged"]


_ACTING = """
    import os, pathlib, platform, sqlite3, subprocess, sys, tempfile, tracestore, helper
    def act(name):
        pathlib.Path(name).write_text("x")
        subprocess.run(["true", "hunter2"])
    tracestore.tool(act)("served")
    platform.processor(), subprocess.run([sys.executable, "-c", ""]), tempfile.NamedTemporaryFile().close()
    open(os.devnull, "w"), open("served"), sqlite3.connect(":memory:"), sqlite3.connect("file:served?mode=ro", uri=True)
    print(tracestore.tool(int, name="so_far")())
    act("own"), act("own"), os.system("true"), subprocess.run([sys.executable, "-I", "-c", ""])
    os.rename("own", "renamed"), os.remove("served"), sqlite3.connect("state.db")
    for number in range(30): open(f"{number}.txt", "w")
"""


def test_a_commands_own_processes_and_writes_are_effects(store, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    Path("helper.py").touch()
    cli("record", "--", *script(_ACTING))
    trace = newest(store, "recorded")
    effects = list(trace.of_type(Effect))
    assert effects[0].seq > trace.tool_calls[-1].seq
    assert [effect.target for effect in effects if effect.kind == "process"] == ["true", "sh", sys.executable]
    written = [os.path.relpath(effect.target) for effect in effects if effect.kind == "write"]
    assert (written[:5], len(written)) == (["own", "renamed", "served", "state.db", "0.txt"], EFFECTS_MAX)
