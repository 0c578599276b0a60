"""Replays and forks of agents whose tools nothing captures, and of agents that race or retry."""

import asyncio
import contextlib
import http.server
import json
import os
import re
import threading
import time
from concurrent import futures
from types import SimpleNamespace

import anthropic
import httpx2
import openai
import pytest

import tracestore
from support import THOROUGH
from tracestore import ReplayError, engine, events
from tracestore.engine.running.replay.plan_builder import plan_replay
from tracestore.engine.running.replay.reuse import Reuse
from tracestore.engine.running.surroundings import SessionSurroundings

PASSED, SLOWER, FAILED = "2 passed in 0.01s", "2 passed in 0.73s", "1 failed, 1 passed in 0.01s"


@pytest.fixture
def server(monkeypatch):
    """A scripted model. It asks for the next command three times, as a call or in the words of `prose`."""
    state = SimpleNamespace(requests=[], prose=None, same_ids=False, failures=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def do_POST(self):
            state.requests.append(body := json.loads(self.rfile.read(int(self.headers["content-length"]))))
            status, headers = state.failures.pop(0) if state.failures else (200, {})
            content = json.dumps(reply_to(self.path, body, state)).encode()
            self.send_response(status)
            for name, value in {"content-type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=[0.01], daemon=True).start()
        state.url = f"http://127.0.0.1:{listening.server_port}"
        for sdk in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{sdk}_BASE_URL", state.url)
            monkeypatch.setenv(f"{sdk}_API_KEY", "dummy")
        yield state
        listening.shutdown()


def reply_to(path, body, state):
    step = len(re.findall(r'"(?:assistant|function_call)"', json.dumps(body)))
    step += int(body.get("previous_response_id", "-1").partition("/")[0]) + 1
    call_id, command = "call" if state.same_ids else f"call{step}", f"pytest -k {step}"
    text = "done" if step == 3 else state.prose and state.prose.format(command)
    if path.endswith("/responses"):
        call = {"type": "function_call", "call_id": call_id, "name": "bash", "arguments": json.dumps({"cmd": command})}
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        return {"id": f"{step}/{len(state.requests)}", "object": "response", "output": [said if text else call]}
    if path.endswith("/messages"):
        call = {"type": "tool_use", "id": call_id, "name": "bash", "input": {"command": command}}
        return {"id": "m", "type": "message", "content": [{"type": "text", "text": text} if text else call]}
    call = {"id": call_id, "type": "function", "function": {"name": "bash", "arguments": json.dumps({"cmd": command})}}
    message = {"role": "assistant", "content": text} | ({} if text else {"tool_calls": [call]})
    return {"id": "c", "object": "chat.completion", "choices": [{"index": 0, "message": message}]}


CLIENT = httpx2.Client()


def post(path, **body):
    return CLIENT.post(os.environ["OPENAI_BASE_URL"] + path, json={"model": "m", **body}).json()


def chat_agent(results, told="{}", task="fix it"):
    messages = [{"role": "user", "content": task}]
    for result in [*results, None]:
        messages.append(message := post("/chat/completions", messages=messages)["choices"][0]["message"])
        if result is not None:
            result = told.format(result() if callable(result) else result)
            answer = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"]} if not message["content"] else {}
            messages.append({"role": "user", "content": result} | answer)


def anthropic_agent(results):
    messages = [{"role": "user", "content": "fix it"}]
    for result in [*results, None]:
        [block] = content = post("/messages", messages=messages)["content"]
        answer = {"type": "tool_result", "tool_use_id": block.get("id"), "content": result}
        messages += [{"role": "assistant", "content": content}, {"role": "user", "content": [answer]}]


def threaded_agent(results, told="{}"):
    reply = post("/responses", input="fix it")
    for result in results:
        call_id = reply["output"][0].get("call_id")
        items = [{"type": "function_call_output", "call_id": call_id, "output": result}]
        reply = post("/responses", input=items if call_id else told.format(result), previous_response_id=reply["id"])


REACT = "Thought: test it.\nAction: bash\nAction Input: {}"
CODE, LOGS = "<code>print(run('{}'))</code>", "Observation:\nExecution logs:\n{}\nLast output from code snippet:\nNone"
MINI = "<returncode>0</returncode>\n<output>\n{}\n</output>"
AGENTS = {
    "chat": (None, chat_agent),
    "anthropic": (None, anthropic_agent),
    "threaded": (None, threaded_agent),
    "code": (CODE, lambda results: chat_agent(results, LOGS)),
    "mini": ("```mswea_bash_command\n{}\n```", lambda results: chat_agent(results, MINI)),
    "react": (REACT, lambda results: chat_agent(results, "Observation: {}\n")),
    "threaded react": (REACT, lambda results: threaded_agent(results, "Observation: {}")),
}
CASES = [*((name, False) for name in AGENTS), ("chat", True), ("anthropic", True)]


def record(store, agent, *arguments, **options):
    with store.run(capture=tracestore.Capture(**options)) as run:
        run.output(agent(*arguments))
    return store.trace(run.id)


def play(replaying, agent, *arguments):
    with contextlib.suppress(ReplayError), replaying as run:
        run.output(agent(*arguments))
    return replaying.report


def kinds(report):
    return [divergence.kind for divergence in report.divergences]


def told(request):
    return re.findall(r"\d (?:passed|failed)[^\"\\]*|Error: [\w ]+|swapped|Be brief", json.dumps(request))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "same_ids"), CASES)
def test_a_result_is_matched_by_its_call_and_compared_at_the_end(name, same_ids, server, store):
    (server.prose, agent), server.same_ids = AGENTS[name], same_ids
    trace = record(store, agent, [PASSED] * 3)
    same, failing = engine.replay(store, trace.id), engine.replay(store, trace.id)
    assert play(same, agent, [SLOWER, PASSED, SLOWER]).ok

    [divergence] = play(failing, agent, [SLOWER, FAILED, PASSED]).divergences
    assert (divergence.kind, divergence.recorded_seq) == ("result", trace.model_calls[2].seq)
    assert re.match(r"(bash|python_interpreter) gave a different result.*pytest -k 1", divergence.detail)
    [change] = divergence.changes
    assert "2 passed" in change.a and "1 failed" in change.b
    assert failing.report.calls == {"recorded model": 4} and len(server.requests) == 4
    assert engine.diff(trace, store.trace(same.report.run_id)).identical
    assert not engine.diff(trace, store.trace(failing.report.run_id)).identical


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prose", "words"),
    [
        ("Shall I run {}?", "Observation: {}"),
        ("Action: Ada will run {}", "Observation: {}"),
        (REACT, "I saw {}"),
        (CODE, "Observation: {}"),
        (CODE, "Error:\n{}"),
        (CODE, LOGS.format("ok") + "\nNew task:\n{}"),
        ("```bash\n{}\n```", MINI.format("ok") + "\nAnd I saw {}"),
    ],
)
def test_a_persons_words_are_not_a_result(prose, words, server, store):
    server.prose = prose
    trace = record(store, chat_agent, [PASSED], words)
    assert kinds(play(engine.replay(store, trace.id), chat_agent, [SLOWER], words)) == ["changed"]


@tracestore.tool
def bash(cmd):
    ran.append(cmd)
    return PASSED


ran = []


@pytest.mark.parametrize(("prose", "words"), [(None, "{}"), (REACT, "Observation: {}")])
def test_a_captured_tools_result_still_counts(prose, words, server, store):
    server.prose = prose
    trace = record(store, chat_agent, [lambda: bash("pytest -k 0")], words)
    results = [lambda: bash("pytest -k 0").replace("01", "02")]
    assert kinds(play(engine.replay(store, trace.id), chat_agent, results, words)) == ["changed"]


@pytest.mark.slow
def test_a_mismatch_shows_its_own_cause_and_rules_and_live_tools_apply(server, store):
    trace = record(store, chat_agent, [PASSED, "ticket 17"])

    def replayed(results, **options):
        return play(engine.replay(store, trace.id, **options), chat_agent, results)

    lenient = engine.replay(store, trace.id, mode="lenient")
    last = play(lenient, chat_agent, [SLOWER, "ticket 17"], "{}", "break it").divergences[-1]
    assert [change.path for change in last.changes] == ["messages[0].content"]
    assert kinds(replayed([PASSED, "ticket 18"])) == ["result"]
    for rule in (re.compile(r"ticket \d+"), "bash.result", "messages.content"):
        assert (report := replayed([PASSED, "ticket 18"], volatile=[rule])).ok
    rules = ["bash.result", "messages.content"]
    assert engine.diff(trace, store.trace(report.run_id), volatile=rules).identical
    live = replayed([FAILED, "ticket 17"], live_tools=True)
    assert live.ok and "pytest -k 0" in live.notes[0]


def test_parallel_results_may_come_in_any_order(model, store):
    def agent(order):
        messages = [{"role": "user", "content": "hi"}]
        messages.append(asked := post("/chat/completions", messages=messages)["choices"][0]["message"])
        results = [{"role": "tool", "tool_call_id": call["id"], "content": call["id"]} for call in asked["tool_calls"]]
        post("/chat/completions", messages=[*messages, *results[::order]])

    assert play(engine.replay(store, record(store, agent, 1).id), agent, -1).ok


def test_a_masked_result_that_is_quoted_later_is_no_mismatch(server, store):
    def agent(result, question="Sum up"):
        chat_agent([result])
        post("/chat/completions", messages=[{"role": "user", "content": f"{question}: {result}"}])
        return f"The tests said {result}"

    trace = record(store, agent, PASSED)
    report = play(engine.replay(store, trace.id), agent, SLOWER)
    assert report.ok and engine.diff(trace, store.trace(report.run_id)).identical
    assert kinds(play(engine.replay(store, trace.id), agent, FAILED)) == ["result"]
    assert kinds(play(engine.replay(store, trace.id), agent, FAILED, "Translate")) == ["result", "changed"]


def test_a_commit_is_known_by_gits_own_message(server, store):
    def results(commit, first="b9c444a"):
        return [f"[main {commit[:7]}] Fix\n", f"commit {commit}\n{first} Start\n"]

    trace = record(store, chat_agent, results("1c45a57" + "0" * 33))
    assert play(engine.replay(store, trace.id), chat_agent, results("e" * 40)).ok
    assert kinds(play(engine.replay(store, trace.id), chat_agent, results("e" * 40, "7211da6"))) == ["result"]


def test_shrinking_reuses_no_answer_for_another_result(server, store):
    a, b = (record(store, chat_agent, [result]).model_calls[1] for result in (PASSED, FAILED))
    keys = Reuse(b"", plan_replay(store.trace("last"), {}), None, None)._keys
    assert keys.of("model", "model", a.request, a.dialect) != keys.of("model", "model", b.request, b.dialect)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "same_ids"), CASES)
def test_a_fork_sends_the_recorded_history(name, same_ids, server, store):
    (server.prose, agent), server.same_ids = AGENTS[name], same_ids
    trace = record(store, agent, [PASSED] * 3)
    report = play(engine.fork(store, trace.id, trace.model_calls[2].seq), agent, [SLOWER, FAILED, SLOWER])
    first, last = map(told, server.requests[4:])
    assert first == [PASSED] * 2 and last == ([SLOWER] if "threaded" in name else [PASSED, PASSED, SLOWER])
    assert report.ok and len(report.notes) == 1 and "pytest -k 1" in report.notes[0]
    assert play(engine.replay(store, report.run_id), agent, [PASSED, FAILED, PASSED]).ok


@pytest.mark.slow
@pytest.mark.parametrize("agent", [chat_agent, anthropic_agent])
def test_a_forks_change_is_on_top_of_the_history_and_stays_in_its_own_forks(agent, server, store):
    trace = record(store, agent, [PASSED] * 3)
    report = play(engine.fork(store, trace.id, trace.tool_calls[1].seq, fault="error"), agent, [SLOWER] * 3)
    assert told(server.requests[-1]) == [PASSED, "Error: bash failed", SLOWER]
    assert report.ok and "bash is not captured, so it still ran for real" in report.notes[0]
    fork = store.trace(report.run_id)
    assert engine.diff(trace, fork).first.a_seq == trace.tool_calls[1].seq

    again = engine.fork(store, fork.id, fork.tool_calls[2].seq, result="swapped")
    assert play(again, agent, ["2 passed in 9.00s"] * 3).ok
    assert told(server.requests[-1]) == [PASSED, "Error: bash failed", "swapped"]


def test_a_fork_keeps_its_change_to_a_captured_tool_inside_an_uncaptured_one(server, store):
    server.prose = CODE
    trace = record(store, chat_agent, results := [lambda: bash("ls")], LOGS)
    assert play(engine.fork(store, trace.id, trace.tool_calls[0].seq, result="swapped"), chat_agent, results, LOGS).ok
    assert told(server.requests[-1]) == ["swapped"]


@pytest.mark.slow
def test_a_tool_in_the_sandbox_runs_after_the_point_and_a_served_call_brings_its_files(store, monkeypatch):
    def driven(commands, at=None, contained=("bash",), **options):
        replaying = engine.replay(store, trace.id) if at is None else engine.fork(store, trace.id, at, **options)
        replaying.plan.contained, replaying.plan.sandbox = list(contained), "closed"  # This tool touches nothing.
        ran.clear()
        brought.clear()
        return play(replaying, lambda: [bash(command) for command in commands] and None)

    brought = []
    trace = record(store, lambda: [bash(command) for command in "abc"] and None)
    monkeypatch.setattr(SessionSurroundings, "bring_files", lambda self, *clocks: brought.append(clocks))
    second = trace.tool_calls[1].seq
    assert driven("abcad", second).ok and ran == list("bcad")
    assert brought == [(trace.events[1].clock, trace.events[2].clock)]
    assert driven("abc", second, result="x").ok and ran == ["c"] and len(brought) == 1
    assert driven("abdc").ok and ran == ["d"] and len(brought) == 3
    [refusal] = driven("abd", second, contained=()).divergences
    assert re.search("--in-sandbox bash.*--allow bash", refusal.detail) and ran == []


DELAYS_S = {"slow": 0.12, "fast": 0.02, "middling": 0.07}


@tracestore.tool
def fetch(name):
    time.sleep(DELAYS_S[name])
    return name


@tracestore.tool
async def fetch_async(name):
    await asyncio.sleep(DELAYS_S[name])
    return name


@tracestore.tool
async def pieces(name):
    yield name
    await asyncio.sleep(DELAYS_S[name])


async def streamed(name):
    return "".join([piece async for piece in pieces(name)])


async def late(name):
    await asyncio.sleep(0 if name == "fast" else 0.005)
    return await fetch_async(name)


def in_loop(ask, cancels=False):
    async def race():
        pending, rounds = {asyncio.create_task(ask(name)) for name in DELAYS_S}, []
        while pending:
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            rounds.append(sorted(task.result() for task in done))
            if cancels:
                return rounds, [task.cancel() for task in pending]
        return rounds

    return asyncio.run(race())


def in_threads():
    with futures.ThreadPoolExecutor(3) as pool:
        started = [pool.submit(fetch, name) for name in DELAYS_S]
        done, _ = futures.wait(started, return_when=futures.FIRST_COMPLETED)
        return [one.result() for one in done], [one.result() for one in futures.as_completed(set(started) - done)]


RACES = {
    "wait": lambda: in_loop(fetch_async),
    "streams": lambda: in_loop(streamed),
    "to_thread": lambda: in_loop(lambda name: asyncio.to_thread(fetch, name)),
    "cancel": lambda: in_loop(late, cancels=True),
    "threads": in_threads,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", RACES)
def test_a_race_ends_as_it_did(name, store):
    trace, tries = record(store, RACES[name]), 20 if THOROUGH else 8
    reports = [play(replaying, RACES[name]) for replaying in [engine.replay(store, trace.id) for _ in range(tries)]]
    assert list(map(kinds, reports)) == [[]] * tries
    assert play(engine.replay(store, reports[0].run_id), RACES[name]).ok


def ask_openai():
    openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])


def ask_anthropic():
    anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": "hi"}])


def ask_by_hand(path="/chat/completions"):
    url = os.environ["OPENAI_BASE_URL"] + path
    while (reply := CLIENT.post(url, json={"messages": []})).status_code != 200:
        time.sleep(int(reply.headers["retry-after"]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "status", "headers"),
    [
        (ask_openai, 429, {"retry-after": "8"}),
        (ask_openai, 503, {}),
        (ask_anthropic, 429, {"retry-after-ms": "8000"}),
        (ask_anthropic, 529, {"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}),
        (ask_by_hand, 429, {"retry-after": "8"}),
        (lambda: ask_by_hand("/search"), 429, {"retry-after": "8"}),
    ],
)
def test_a_replay_does_not_sleep_before_a_retry(agent, status, headers, server, store, monkeypatch):
    monkeypatch.setattr(time, "sleep", (slept := []).append)
    server.failures = [(status, headers)]
    trace = record(store, lambda: agent(), http=["*/search"])
    assert max(slept) > 0.3
    slept.clear()
    report = play(engine.replay(store, trace.id), agent)
    assert report.ok and max(slept) <= 0.001
    again = store.trace(report.run_id)
    assert engine.diff(trace, again).identical
    for run, suffix in ((trace, ""), (again, "-recorded")):
        first = (run.of_type(events.ModelReturned) or run.of_type(events.ToolReturned))[0]
        logged = first.headers if run.model_calls else first.result["headers"]
        assert {name: logged[name + suffix] for name in headers} == headers


def test_an_agent_that_did_not_retry_is_told_the_recorded_wait(server, store):
    def agent():
        return CLIENT.post(f"{server.url}/chat/completions", json={"messages": []}).headers["retry-after"]

    server.failures = [(429, {"retry-after": "3600"})]
    assert play(engine.replay(store, record(store, agent).id), agent).ok


def test_a_forks_message_stays_in_its_own_forks_whatever_the_timings(server, store):
    trace = record(store, chat_agent, [PASSED] * 3)
    first = engine.fork(store, trace.id, trace.model_calls[1].seq, message="Be brief")
    fork = store.trace(play(first, chat_agent, [SLOWER] * 3).run_id)
    assert play(engine.fork(store, fork.id, fork.model_calls[2].seq), chat_agent, [PASSED] * 3).ok
    assert told(server.requests[-1]) == [PASSED, "Be brief", SLOWER, PASSED]


def test_a_forks_later_call_has_its_own_result_where_ids_are_reused(server, store):
    server.same_ids = True
    trace = record(store, chat_agent, [PASSED] * 3)
    report = play(engine.fork(store, trace.id, trace.model_calls[1].seq), chat_agent, [SLOWER, FAILED, SLOWER])
    assert [call.result for call in store.trace(report.run_id).tool_calls] == [PASSED, FAILED, SLOWER]
