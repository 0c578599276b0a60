"""Each framework's seam, in this process."""

import asyncio
import json
import sys
import types
from importlib import import_module
from pathlib import Path
from typing import Annotated

import pytest
import task

import tracestore
from tracestore import ReplayError, engine

WAYS = ("sync", "async", "stream")
CASES = [
    *((agent, (way,)) for agent in ("openai", "langgraph", "openai_agents", "anthropic") for way in WAYS),
    *(("pydantic_ai", (way, api)) for way in WAYS for api in ("openai", "openai-chat")),
    *(("smolagents", (way,)) for way in ("sync", "stream", "code")),
    ("anthropic", ("thread",)),
]
FRAMEWORKS = ["langgraph", "openai_agents", "anthropic", "pydantic_ai", "smolagents"]


def run_agent(agent, *mode):
    if provider := sys.modules.get("agents.models.openai_provider"):
        provider._http_client = None  # It is shared, and belongs to the event loop that used it first.
    asyncio.set_event_loop(asyncio.new_event_loop())
    return import_module(f"agent_{agent}").main(*mode)


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "mode"), CASES, ids=str)
def test_every_mode_records_forks_and_replays(agent, mode, model, store, monkeypatch):
    with store.run(capture=True) as run:
        run.output(answer := str(run_agent(agent, *mode)))
    trace = store.trace(run.id)
    assert "Sunny in City0" in answer
    assert [call.witnessed for call in trace.tool_calls] == [agent != "openai"] * 2
    assert trace.model_calls[0].reply.calls or mode == ("code",)

    (bodies := Path("tool_bodies.log")).touch()
    model.server.forget()
    seq = next(call.seq for call in trace.tool_calls if call.tool == "get_weather")
    with engine.fork(store, run.id, seq, tool="get_weather", result="Sunny in City0, then hail") as fork:
        run_agent(agent, *mode)
    assert "then hail" in str(model.requests[-1])
    first = engine.diff(trace, store.trace(fork.id)).first
    assert (first.cause, first.a_seq) == ("tool_result", seq)

    model.server.forget()
    with engine.fork(store, run.id, seq, tool="get_weather", fault="error:no forecast") as fork:
        run_agent(agent, *mode)
    faulted = store.trace(fork.id)
    assert [(call.served_from, call.status) for call in faulted.model_calls][:2] == [("recorded", 200), ("live", 200)]
    assert "no forecast" in str(model.requests[-1]) and "Sunny in City0" not in str(model.requests[-1])
    first = engine.diff(trace, faulted).first
    assert (first.cause, first.a_seq, first.a_step) == ("fault", seq, "get_weather")

    model.stop()
    with engine.replay(store, run.id) as again:
        again.output(str(run_agent(agent, *mode)))
    assert agent == "openai" or bodies.read_text() == ""

    monkeypatch.setattr(task, "QUESTION", "And in Rome?")
    with pytest.raises(ReplayError, match=r"(messages|input)\[\d\].*Rome") as raised, engine.replay(store, run.id):
        run_agent(agent, *mode)
    assert "Paris" in str(raised.value)


@pytest.mark.slow
@pytest.mark.parametrize("agent", FRAMEWORKS)
def test_a_tools_exception_comes_back(agent, model, store, monkeypatch):
    def get_weather(city: str) -> str:
        """Get the weather in a city.

        Args:
            city: Name of the city.
        """
        ran.append(city)
        raise KeyError(f"no station in {city}")

    def outcome():
        try:
            return str(run_agent(agent))
        except KeyError as error:  # Some frameworks let it through.
            return repr(error.args)

    ran = []
    monkeypatch.setattr(task, "TOOLS", [get_weather, task.add])
    model.behave("parallel=0")
    with store.run(capture=True) as run:
        run.output(outcome())
    [call] = store.trace(run.id).tool_calls
    assert (call.ok, call.error) == (False, "KeyError: 'no station in City0'")
    model.stop()
    with engine.replay(store, run.id) as again:
        again.output(outcome())
    assert ran == ["City0"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Function .* has decorators")
@pytest.mark.parametrize("agent", FRAMEWORKS)
def test_a_decorated_tool_is_one_call_and_keeps_its_replay_flag(agent, model, store, monkeypatch):
    monkeypatch.setattr(task, "TOOLS", [tracestore.tool(task.get_weather), tracestore.tool(task.add, replay=False)])
    with store.run(capture=True) as run:
        run_agent(agent)
    assert sorted(call.tool for call in store.trace(run.id).tool_calls) == ["add", "get_weather"]
    Path("tool_bodies.log").touch()
    with engine.replay(store, run.id):
        run_agent(agent)
    assert Path("tool_bodies.log").read_text().split() == ["add"]


@pytest.mark.slow
def test_langchain_leaves_injected_arguments_out_and_keeps_artifacts_and_callbacks(store):
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool, InjectedToolArg, tool

    @tool(response_format="content_and_artifact")
    def lookup(word: str, user: Annotated[object, InjectedToolArg], config: RunnableConfig):
        """Look a word up."""
        return f"found {word}", {"rows": (1, 2)}

    class Shout(BaseTool):
        name: str = "shout"
        description: str = "Shout."

        def _run(self, text: str, run_manager=None) -> str:
            return text.upper()

    class Ends(BaseCallbackHandler):
        def on_tool_end(self, output, **details):
            ended.append(output)

    def agent():
        call = {"type": "tool_call", "id": "c1", "name": "lookup", "args": {"word": "cat", "user": object()}}
        message = lookup.invoke(call, {"callbacks": [Ends()]})
        return message.content, message.artifact, Shout().invoke("hi"), asyncio.run(Shout().ainvoke({"text": "ho"}))

    ended = []
    with store.run(capture=True) as run:
        expected = agent()
    calls = store.trace(run.id).tool_calls
    assert [call.args for call in calls] == [{"word": "cat"}, {"text": "hi"}, {"text": "ho"}]
    assert calls[0].provider_id == "c1"
    with engine.replay(store, run.id):
        assert agent() == expected == ("found cat", {"rows": (1, 2)}, "HI", "HO")
    assert len(ended) == 2


@pytest.mark.slow
def test_a_hand_built_function_tool_and_an_agent_as_a_tool(model, store):
    from agents import Agent, FunctionTool, Runner

    async def add(context, arguments):
        ran.append(json.loads(arguments))
        return "sum=5"

    def agent():
        sys.modules["agents.models.openai_provider"]._http_client = None
        schema = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
        weather = Agent(name="inner", model="m").as_tool("get_weather", "Weather.", parameters=City)
        tools = [weather, FunctionTool("add", "Add.", schema, add)]
        return asyncio.run(Runner.run(Agent(name="outer", model="m", tools=tools), "Go")).final_output

    from pydantic import BaseModel

    class City(BaseModel):
        city: str

    ran = []
    with store.run(capture=True) as run:
        run.output(agent())
    trace = store.trace(run.id)
    assert [call.parent is not None for call in trace.model_calls] == [False, True, False]
    model.stop()
    with engine.replay(store, run.id) as again:
        again.output(agent())
    assert ran == [{"a": 2, "b": 3}]
    assert engine.diff(trace, store.trace(again.id)).identical


def test_an_unsupported_version_warns_and_the_agent_goes_on(store, capfd):
    from tracestore.capture import _adapt

    class Tool:
        def __call__(self):  # It has no `name`, `inputs` or `forward`.
            return "ran"

    _adapt("frameworks.smolagents", types.SimpleNamespace(__name__="smolagents.tools", Tool=Tool))
    _adapt("frameworks.langchain", types.ModuleType("langchain_core.tools.base"))
    with store.run(capture=True) as run:
        assert Tool()() == "ran"
    assert store.sql("SELECT run_id, kind FROM gaps").fetchall() == [(run.id, "unsupported")]
    assert capfd.readouterr().err.count("is not supported (AttributeError") == 2
