"""`watch` in a real pseudo-terminal, and in a pipe."""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tracestore
from support import COMMAND, cli, script
from tracestore import engine, events

HOSTILE = "\x1b]0;owned\x07\x1b[2J\x9b31m\u202e"
ESCAPED = r"\x1b]0;owned\x07\x1b[2J\x9b31m\u202e"
OURS = re.compile(r"\x1b\[[\d;]*m|\x1b\[K|\r")
POLICY = {"rules": [{"tool": "refund", "then": "hold"}], "timeout_s": 10}


@tracestore.tool
def refund(order, amount=30):
    if amount < 0:
        raise ValueError(order)
    return {"refunded": amount}


class Terminal:
    def __init__(self, *words):
        self.master, self.slave = os.openpty()
        self.settings = termios.tcgetattr(self.slave)
        environment = {**os.environ, "TERM": "xterm", "COLUMNS": "200", "NO_COLOR": ""}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.process = subprocess.Popen([COMMAND, "watch", *words], env=environment, **streams)
        self.received, self._read_to = b"", 0

    @property
    def text(self):
        """Without the colours and the erasing that are `watch`'s own."""
        return OURS.sub("", self.received.decode(errors="ignore"))

    def expect(self, wanted, within_s=20):
        deadline = time.monotonic() + within_s
        while (found := self.text.find(wanted, self._read_to)) < 0:
            assert select.select([self.master], [], [], max(deadline - time.monotonic(), 0))[0], (wanted, self.text)
            self.received += os.read(self.master, 65536)
        self._read_to = found + len(wanted)

    def press(self, keys):
        os.write(self.master, keys.encode())

    def is_as_found(self):
        return termios.tcgetattr(self.slave) == self.settings


@contextlib.contextmanager
def watching(*words):
    terminal = Terminal(*words)
    try:
        terminal.expect("Ctrl-C stops")
        yield terminal
    finally:
        terminal.process.kill(), terminal.process.wait()
        os.close(terminal.master), os.close(terminal.slave)


def piped(*words, runs=1, **options):
    return cli("watch", "--since", "10m", "--count", runs, *words, **options)


def told(done):
    """Each line, without its time and its run."""
    return [" ".join(line.split()[2:]) for line in done.stdout.splitlines()]


def test_an_event_shows_within_a_second_and_escapes_are_text():
    Path("views.py").write_text(f"RENDERERS = {{'state:drawn': lambda *_: print({HOSTILE!r}) or {HOSTILE!r}}}")
    with watching("--spec", "views.py") as terminal, contextlib.ExitStack() as stack:
        assert "does not exist yet" in terminal.text
        assert not Path(".tracestore").exists()
        store = stack.enter_context(tracestore.open())
        first = stack.enter_context(store.run("first"))
        terminal.expect(f"{first.id[:10]} start     first", within_s=1)
        with store.run(HOSTILE, campaign=HOSTILE, task=HOSTILE) as second:
            first.state("planning")
            terminal.expect(f"{first.id[:10]} state     planning", within_s=1)
            second.message(HOSTILE, f"[red]{HOSTILE}")
            second.model_call(HOSTILE, "hi", HOSTILE)
            second.state("drawn")
            with pytest.raises(ValueError, match="owned"):
                refund(HOSTILE, -1)
        terminal.expect(f"[red]{ESCAPED}")
        terminal.expect(f"{second.id[:10]} state     {ESCAPED}")
        terminal.expect(f"{second.id[:10]} end       {ESCAPED}: completed")
        assert b"\x1b[" in terminal.received
        assert terminal.text.replace("\n", "").isprintable()
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.process.wait(10) == 0


def test_one_run_is_picked_up_and_followed_until_its_process_dies(store):
    agent = """
        import time, tracestore
        with tracestore.open().run("doomed") as run:
            run.state("before the watcher")
            print(run.id, flush=True)
            time.sleep(60)
    """
    with subprocess.Popen(script(agent), stdout=subprocess.PIPE, text=True) as process, store.run("other"):
        try:
            with watching(process.stdout.readline()[:8]) as terminal:
                terminal.expect("before the watcher")
                process.kill()
                terminal.expect("LOST      doomed: its process died")
                assert terminal.process.wait(10) == 3
                assert "other" not in terminal.text.partition("Ctrl-C")[2]
        finally:
            process.kill()


def test_each_view_in_a_pipe(store):
    with store.run("support", task="two\nlines") as run:
        for event in [
            events.ToolCalled(call_id="c", tool="refund", args={"order": 17}),
            events.Proposal(proposal_id="p", call_id="c", action="refund", effect="destructive"),
            events.Decision(proposal_id="p", verdict="pending", note="over the ceiling"),
            events.Decision(proposal_id="p", verdict="approved", by="ada"),
            events.ToolReturned(call_id="c", ok=True, result="done"),
            events.Stdio(stream="stdout", text="\n"),
            events.Proposal(proposal_id="q", action="search"),
            events.Decision(proposal_id="q", verdict="approved"),
        ]:
            run.journal.write(event)
    hold = ["HELD refund(order=17) (support, destructive, over the ceiling)", "decision approved refund (by ada)"]
    *lines, end = told(done := piped())
    assert lines == ["start support", r"task two\nlines", "call refund(order=17)", *hold, "result refund: done"]
    assert end.startswith("end support: completed")
    assert "\x1b" not in done.stdout
    assert told(piped("--view", "quiet")) == [*hold, end]
    kinds = [event.type for event in store.trace(run.id).events]
    assert [line.split()[0] for line in told(piped("--view", "debug"))] == kinds
    rows = map(json.loads, piped("--view", "debug", "--jsonl").stdout.splitlines())
    assert [(row["run_id"], row["seq"], row["type"]) for row in rows] == [(run.id, *one) for one in enumerate(kinds)]


def test_renderers_get_the_states_and_the_step_and_one_that_raises_falls_back(store):
    views = """
        def spoils(before, after, step):
            after.data.clear()
            return 1 / 0

        RENDERERS = {
            "state:ledger": lambda before, after, step: before and f"{before.data} {step.tool} {after.data}",
            "state": spoils,
            "tool:refund": lambda before, after, step: f"{before.label} {step.args['order']} {step.result}",
        }
    """
    with store.run() as run:
        run.state("ledger", left={100})
        refund(b"17")
        run.state("ledger", left={70})
        run.state("other", n=1)
        run.state("other", n=2)
    done = piped("--spec", script(views, "views.py")[1])
    assert told(done)[1].startswith("state ledger {")
    assert told(done)[3:7] == [
        "result ledger b'17' {'refunded': 30}",
        "state {'left': {100}} refund {'left': {70}}",
        'state other {"n": 1}',
        'state other {"n": 2}',
    ]
    assert done.stderr.count("views.py, line 4: ZeroDivisionError") == 1


@pytest.mark.parametrize(
    ("written", "cause"),
    [("[print]", "must be a dict"), ("{'refund': print}", "tool:NAME"), ("{'tool': 1}", "must be a function")],
)
def test_bad_renderers_are_refused_with_their_line(written, cause):
    Path("views.py").write_text(f"\nRENDERERS = {written}")
    with pytest.raises(tracestore.InputError, match=f"line 2: .*{cause}"):
        engine.load_spec("views.py")


def test_bad_usage_is_explained():
    assert "tracestore show abc" in cli("watch", "abc", status=2).stderr
    assert "needs a terminal" in cli("watch", "--view", "interactive", status=2).stderr


@pytest.mark.slow
def test_keys_decide_held_calls(store):
    def agent():
        results = []
        with store.run("support", policy=POLICY) as run:
            for order in (HOSTILE, 2, 3):
                try:
                    results.append(refund(order))
                except tracestore.ToolError as error:
                    results.append(str(error))
        return run.id, results

    with watching("--view", "interactive") as terminal, ThreadPoolExecutor() as pool:
        running = pool.submit(agent)
        terminal.expect("a approve")
        assert not terminal.is_as_found()
        terminal.press("a")
        terminal.expect("? refund(order=2")
        terminal.press("a")  # Before the prompt, as from a key that was held down.
        terminal.expect("a approve")
        terminal.press("R")
        terminal.expect("why it is rejected")
        terminal.press("too much\n")
        terminal.expect("? refund(order=3")
        for typed in ("five", '{"amount": 5}'):
            terminal.expect("a approve")
            terminal.press("m")
            terminal.expect("arguments to change")
            terminal.press(typed + "\n")
        run_id, (approved, rejected, modified) = running.result(20)
        terminal.expect("support: completed")
        terminal.press("q")
        assert (terminal.process.wait(10), terminal.is_as_found()) == (0, True)
        assert "nothing was decided" in terminal.text
        assert terminal.text.replace("\n", "").isprintable()
    assert (approved, modified) == ({"refunded": 30}, {"refunded": 5})
    assert "too much" in rejected
    assert sum(decision.by is not None for decision in store.trace(run_id).of_type(events.Decision)) == 3


@pytest.mark.slow
def test_a_key_decides_the_call_that_is_offered_among_several(store):
    def agent(order):
        with store.run("support", policy=POLICY) as run, contextlib.suppress(tracestore.ToolError):
            refund(order)
        return [(one.verdict, one.by, one.note) for one in store.trace(run.id).of_type(events.Decision) if one.by]

    with watching("--view", "interactive", "--by", "bo") as terminal, ThreadPoolExecutor() as pool:
        first = pool.submit(agent, 1)
        terminal.expect("a approve")
        second = pool.submit(agent, 2)
        terminal.expect("(1 of 2)")
        for keys, shown in [
            ("s", "refund(order=2, amount=30) (1 of 2)"),
            ("i", "question"),
            ("which order?\n", "refund(order=1, amount=30): a approve"),
            ("d", "delegate to"),
            ("ada\n", "delegated to ada"),
            ("?", "t retry"),
        ]:
            terminal.press(keys)
            terminal.expect(shown)
        terminal.expect("No call waits")
        engine.pending_approvals(store)[0].decide("delegated", by="ada", to="bo")
        terminal.expect("a approve")
        terminal.press("t")
        assert first.result(20) == [("delegated", "bo", None), ("delegated", "ada", None), ("retry", "bo", None)]
        assert second.result(20) == [("question", "bo", "which order?")]


def test_the_terminal_is_put_back_when_suspended_and_when_terminated():
    with watching("--view", "interactive") as terminal:
        terminal.expect("No call waits")
        terminal.process.send_signal(signal.SIGTSTP)
        os.waitpid(terminal.process.pid, os.WUNTRACED)
        assert terminal.is_as_found()
        terminal.process.send_signal(signal.SIGCONT)
        while terminal.is_as_found():
            assert terminal.process.poll() is None
            time.sleep(0.01)
        terminal.process.terminate()
        assert (terminal.process.wait(10), terminal.is_as_found()) == (0, True)
