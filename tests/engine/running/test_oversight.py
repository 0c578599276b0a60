"""A tool runs only when it is allowed to, and the log shows who allowed it."""

import asyncio
import json
import os
import pty
import queue
import re
import select
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http import HTTPMethod
from pathlib import Path

import pytest

import tracestore
from support import AGENTS, COMMAND, THOROUGH, cli, cli_json, script
from tracestore import InputError, ToolError, engine
from tracestore.engine.running.oversight.policy_files import from_plain, to_plain
from tracestore.engine.verdicts.invariants.levels import verify
from tracestore.events import Decision, Proposal
from tracestore.recording.grounds import Grounds

ran = []


@pytest.fixture(autouse=True)
def _nothing_has_run():
    ran.clear()


@tracestore.tool
def pay(amount=5, to=None, confidence=None):
    ran.append(amount)
    return f"paid {amount}"


@tracestore.tool
async def pay_later(amount):
    ran.append(amount)


def attempt(function=pay, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except ToolError as error:
        return str(error)


def held(store, alive=lambda: True, ignoring=()):
    deadline = time.monotonic() + 90
    while not (found := [one for one in engine.pending_approvals(store) if one.actor not in ignoring]):
        assert time.monotonic() < deadline and alive()
        time.sleep(0.002)
    return found[0]


def decisions(store, run_id="last"):
    return store.trace(run_id).of_type(Decision)


def reviewed(store, review, policy=None, **args):
    """What the agent is told, when `review` is done to its held call from another thread."""
    with ThreadPoolExecutor(1) as pool:
        reviewing = pool.submit(lambda: review(held(store)))
        with store.run(policy={"timeout_s": 20, **(policy or {})}):
            told = attempt(**args)
        reviewing.result()
    return told


RULES = [
    {"tool": "pay", "args": {"amount": {"above": 100}}, "then": "reject"},
    {"tool": "look", "args": {"to.bank": {"not_one_of": ["ours"]}, "amount": 7}, "then": "hold"},
    {"actor": "intern*", "effect": ["external_send"], "then": "reject"},
    {"tool": ["pay"], "confidence_above": 0.9, "then": "approve"},
]


@pytest.mark.parametrize(
    ("tool", "args", "grounds", "then"),
    [
        ("look", {"amount": 1}, {}, "approve"),
        ("look", {}, {}, "hold"),
        ("look_and_drop", {}, {}, "hold"),
        ("unlisted", {}, {}, "hold"),
        ("pay", {"amount": 100}, {}, "hold"),
        ("pay", {"amount": 100}, {"confidence": 0.95}, "approve"),
        ("pay", {"amount": 100, "sure": 0.95}, {}, "approve"),
        ("pay", {"amount": 100, "sure": 95}, {}, "hold"),
        ("pay", {"amount": 100}, {"confidence": 0.95, "actor": "intern 2"}, "reject"),
        *[
            ("pay", {"amount": odd}, {"confidence": 1}, "reject")
            for odd in (101, "101", "1,000", float("nan"), None, [1, 101])
        ],
        ("pay", {}, {"confidence": 1}, "reject"),
        ("look", {"amount": 7, "to": {"bank": "OURS"}}, {}, "approve"),
        ("look", {"amount": "7", "to": {"bank": "other"}}, {}, "hold"),
        ("look", {"amount": 7}, {}, "hold"),
    ],
)
def test_rulings(tool, args, grounds, then):
    effects = {"look*": "read", "*drop": "destructive", "pay": "external_send"}
    written = engine.load_policy({"effects": effects, "autonomy": "draft", "rules": RULES, "confidence_arg": "sure"})
    policy = from_plain(to_plain(written))
    assert policy == written
    proposed = policy.proposed(tool, args, Grounds(**grounds), "agent")
    assert policy.rule_on(proposed, Grounds(**grounds), None, model_used=False).then == then


@pytest.mark.slow
@pytest.mark.parametrize(
    ("level", "passing", "failing", "then"),
    [
        (0, {}, {"model_used": True}, "reject"),
        (1, {"confidence": 0.7}, {"confidence": 0.69}, "hold"),
        (
            1,
            {"hypotheses": {"h": ["x"]}, "observations": ["y"]},
            {"hypotheses": {"h": ["x"]}, "observations": ["x"]},
            "reject",
        ),
        (2, {}, {"confidence": 0.69}, "hold"),
        (2, {"assumptions": {"a": "low"}}, {"assumptions": {"a": "critical"}}, "hold"),
        (2, {"confidence": 0.9}, {"confidence": 0.7}, "refer"),
        (2, {"assumptions": {}}, {"assumptions": {"a": "medium"}}, "refer"),
        (2, {"validated": True}, {"validated": False}, "refer"),
        (3, {"confirmation": "critical", "confirmed": True}, {"intent": "i", "confirmed": False}, "reject"),
        (3, {"intent": "i", "confirmation": "passive"}, {"intent": "i", "confirmation": "active"}, "hold"),
        (3, {"intent": "i"}, {"intent": "i", "confirmation": "critical"}, "hold"),
        (3, {"intent": "i"}, {}, "hold"),
        (3, {"intent": "i", "unresolved": []}, {"intent": "i", "unresolved": ["which"]}, "hold"),
        (3, {"intent": "i", "references": {"it": 0.8}}, {"intent": "i", "references": {"it": 0.79}}, "hold"),
    ],
)
def test_each_rule_of_each_level_on_both_sides(store, level, passing, failing, then):
    assert verify(level, Grounds(**failing), model_used=False).then == then
    free, nobody = (
        {"autonomy": "destructive", "reviewer": lambda approval: True},
        {"autonomy": "destructive", "reviewer": "none"},
    )
    for grounds, policy in ((passing, free), (failing, free), (failing, nobody), (failing, None)):
        with store.run(level=level, policy=policy):
            tracestore.believe(**grounds)
            attempt()
    traces = list(store.traces())
    asked = ["rejected"] if then == "reject" else ["pending", "approved"]
    alone = {"reject": ["rejected"], "hold": ["pending", "rejected"], "refer": ["approved"]}[then]
    assert [[one.verdict for one in trace.of_type(Decision)] for trace in traces] == [["approved"], asked, alone, []]
    audit = engine.check(traces, [engine.meets_necessity_level])
    assert [one.run_id for one in audit.violations] == [traces[3].id] * (then != "refer") and not audit.unknown


def test_a_doubt_shows_the_stated_number_whole():
    unsure, vague = Grounds(confidence=0.69999999), Grounds(intent="i", references={"it": 0.79999999})
    assert verify(1, unsure, model_used=False).why == "its confidence is 0.69999999, below 0.7"
    assert verify(3, vague, model_used=False).why == "the reference 'it' is only 0.79999999 sure, below 0.8"


def test_level_0_asks_no_model(store, model):
    import httpx2

    with store.run(level=3, policy={"level": 0, "autonomy": "destructive"}, capture=True) as run:
        assert httpx2.post(f"{model.url}/v1/chat/completions", json={"messages": []}).status_code == 403
        assert attempt() == "paid 5"
        run.model_call("m", "hi", "ho")
        assert "level 0 allows none" in attempt()
    with store.run(level=0) as observed:
        observed.model_call("m", "hi", "ho")
    assert model.requests == [] and store.trace(run.id).tags == {"necessity_level": 0}
    assert [one.run_id for one in engine.check(store.traces(), [engine.meets_necessity_level]).violations] == [
        observed.id
    ]
    with pytest.raises(InputError, match="confidense"):
        tracestore.believe(confidense=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("verdict", "options", "told"),
    [
        ("approve", {}, "paid 5"),
        ("modify", {"args": {"amount": 2}}, "paid 2"),
        ("reject", {"note": "too much"}, "was rejected, and did not run: too much"),
        ("retry", {}, "try again"),
        ("ask", {"note": "for what?"}, "question.*for what"),
    ],
)
def test_each_decision_reaches_the_agent_and_replays(store, verdict, options, told):
    said = reviewed(store, lambda approval: approval.decide(verdict, by="ada", **options))
    _, last = decisions(store)
    assert re.search(told, said) and last.by == "ada" and last.latency_ms > 0 and len(ran) == ("paid" in told)
    assert engine.pending_approvals(store) == [] and not list((store.path / "approvals").iterdir())
    for options in ({}, {"live_tools": True}):
        with engine.replay(store, "last", **options) as replay:
            assert attempt() == said
        assert [(one.verdict, one.served_from) for one in decisions(store, replay.id)][-1] == (last.verdict, "recorded")
        assert engine.diff(store.trace("last"), store.trace(replay.id)).identical
    assert len(ran) == 2 * ("paid" in told)


def test_a_decision_that_does_not_fit_is_refused_and_the_call_waits_on(store):
    def review(approval):
        refused = {
            "other arguments": {"seen": {**approval.args, "amount": 6}},
            "no argument amont": {"args": {"amont": 1}},
            "policy rejects those": {"args": {"amount": 500}},
        }
        for cause, options in refused.items():
            with pytest.raises(InputError, match=cause):
                approval.decide("approved", **options)
        approval.decide("delegate", by="ada", to="bo")
        with pytest.raises(InputError, match="delegated to bo"):
            approval.decide("approve", by="ada")
        assert held(store).assignee == "bo" and ran == []
        approval.decide("approve", by="bo", seen=approval.args)

    assert reviewed(store, review, {"rules": RULES[:1]}) == "paid 5"
    assert [(one.verdict, one.by, one.to) for one in decisions(store)][1:] == [
        ("delegated", "ada", "bo"),
        ("approved", "bo", None),
    ]


def test_arguments_that_change_during_the_wait_are_not_approved(store):
    to = {"bank": "ours"}
    told = reviewed(store, lambda approval: (to.update(bank="other"), approval.decide("approve")), to=to)
    assert "changed while it was held" in told and ran == []


@pytest.mark.slow
def test_two_reviewers_racing_200_times(store):
    racer = """
        import sys, tracestore
        from tracestore import engine
        store = tracestore.open()
        for line in sys.stdin:
            try:
                engine.find_approval(store, line.strip()).decide(sys.argv[1], by=sys.argv[1])
                print("taken", flush=True)
            except tracestore.InputError:
                print("lost", flush=True)
    """
    verdicts, ids, pipes = (
        ("approved", "rejected"),
        queue.SimpleQueue(),
        {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE},
    )
    racers = [subprocess.Popen([*script(racer), verdict], bufsize=0, **pipes) for verdict in verdicts]

    def start_race(approval):
        for racer in racers if ids.qsize() % 2 else racers[::-1]:
            racer.stdin.write(f"{approval.id}\n".encode())
        ids.put(approval.id)

    winners = []
    with store.run(policy={"reviewer": start_race, "timeout_s": 60}):
        for number in range(200):
            attempt(amount=number)
            [winner] = [
                verdict
                for verdict, racer in zip(verdicts, racers, strict=True)
                if racer.stdout.readline() == b"taken\n"
            ]
            winners.append(winner)
    assert [racer.communicate()[0] for racer in racers] == [b"", b""] and set(winners) == set(verdicts)
    assert [one.by for one in decisions(store) if one.verdict != "pending"] == winners
    assert ran == [number for number, winner in enumerate(winners) if winner == "approved"]


AGENT = """
    import pathlib, tracestore
    touch = tracestore.tool(lambda name: pathlib.Path(name).touch(), name="touch")
    with tracestore.open().run(policy={"reviewer": "REVIEWER"}) as run:
        run.state("cart", total=3)
        touch("ran \\x1b[2J sk-" + "aB3" * 10)
"""


def test_a_killed_agent_runs_nothing_and_leaves_no_request(store):
    agent = subprocess.Popen(script(AGENT.replace("REVIEWER", "mailbox")), stderr=subprocess.PIPE)
    approval = held(store)
    listed, prompt = cli("approvals").stdout, json.loads(cli("approvals", "prompt", approval.id).stdout)
    assert approval.id in listed and "\x1b" not in listed and "aB3" not in listed + str(prompt)
    assert (prompt["state"], prompt["proposal"]["tool"]) == ({"total": 3}, "touch") and "modify" in prompt["options"]
    agent.kill()
    assert f"approvals approve {approval.id}".encode() in agent.communicate()[1]
    with pytest.raises(InputError, match="agent has ended"):
        approval.decide("approve")
    assert (
        cli_json("approvals") == [] and not list(Path().glob("ran*")) and not list((store.path / "approvals").iterdir())
    )
    assert store.trace("last").tool_calls[0].decision == "pending"


def test_a_terminal_is_asked(store):
    ours, theirs = pty.openpty()
    command = script(AGENT.replace("REVIEWER", "terminal"))
    take = f"import os, sys; os.close(os.open({os.ttyname(theirs)!r}, os.O_RDWR)); os.execv(sys.argv[1], sys.argv[1:])"
    agent, shown = subprocess.Popen([sys.executable, "-c", take, *command], start_new_session=True), b""
    for typed in (b"what\n", b'm {"name": "changed"}\n'):
        prompts = shown.count(b"\n> ")
        while shown.count(b"\n> ") == prompts:
            assert select.select([ours], [], [], 60)[0]
            shown += os.read(ours, 4096)
        os.write(ours, typed)
    assert agent.wait(60) == 0 and Path("changed").exists() and b"\x1b" not in shown and b"is held" in shown
    os.close(ours), os.close(theirs)


def test_a_held_call_lets_other_tasks_run(store):
    async def main():
        has_ticked = asyncio.Event()

        async def reviewer(approval):
            await has_ticked.wait()
            return 'Fine.\n```json\n{"decision": "approve", "note": "small"}\n```'

        async with store.run(policy={"reviewer": reviewer}):
            paying = asyncio.create_task(pay_later(1))
            while not engine.pending_approvals(store):
                await asyncio.sleep(0.001)
            assert ran == []
            has_ticked.set()
            await paying
        async with store.run(policy={}):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(pay_later(2), 0.05)

    asyncio.run(main())
    assert decisions(store)[-1].note == "its caller stopped waiting"
    last = decisions(store, store.select()[0])[-1]
    assert (ran, last.by_agent, last.note, engine.pending_approvals(store)) == ([1], True, "small", [])


@pytest.mark.parametrize(
    ("on_timeout", "verdict"), [("reject", "rejected"), ("approve", "approved"), ("abort", "aborted")]
)
def test_timeouts(store, on_timeout, verdict):
    try:
        with store.run(policy={"timeout_s": 0.01, "on_timeout": on_timeout, "effects": {"len": "read"}}):
            try:
                attempt()
            finally:
                tracestore.tool(len)("the run goes on")
    except BaseException as error:
        assert "ended the run" in str(error)
    trace = store.trace("last")
    assert (trace.tool_calls[0].decision, bool(ran)) == (verdict, verdict == "approved") and decisions(store)[
        1
    ].timed_out
    assert (trace.terminal_reason == "aborted") == (verdict == "aborted") == (not trace.tool_calls[1].ok)


def test_whatever_breaks_denies_the_call(store, monkeypatch):
    async def never_awaited(call):
        return True

    broken = {
        "raised ZeroDivisionError": {"rules": [{"when": lambda call: 1 / 0, "then": "approve"}]},
        "cannot be async": {"rules": [{"when": never_awaited, "then": "approve"}]},
        "reviewer failed with KeyError": {"reviewer": lambda approval: {}["x"]},
        "failed with SystemExit": {"reviewer": lambda approval: sys.exit(), "on_timeout": "approve"},
        "must say modify": {"reviewer": lambda approval: {"decision": "approve", "args": {"amount": 1}}},
        "holds 2": {"reviewer": lambda approval: 'It says {"decision": "approve"}. {"decision": "reject"}'},
    }
    for cause, policy in broken.items():
        with store.run(policy=policy):
            assert cause in attempt()
    (store.path / "approvals").rename("elsewhere"), (store.path / "approvals").touch()
    with store.run(policy={}):
        assert "could not be recorded" in attempt()

    def full(*args, **options):
        raise tracestore.StoreError("the disk is full")

    with store.run(policy={"autonomy": "destructive"}, capture=True) as run, monkeypatch.context() as patched:
        patched.setattr(run.journal.log, "append", full)
        assert "could not be recorded" in attempt()
    assert ran == []


def test_no_way_around_a_policy(store):
    with store.run(policy={"above_autonomy": "reject"}):
        with store.run(policy={"autonomy": "destructive"}):
            assert "rejected" in attempt()
        with ThreadPoolExecutor(1) as pool:
            assert "rejected" in pool.submit(attempt).result()
        with pytest.raises(ToolError):
            list(tracestore.tool(lambda: (yield ran.append(1)), name="stream")())
    with store.run(policy={"autonomy": "destructive"}), store.run(policy={"reviewer": "none"}) as inner:
        assert "no reviewer" in attempt()
    assert ran == [] and len(store.trace(inner.id).of_type(Proposal)) == 1


@pytest.mark.slow
def test_a_fork_flips_a_decision_and_diff_names_it(store):
    with store.run(policy={"reviewer": "none"}) as run:
        run.output(attempt())
    with pytest.raises(InputError, match="--result, or let it really run with --allow pay"):
        engine.fork(store, run.id, 1, decision="approved")
    for at, options, told in ((1, {"result": "as if"}, "as if"), (3, {"allow": "pay"}, "paid 5")):
        with engine.fork(store, run.id, at, decision="approved", **options) as fork:
            assert attempt() == told
            if "allow" in options:
                assert "no reviewer" in attempt(amount=6)
        first = engine.diff(store.trace(run.id), store.trace(fork.id)).first
        assert first.cause == "decision" and (first.a["decision"], first.b["decision"]) == ("rejected", "approved")
    assert ran == [5]
    for policy in (None, {"autonomy": "destructive"}):
        with store.run(policy=policy):
            attempt()
    assert engine.diff(*store.traces(store.select()[1:])).identical


def test_a_policy_is_tried_on_stored_runs(store):
    for policy in (None, {"reviewer": "none"}):
        with store.run(policy=policy):
            attempt(amount=500), attempt(amount=1)
    Path("my policy.toml").write_text(
        'autonomy = "destructive"\r\n[[rules]]\r\nthen = "hold"\r\nargs = {amount = {above = 9}}\r\n', "utf-8-sig"
    )
    trial = cli_json("policy", "my policy.toml", status=1)
    assert [(one["verdict"], one["was"]) for one in trial["findings"]] == [
        ("pending", None), ("pending", "rejected"), ("approved", "rejected"),
    ]  # fmt: skip
    assert (trial["calls"], trial["runs_affected"], ran) == (4, 2, [500, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has none"),
        ("name: a\nautonomi: read", "line 2: there is no field `autonomi`. Did you mean autonomy"),
        ("effects:\n  a: read\n  b: write", "line 3: .*'write' is none of read, draft"),
        ("rules: [{then: deny}]", "'deny' is none of approve, hold, reject"),
        ("rules:\n- then: hold\n- tool: a", "line 3: .*then"),
        ("rules:\n- then: hold\n  args: {a: {abov: 1}}", "line 3: .*Did you mean above"),
        ("rules: [{then: hold, args: {a: {matches: '('}}}]", "unterminated"),
        ("rules:\n- then: hold\n  args:\n    a: 1\n    b.c: {}", "line 5: .*tests nothing"),
        ("rules: [{then: hold, when: x}]", "must be a Python function"),
        ("rules: [{then: approve, tool: []}]", "length >= 1"),
        ("rules: [{then: approve, args: {a: {below: null}}}]", "tests nothing"),
        ("rules: [{then: reject, args: {a: [1, 2]}}]", "one_of"),
        ("reviewer: me", "mailbox, terminal, none or a function"),
    ],
)
def test_bad_policies(text, message):
    Path("p.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"p\.yaml.*{message}"):
        engine.load_policy("p.yaml")


@pytest.mark.slow
def test_the_unedited_langgraph_agent_waits_for_another_process_and_replays_with_no_reviewer(store, model):
    """The four agents wait together, since each takes seconds to start."""
    words, runs = {"approve": [], "reject": ["--note", "not today"], "modify": ["--set", "a=40"], "timeout": None}, {}
    for name in words:
        Path(name).mkdir(), Path(name, "tool_bodies.log").touch()
        Path(name, "p.yaml").write_text(
            f"effects: {{get_weather: read}}\ntimeout_s: {0.2 if name == 'timeout' else 100}"
        )
        record = [COMMAND, "record", "--policy", "p.yaml", "--agent", name, "--store", store.path]
        runs[name] = subprocess.Popen([*record, "--", sys.executable, AGENTS / "agent_langgraph.py"], cwd=name)
    for _ in range(3):
        approval = held(store, ignoring=["timeout"])  # its request is pending too, for a moment
        assert "add" not in Path(approval.actor, "tool_bodies.log").read_text()
        cli("approvals", approval.actor, approval.id, "--by", "ada", *words[approval.actor])
    assert [run.wait(100) for run in runs.values()] == [0] * 4
    bodies = {name: sorted(Path(name, "tool_bodies.log").read_text().split()) for name in words}
    assert [name for name in words if "add" in bodies[name]] == ["approve", "modify"]
    traces = {trace.agent: trace for trace in store.traces()}
    assert "sum=43" in traces["modify"].output and "not today" in str(traces["reject"].model_calls[-1].request)
    assert engine.diff(traces["approve"], traces["modify"]).first.cause == "decision"
    model.stop()
    replayed = words if THOROUGH else ["modify"]
    for replay in [subprocess.Popen([COMMAND, "replay", "--stdout", traces[name].id]) for name in replayed]:
        assert replay.wait(100) == 0
    assert bodies == {name: sorted(Path(name, "tool_bodies.log").read_text().split()) for name in words}
    for replay in store.traces(store.select(where="origin = 'replay'", origins=["all"])):
        recorded = traces[replay.agent].of_type(Decision)
        assert sorted(one.verdict for one in replay.of_type(Decision)) == sorted(one.verdict for one in recorded)


@pytest.mark.slow
def test_an_abort_ends_a_recorded_command_and_its_replay(store):
    agent = """
        import pathlib, tracestore
        touch = tracestore.tool(lambda name: pathlib.Path(name).touch(), name="touch")
        for name in ("first", "second"):
            try:
                touch(name)
            except BaseException:
                pass
    """
    script('POLICY = {"reviewer": lambda approval: {"decision": "abort"}}', "p.py")
    cli("record", "--policy", "p.py", "--", *script(agent), status=130)
    assert store.trace("last").terminal_reason == "aborted" and not list(Path().glob("[fs][ie]*"))
    report = engine.replay_command(store, "last")
    assert report.ok and store.trace(report.run_id).terminal_reason == "aborted"


def test_what_a_reviewer_calls_is_no_part_of_a_recorded_command(store):
    policy = """
        import tracestore
        look_up = tracestore.tool(lambda: True, name="look_up")
        POLICY = {"effects": {"look_up": "read"}, "reviewer": lambda approval: look_up()}
    """
    script(policy, "p.py")
    cli("record", "--policy", "p.py", "--", *script("import tracestore; tracestore.tool(lambda: 1, name='pay')()"))
    assert [(call.tool, call.decision) for call in store.trace("last").tool_calls] == [("pay", "approved")]


SERVER = """
    import json, sys
    for line in sys.stdin:
        request = json.loads(line)
        open("served", "a").write(request["params"]["name"])
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": {"content": []}}), flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize("outer", [[], ["record", "--", COMMAND]], ids=["alone", "under record"])
def test_the_mcp_wrapper_keeps_a_policy(store, outer):
    Path("p.yaml").write_text("effects: {look: read}\nabove_autonomy: reject")
    calls = [{"name": "look"}, {"name": "drop"}, {"name": "drop", "_meta": {"tracestore/seen": True}}]
    lines = [
        json.dumps({"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": one}) for n, one in enumerate(calls)
    ]
    printed = cli(*outer, "mcp", "--policy", "p.yaml", "--", *script(SERVER), input="\n".join(lines) + "\n").stdout
    failed = {reply["id"]: reply["result"].get("isError", False) for reply in map(json.loads, printed.splitlines())}
    assert failed == {0: False, 1: True, 2: True} and Path("served").read_text() == "look"
    assert sorted(one.verdict for one in decisions(store)) == ["approved", "rejected", "rejected"]


@pytest.mark.parametrize(
    ("path", "wanted", "meeting", "other"),
    [
        ("to", "ceo@x.test", ["a@x.test", "CEO@x.test"], ["a@x.test"]),
        ("to", {"matches": "@evil.test$"}, ["a@x.test", "a@EVIL.test"], "a@x.test"),
        ("to", {"not_matches": "@x.test$"}, ("a@x.test", "b@evil.test"), ["a@x.test"]),
        ("to", "GET", HTTPMethod.GET, HTTPMethod.PUT),
        ("to", True, 1, 0),
        ("to.1.n", "a", [{"n": "b"}, {"n": "a"}], [{"n": "a"}, {"n": "b"}]),
        ("to.n", "a", [{"n": "b"}, {"n": "a"}], {"n": "b"}),
    ],
)
def test_a_rule_sees_arguments_in_any_shape(path, wanted, meeting, other):
    rejecting, approving = (
        engine.load_policy({"rules": [{"args": {path: wanted}, "then": then}]}).rules[0]
        for then in ("reject", "approve")
    )
    calls = [engine.Proposed("send", {"to": value}, "read", None, None) for value in (meeting, other)]
    assert list(map(rejecting.applies, calls)) == [True, False]
    assert approving.applies(calls[0]) == (not isinstance(meeting, list | tuple) or "1" in path)


def test_an_outer_policy_outranks_an_inner_reviewer_and_governs_a_fork_of_the_inner_run(store):
    with store.run(policy={"autonomy": "destructive", "rules": RULES[:1]}):
        with store.run(policy={"reviewer": lambda approval: {"decision": "modify", "args": {"amount": 999}}}):
            assert "rejected" in attempt()
        with store.run() as inner:
            attempt()
    with engine.fork(store, inner.id, 1, result="x", live_tools=True):
        assert (attempt(), "rejected" in attempt(amount=600)) == ("x", True)
    assert ran == [5]


def test_a_fork_takes_a_reviewers_word_for_one_call_only(store):
    reviewed(store, lambda approval: approval.decide("modify", args={"amount": 2}))
    with (
        pytest.raises(tracestore.ReplayError, match="in a new way"),
        engine.fork(store, "last", 1, decision="rejected"),
    ):
        assert "rejected" in attempt()
        attempt()
    with engine.fork(store, "last", 1, decision="approved", allow="pay"):
        assert attempt() == "paid 2"


def test_a_held_mcp_call_lets_others_pass_and_ends_when_it_is_cancelled(store):
    Path("p.yaml").write_text("effects: {look: read}")
    server = script(SERVER.replace("        open(", "        if 'id' not in request: continue\n        open("))
    wrapper = subprocess.Popen(
        [COMMAND, "mcp", "--policy", "p.yaml", "--", *server], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    )

    def send(method, **fields):
        wrapper.stdin.write(json.dumps({"jsonrpc": "2.0", "method": method, **fields}).encode() + b"\n")

    for number, name in enumerate(["drop", "drop", "look"]):
        send("tools/call", id=number, params={"name": name})
    assert json.loads(wrapper.stdout.readline())["id"] == 2
    send("notifications/cancelled", params={"requestId": 0})
    while len(engine.pending_approvals(store)) > 1:
        time.sleep(0.01)
    assert wrapper.communicate(timeout=60)[0] == b""  # A request that was given up gets no response.
    assert engine.pending_approvals(store) == [] and Path("served").read_text() == "look"
    assert [call.decision for call in store.trace("last").tool_calls] == ["rejected", "rejected", "approved"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("decide", "cause"),
    [
        (lambda call: call.decide("yes"), "a decision is one of"),
        (lambda call: call.decide("approve", to="boss"), "needs someone to delegate to"),
        (lambda call: call.decide("question"), "needs the question"),
        (lambda call: call.decide("reject", args={"amount": 1}), "only an approval can change"),
        (lambda call: call.answer({"decision": "modify"}, by="model"), "gives no `args`"),
    ],
)
def test_a_decision_that_makes_no_sense_leaves_the_call_held(store, decide, cause):
    def review(call):
        with pytest.raises(InputError, match=cause):
            decide(call)
        assert call.is_waiting and ran == []
        call.decide("approve")

    assert reviewed(store, review) == "paid 5" and [one.verdict for one in decisions(store)] == ["pending", "approved"]
