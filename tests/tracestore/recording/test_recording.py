"""Recording runs, tools and model calls from Python."""

import asyncio
import contextlib
import functools
import inspect
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracestore
from support import THOROUGH, calling, python, segments, stored_text
from tracestore import InputError


@tracestore.tool
def search(query, limit=3):
    """Find things."""
    return [query] * limit


@tracestore.tool
async def fetch(url):
    await asyncio.sleep(0.001)
    return url.upper()


def calls(store, run):
    return store.trace(run.id).tool_calls


def test_a_run_from_start_to_end(store):
    with store.run("support", campaign="nightly", task="Refund 17", scenario_id=4, trial=1, tags={"v": 2}) as run:
        assert search("refund") == ["refund"] * 3
        run.state("planning", step=1)
        run.message("user", "thanks")
        run.output("Refunded.")
    run.score("reward", True)
    trace = store.trace(run.id)
    types = ["run_start", "tool_call", "tool_result", "state", "message", "output", "run_end", "score"]
    assert [(event.seq, event.type) for event in trace.events] == list(enumerate(types))
    assert (trace.agent, trace.campaign, trace.scenario_id, trace.trial, trace.tags) == (
        "support",
        "nightly",
        "4",
        1,
        {"v": 2},
    )
    assert (trace.task, trace.output, trace.terminal_reason, trace.scores) == (
        "Refund 17",
        "Refunded.",
        "completed",
        {"reward": 1},
    )
    [call] = trace.tool_calls
    assert (call.seq, call.tool, call.args) == (1, "search", {"query": "refund", "limit": 3})
    assert (call.ok, call.result, call.error, call.fault, call.served_from) == (
        True,
        ["refund"] * 3,
        None,
        None,
        "live",
    )


def test_a_tool_is_a_plain_function_outside_a_run(store):
    assert (search("a", 1), asyncio.run(fetch("b"))) == (["a"], "B")
    assert (search.__doc__, list(inspect.signature(search).parameters)) == ("Find things.", ["query", "limit"])
    assert inspect.iscoroutinefunction(fetch)
    assert not segments(store)


def test_values_are_captured_when_the_call_happens(store):
    @tracestore.tool
    def grow(items):
        items.append("in the tool")
        return items

    with store.run() as run:
        grow([]).append("afterwards")
    assert (calls(store, run)[0].args, calls(store, run)[0].result) == ({"items": []}, ["in the tool"])


def test_arguments_are_named_for_every_kind_of_callable(store):
    class Desk:
        @tracestore.tool(name="lend")
        def method(self, book, /, *others, days=7, **notes):
            return self

        @tracestore.tool
        @staticmethod
        def hours(day):
            return (hour for hour in (9, 17))

    @tracestore.tool
    def classify(cls):
        return cls

    with store.run() as run:
        Desk().method("a", "b", worn=True)
        classify("noun")
        assert list(Desk().hours("Monday")) == [9, 17]
        tracestore.tool(functools.partial(pow, exp=2))(3)
        with pytest.raises(TypeError):
            search(wrong=1)
    assert [(call.tool, call.args, call.ok) for call in calls(store, run)] == [
        ("lend", {"book": "a", "others": ("b",), "worn": True, "days": 7}, True),
        ("classify", {"cls": "noun"}, True),
        ("hours", {"day": "Monday"}, True),
        ("pow", {"base": 3, "exp": 2, "mod": None}, True),
        ("search", {"wrong": 1, "limit": 3}, False),
    ]
    assert calls(store, run)[2].result == [9, 17]


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (ValueError("boom"), "error"),
        (KeyboardInterrupt(), "aborted"),
        (SystemExit(2), "error"),
        (SystemExit(0), "completed"),
    ],
)
def test_an_exception_is_logged_ends_the_run_and_gets_through(store, error, reason):
    @tracestore.tool
    def fail():
        raise error

    with pytest.raises(type(error)) as raised, store.run() as run:
        fail()
    trace = store.trace(run.id)
    assert raised.value is error
    assert (trace.terminal_reason, trace.tool_calls[0].ok) == (reason, False)
    assert trace.tool_calls[0].exception.type == type(error).__name__
    if reason != "completed":
        assert trace.error.error == trace.tool_calls[0].error
        assert "in fail" in trace.error.traceback


def test_nested_tools_and_runs_know_their_parent(store):
    @tracestore.tool
    def outer():
        run.model_call("m", "hello", "hi")
        return search("inner")

    with store.run() as run:
        outer()
        with store.run() as child:
            search("child")
        search("after")
    rows = store.sql("SELECT seq, tool, parent_seq FROM tool_calls WHERE run_id = ? ORDER BY seq", [run.id]).fetchall()
    assert rows == [(1, "outer", None), (4, "search", 1), (8, "search", None)]
    assert store.sql("SELECT parent_seq FROM model_calls").fetchall() == [(1,)]
    assert store.sql("SELECT run_id FROM runs WHERE parent_run_id = ?", [run.id]).fetchall() == [(child.id,)]


def test_concurrent_async_runs_keep_their_calls_apart(store):
    async def agent(name):
        async with store.run(name):
            await asyncio.gather(*(fetch(f"{name}{n}") for n in range(3)), asyncio.to_thread(search, name, 1))

    async def main():
        await asyncio.gather(*map(agent, "abcde"), fetch("outside any run"))

    asyncio.run(main())
    traces = list(store.traces())
    assert len(traces) == 5
    for trace in traces:
        name = trace.agent
        assert {str(call.result) for call in trace.tool_calls} == {
            *(f"{name.upper()}{n}" for n in range(3)),
            str([name]),
        }


def test_an_async_tool_behind_a_plain_decorator_is_awaited(store):
    wrapped = tracestore.tool(lambda: asyncio.sleep(0, "late"), name="wrapped")
    with store.run() as run:
        assert asyncio.run(wrapped()) == "late"
    assert calls(store, run)[0].result == "late"


def test_threads_and_a_shared_pool_record_into_the_run_that_started_them(store):
    def agent(name):
        with store.run(name):
            thread = threading.Thread(target=search, args=[name])
            thread.start()
            list(pool.map(search, [name] * 20))
            thread.join()

    with ThreadPoolExecutor(2) as pool, ThreadPoolExecutor(4) as agents:
        list(agents.map(agent, "abcd"))
        pool.submit(search, "outside any run").result()
    query = "SELECT agent, args->>'query', count(*) FROM tool_calls JOIN runs USING (run_id) GROUP BY ALL ORDER BY 1"
    assert store.sql(query).fetchall() == [(name, name, 21) for name in "abcd"]


def test_a_worker_older_than_the_run_records_into_it(store):
    jobs = queue.Queue()
    worker = threading.Thread(target=lambda: [search(job) for job in iter(jobs.get, None)])
    worker.start()
    with store.run() as run:
        jobs.put("queued")
        jobs.put(None)
        worker.join()
    assert [call.args["query"] for call in calls(store, run)] == ["queued"]


def test_a_thread_that_outlives_its_run_does_not_leak_into_the_next_and_is_warned_of(store, caplog):
    go = threading.Event()
    with store.run():
        thread = threading.Thread(target=lambda: go.wait() and tracestore.tool(list, name="late")())
        thread.start()
    with store.run():
        go.set()
        thread.join()
    assert store.sql("SELECT count(*) FROM tool_calls").fetchall() == [(0,)]
    assert "a call to late was not recorded" in caplog.text


_PROCESSES = """
import multiprocessing, os, sys, threading, tracestore
from concurrent.futures import ProcessPoolExecutor

@tracestore.tool
def work(name):
    return name

class Locked:
    name, answer, answer_async = "locked", print, print
    def __init__(self):
        self.lock = threading.Lock()

if __name__ == "__main__":
    store = tracestore.open()
    store.sql("FROM events").fetchall()  # Closing an inherited DuckDB connection would crash a child.
    with store.run("forks") as run:
        work("before")
        if (child := os.fork()) == 0:
            work("os.fork")
            sys.exit()  # It leaves through the `with` block and the exit handlers, as a careless child would.
        assert os.waitpid(child, 0)[1] == 0
        process = multiprocessing.get_context("fork").Process(target=work, args=["Process"])
        process.start()
        process.join()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(work, "spawned pool").result()
        process = multiprocessing.get_context("spawn").Process(target=run.bind(work), args=["bound"])
        process.start()
        process.join()
        lingering = multiprocessing.get_context("fork").Pool(1)
        work("after")
    lingering.apply(work, ["once the run has ended"])
    with store.run("reuses the pool"):
        lingering.map(work, ["in the next run"])
    with store.run("has a lock", sources=[Locked()]):
        assert lingering.apply(abs, [-1]) == 1
        refusal = lingering.apply_async(work, ["skips its sources"])
        refusal.wait()
        assert not refusal.successful()
    lingering.close()
    lingering.join()
"""


@pytest.mark.slow
def test_child_processes_write_their_own_segments_into_one_run(store, tmp_path):
    (tmp_path / "agent.py").write_text(_PROCESSES)
    python("import runpy; runpy.run_path('agent.py', run_name='__main__')")
    trace, reusing, _ = store.traces()
    assert [call.result for call in reusing.tool_calls] == ["in the next run"]
    assert [call.result for call in trace.tool_calls] == [
        "before",
        "os.fork",
        "Process",
        "spawned pool",
        "bound",
        "after",
    ]
    assert [event.type for event in trace.events].count("run_end") == 1
    verified = store.verify()
    assert (trace.cut_short, verified.ok, verified.segments, verified.unsealed) == (None, True, 6, [])


def test_generators_stream_and_say_when_they_were_cut(store):
    @tracestore.tool
    def count(up_to):
        for number in range(up_to):
            if (yield number) == "fail":
                raise ValueError("told to")

    @tracestore.tool
    async def count_async(up_to):
        for number in range(up_to):
            yield await fetch(str(number))

    async def consume():
        whole = [item async for item in count_async(1)]
        async with contextlib.aclosing(count_async(5)) as items:
            return [*whole, await anext(items)]

    with store.run() as run:
        assert list(count(2)) == [0, 1]
        cut, told = count(5), count(5)
        next(cut), cut.close(), next(told)
        with pytest.raises(ValueError, match="told to"):
            told.send("fail")
        assert asyncio.run(consume()) == ["0", "0"]
    got = [(call.ok, call.result) for call in calls(store, run) if call.parent is None]
    assert got == [(True, [0, 1]), (None, [0]), (False, [0]), (True, ["0"]), (None, ["0"])]


class Rule:
    def __init__(self, name, act):
        self.name, self.act = name, act

    def answer(self, call, rest):
        return self.act(call, rest)

    async def answer_async(self, call, rest):
        answer = self.act(call, rest)
        return await answer if inspect.isawaitable(answer) else answer


def inject(call, rest):
    call.log_fault("timeout")
    raise TimeoutError("injected")


@pytest.mark.parametrize(
    ("act", "expected"),
    [
        (lambda call, rest: rest(call), (["q"] * 3, "live", None, None)),
        (lambda call, rest: "mocked", ("mocked", "rule", None, None)),
        (lambda call, rest: rest(call.with_args(limit=1)), (["q"], "live", {"query": "q", "limit": 1}, None)),
        (lambda call, rest: rest(call)[:2], (["q"] * 2, "rule", None, None)),
        (inject, (None, "rule", None, "timeout")),
    ],
)
def test_sources_answer_pass_on_change_wrap_and_inject(store, act, expected):
    with (
        contextlib.suppress(TimeoutError),
        store.run(sources=[Rule("outer", lambda c, rest: rest(c)), Rule("rule", act)]) as run,
    ):
        search("q")
    [call] = calls(store, run)
    assert (call.result, call.served_from, call.sent, call.fault) == expected
    assert call.asked == {"query": "q", "limit": 3} and call.args == (call.sent or call.asked)


def test_sources_see_async_and_streamed_calls(store):
    stream = tracestore.tool(lambda: (yield from "ab"), name="stream")
    rule = Rule(
        "rule", lambda call, rest: map(str.upper, rest(call)) if call.streams else rest(call.with_args(url="b"))
    )
    with store.run(sources=[rule]) as run:
        assert (asyncio.run(fetch("a")), list(stream())) == ("B", ["A", "B"])
    assert [(call.served_from, call.sent) for call in calls(store, run)] == [("live", {"url": "b"}), ("rule", None)]


class SdkObject(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="allow")


@pytest.mark.parametrize(
    ("request_", "response"),
    [
        (
            {
                "model": "m",
                "messages": [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "Hi"}],
            },
            {
                "choices": [{"message": calling("add", text="Sure", a=1)}],
                "usage": {"prompt_tokens": 30, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 20}},
            },
        ),
        (
            {
                "model": "m",
                "system": [{"type": "text", "text": "Be brief."}],
                "messages": [{"role": "user", "content": "Hi"}],
            },
            {
                "type": "message",
                "content": [
                    {"type": "text", "text": "Sure"},
                    {"type": "tool_use", "id": "t", "name": "add", "input": {"a": 1}},
                ],
                "usage": {
                    "input_tokens": 6,
                    "output_tokens": 5,
                    "cache_read_input_tokens": 20,
                    "cache_creation_input_tokens": 4,
                },
            },
        ),
        (
            {"model": "m", "instructions": "Be brief.", "input": "Hi"},
            {
                "object": "response",
                "output": [
                    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Sure"}]},
                    {"type": "function_call", "call_id": "c", "name": "add", "arguments": '{"a": 1}'},
                ],
                "usage": {"input_tokens": 30, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 20}},
            },
        ),
    ],
    ids=["chat", "anthropic", "responses"],
)
def test_three_dialects_read_the_same(store, request_, response):
    with store.run() as run:
        run.model_call(request=request_, response=SdkObject(**response))
    [call] = store.trace(run.id).model_calls
    assert (call.model, call.input_tokens, call.output_tokens, call.cached_tokens) == ("m", 30, 5, 20)
    assert (call.request, call.response) == (request_, response)
    assert [(turn.role, turn.text) for turn in call.messages] == [("system", "Be brief."), ("user", "Hi")]
    assert (call.reply.text, [(wanted.tool, wanted.args) for wanted in call.reply.calls]) == (
        "Sure",
        [("add", {"a": 1})],
    )


_message = st.sampled_from([{"content": 1}, {"content": True}, {"content": (1,)}, "a", "b", "c" * 80])
_request = st.fixed_dictionaries({"messages": st.lists(_message, max_size=6)}, optional={"system": _message})


@pytest.mark.slow
@settings(max_examples=25 if THOROUGH else 10)
@given(st.lists(st.tuples(st.booleans(), _request), min_size=1, max_size=12), st.randoms())
def test_requests_come_back_whole_however_the_history_changes(store, turns, rng):
    sent = []
    with store.run() as run:
        for extends, request in turns:
            earlier = rng.choice(sent)["messages"] if extends and sent else []
            sent.append({**request, "messages": earlier + request["messages"]})
            run.model_call("m", sent[-1], "ok")
    got = store.trace(run.id).model_calls
    for place in rng.sample(range(len(sent)), len(sent)):
        assert repr(got[place].request) == repr(sent[place])


def test_a_message_changed_in_place_is_seen(store):
    messages = [{"role": "user", "content": "first"}]
    with store.run() as run:
        run.model_call("m", messages, "ok")
        messages[0]["content"] = "second"
        run.model_call("m", messages, "ok")
    assert [call.messages[0].text for call in store.trace(run.id).model_calls] == ["first", "second"]


@pytest.mark.parametrize("shape", ["growing", "two conversations", "new system prompt", "sliding window"])
def test_history_is_stored_once(store, shape):
    threads = [[], []]
    with store.run() as run:
        for turn in range(200):
            messages = threads[turn % 2 if shape == "two conversations" else 0]
            messages += [{"role": "user", "content": f"<message {turn}>"}, {"role": "assistant", "content": "ok"}]
            system = [{"role": "system", "content": f"It is {turn if shape == 'new system prompt' else 0} o'clock"}]
            window = messages[-50:] if shape == "sliding window" else messages
            run.model_call("m", {"messages": system + window, "tools": [{"name": "<schema>"}]}, "ok")
    store.close()
    text = stored_text(store)
    assert (text.count("<message 0>"), text.count("<schema>")) == (1, 1)
    assert max(map(len, text.splitlines())) < 700


def test_mistakes_are_refused_where_they_are_made(store):
    with store.run() as run:
        with pytest.raises(InputError, match="finite number"):
            run.score("reward", float("nan"))
        with pytest.raises(InputError, match="input_tokens must be an integer"):
            run.model_call("m", input_tokens="many")
    with pytest.raises(InputError, match="not open"):
        run.output("too late")
    with pytest.raises(InputError, match="already been started"), run:
        pass
    with pytest.raises(InputError, match="not a source"):
        store.run(sources=[print])
    assert store.trace(run.id).cut_short is None


@pytest.mark.slow
def test_a_40_mb_result_is_kept_and_one_past_the_limit_is_a_gap(store):
    @tracestore.tool
    def dump(megabytes):
        return "0123456789" * (100_000 * megabytes)

    with store.run() as run:
        dump(40)
        assert len(dump(270)) == 270_000_000
    kept, refused = calls(store, run)
    assert (len(kept.result), refused.ok, store.trace(run.id).lost_events) == (40_000_000, None, 1)
    assert store.sql("SELECT max(length(result->>'$')) FROM tool_calls").fetchall() == [(40_000_000,)]


def test_recording_imports_nothing_heavy():
    script = """
        import sys, tracestore
        with tracestore.open() as store, store.run() as run:
            tracestore.tool(lambda: 1)()
            run.model_call("m", "hello", "hi")
        heavy = {"duckdb", "numpy", "click", "rich", "pydantic", "deepdiff", "rapidfuzz", "asyncio"}
        print(*heavy & sys.modules.keys())
    """
    assert python(script).split() == []
