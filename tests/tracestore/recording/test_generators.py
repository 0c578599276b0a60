"""Generators that each hold a run open, and take turns in one context."""

import asyncio
import contextlib
import sys

import pytest

import tracestore
from support import cli, script

say = tracestore.tool(name="say")(lambda word: word)


def words_by_task(store):
    return {trace.task: "".join(call.args["word"] for call in trace.tool_calls) for trace in store.traces()}


def test_each_call_is_in_its_own_generator_s_run(store):
    @contextlib.contextmanager
    def aside(name):
        with store.run(task=name.upper()):
            yield

    def chat(name, turns):
        with store.run(task=name):
            with aside(name):
                say("!")
            for _ in range(turns):
                yield say(name)

    async def chat_async(name):
        async with store.run(task=name):
            yield say(name)
            yield await asyncio.to_thread(say, name)

    async def take_turns():
        chats = [chat_async("x"), chat_async("y")]
        for one in chats * 3:
            await anext(one, None)

    for one in [chat("a", 4), chat("b", 1), chat("c", 2)] * 5:
        next(one, None)
    asyncio.run(take_turns())
    expected = {"a": "aaaa", "b": "b", "c": "cc", "x": "xx", "y": "yy"}
    assert words_by_task(store) == expected | dict.fromkeys("ABC", "!")


@pytest.mark.slow
def test_one_such_run_replays_alone(store):
    script("""
        import tracestore
        say, store = tracestore.tool(name="say")(lambda word: word), tracestore.open()
        def chat(name):
            with store.run(task=name):
                yield say(name)
                yield say(name)
        for one in [chat("a"), chat("b")] * 3:
            next(one, None)""")
    cli("record", "--", sys.executable, "agent.py")
    (first,) = (trace for trace in store.traces() if trace.task == "a")
    assert len(first.tool_calls) == 2
    cli("replay", first.id, "--no-sandbox")
