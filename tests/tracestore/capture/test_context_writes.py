"""What adapters share for tools that are classes, wrap one another, or write to a context."""

import asyncio
import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import stored_text
from tracestore import ReplayError, engine
from tracestore.capture.context_writes import ContextWrites, notice
from tracestore.capture.executions import ToolExecution, asked_as
from tracestore.capture.seams import seam_subclasses
from tracestore.values import canonical, encode
from tracestore.values.rebuild import rebuild

KEYS = st.sampled_from("abc")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | KEYS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)
)


class State:
    def __init__(self):
        self.values = {"notes": []}

    async def put(self, key, value):
        self.values[key] = value

    def get(self, key):
        return self.values[key]


notice(State, "put")
notice(State, "get", reads=True)


def run_tools(body, *calls):
    """The state that parallel calls of a tool leave."""
    state = State()

    async def call_all():
        executions = ((ToolExecution("tool", writes=ContextWrites(state=state)), args) for args in calls)
        await asyncio.gather(*(one.call_async(args, lambda sent: body(state, **sent)) for one, args in executions))

    asyncio.run(call_all())
    return state.values


@given(st.dictionaries(KEYS, VALUES), st.dictionaries(KEYS, VALUES))
def test_the_logged_changes_turn_what_was_into_what_is(before, after):
    live, replayed = copy.deepcopy(before), copy.deepcopy(before)
    recording, replay = ContextWrites(), ContextWrites(values=replayed)
    recording.follow("values", live)
    live.clear()
    live.update(after)
    replay.served = rebuild(encode(recording.take()))
    asyncio.run(replay.redo(State()))
    assert canonical(replayed) == canonical(after)


def test_a_replay_leaves_the_state_as_the_last_write_did(store):
    async def write(state, text, wait_s):
        await state.put("last", text)
        if not wait_s:
            await asyncio.to_thread(lambda: state.get("notes").append(text))
        await asyncio.sleep(wait_s)

    calls = {"text": "first", "wait_s": 0.02}, {"text": "second", "wait_s": 0}
    with store.run(capture=True) as run:
        assert run_tools(write, *calls) == {"notes": ["second"], "last": "second"}
    with engine.replay(store, run.id) as again:
        assert run_tools(None, *calls) == {"notes": ["second"], "last": "second"}
    with engine.replay(store, again.id):
        assert run_tools(None, *calls) == {"notes": ["second"], "last": "second"}


def test_a_write_that_cannot_be_made_again_is_no_match(store):
    with store.run(capture=True) as run:
        run_tools(lambda state: state.put("client", object()), {})
    with pytest.raises(ReplayError, match="--rerun"), engine.replay(store, run.id):
        run_tools(None, {})


def test_a_secret_in_the_state_is_redacted_by_its_name(store):
    async def log_in(state):
        await state.put("access_token", "plum-1111-2222-3333")
        await state.put("user", {})
        state.get("user")["api_key"] = "plum-4444-5555-6666"

    with store.run(capture=True):
        run_tools(log_in, {})
    assert "access_token" in str(stored_text(store)) and "plum" not in str(stored_text(store))


def test_a_tool_class_is_one_call_through_mixins_and_parents_but_not_through_recursion(store):
    class Tool:
        pass

    class Early(Tool):
        def run(self, depth):
            return depth and self.run(depth - 1)

    @seam_subclasses(Tool, "run")
    def _(original, tool, depth):
        return lambda: ToolExecution("run").call({"depth": depth}, lambda args: original(tool, **args))

    class Child(Early):
        def run(self, depth):
            return super().run(depth)

    class Runs:
        def run(self, depth):
            return depth

    class Mixed(Runs, Tool):
        pass

    with store.run(capture=True) as run:
        with asked_as("call_1"):
            Child().run(1)
        Mixed().run(7)
    logged = [(call.args["depth"], call.provider_id) for call in store.trace(run.id).tool_calls]
    assert logged == [(1, "call_1"), (0, None), (7, None)]
