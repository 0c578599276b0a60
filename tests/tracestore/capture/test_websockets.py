"""Responses' websocket mode, through the real clients of `websockets`."""

import asyncio
import json
import threading

import agents
import openai
import pytest
from provider import response
from websockets.asyncio.client import connect as connect_async
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect
from websockets.sync.server import serve

from support import newest
from tracestore import ReplayError, engine


def events_for(request, number):
    is_answered = "function_call_output" in json.dumps(request["input"])
    call = {"type": "function_call", "id": "fc", "call_id": "c1", "name": "weather", "arguments": "{}"}
    whole = response(f"said {number}", id=f"resp_{number}")
    whole |= {"output": [call]} if request.get("tools") and not is_answered else {}
    opening = {"type": "response.created", "response": whole | {"status": "in_progress", "output": []}}
    lane = {"stream_id": request["stream_id"]} if "stream_id" in request else {}
    events = [opening, {"type": "response.completed", "response": whole}]
    return [json.dumps(event | lane | {"sequence_number": n}, indent=1) for n, event in enumerate(events)]


@pytest.fixture
def server(model, monkeypatch):
    def answer(socket):
        served.opened += 1
        held = []
        for message in socket:
            served.requests.append(request := json.loads(message))
            if request["type"] == "response.create":
                first, last = events_for(request, len(served.requests))
                socket.send(first)
                if request["input"] == "cut":
                    return socket.close(1011)
                held.insert(0, last)
                while held and request["input"] != "hold":
                    socket.send(held.pop(0))
        return None

    with serve(answer, "127.0.0.1", 0) as served:
        served.opened, served.requests = 0, []
        served.url = f"ws://127.0.0.1:{served.socket.getsockname()[1]}/v1"
        threading.Thread(target=served.serve_forever, daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", served.url.replace("ws", "http"))
        yield served


def two_turns(second="and then?"):
    heard, previous = [], openai.omit
    with openai.OpenAI().responses.connect() as connection:
        for text in ("hi", second):
            connection.response.create(model="m", input=text, previous_response_id=previous)
            event = next(event for event in connection if event.type in ("response.completed", "error"))
            if event.type == "error":
                return [*heard, event.status]
            previous = event.response.id
            heard.append(event.response.output_text)
    return heard


@pytest.mark.slow
def test_each_response_is_a_call_that_replays_and_forks(server, store):
    with store.run(capture=True) as run:
        assert two_turns() == ["said 1", "said 2"]
    trace = store.trace(run.id)
    calls = trace.model_calls
    assert [(call.reply.text, call.input_tokens, call.unfinished) for call in calls] == [
        ("said 1", 10, None),
        ("said 2", 10, None),
    ]
    with engine.replay(store, run.id):
        assert two_turns() == ["said 1", "said 2"]
    with pytest.raises(ReplayError, match="differs"), engine.replay(store, run.id):
        two_turns("another")
    with engine.fork(store, run.id, calls[1].seq, fault="429"):
        assert two_turns() == ["said 1", 429]
    with engine.fork(store, run.id, calls[1].seq, fault="timeout"), pytest.raises(TimeoutError):
        two_turns()
    assert (trace.gaps, server.opened) == ([], 1)

    with engine.fork(store, run.id, calls[1].seq, model="other"):
        assert two_turns() == ["said 1", "said 3"]
    sent = server.requests[-1]  # A new connection knows no earlier response.
    assert (sent["model"], len(sent["input"]), sent.keys() & {"previous_response_id", "stream"}) == ("other", 3, set())
    with engine.fork(store, run.id, calls[1].seq, fault="cut"), pytest.raises(ConnectionClosedError):
        two_turns()


@pytest.mark.slow
def test_openai_agents_replays_with_no_connection(server, store):
    @agents.function_tool
    def weather() -> str:
        return "Sunny"

    async def run_agent():
        async with agents.responses_websocket_session() as session:
            return (await session.run(agents.Agent(name="a", model="m", tools=[weather]), "hi")).final_output

    with store.run(capture=True) as run:
        assert asyncio.run(run_agent()) == "said 2"
    trace = store.trace(run.id)
    assert (trace.input_tokens, [call.result for call in trace.tool_calls], trace.gaps) == (20, ["Sunny"], [])
    with engine.replay(store, run.id):
        assert asyncio.run(run_agent()) == "said 2"
    assert server.opened == 1
    with engine.fork(store, run.id, trace.tool_calls[0].seq, result="Rain"):
        assert asyncio.run(run_agent()) == "said 3"
    assert server.requests[-1]["input"][-1]["output"] == "Rain"


def create(text, **more):
    return json.dumps({"type": "response.create", "model": "m", "input": text, **more})


def test_lanes_are_told_apart_while_another_thread_reads(server, store):
    def agent(*lanes):
        heard = []
        with connect(f"{server.url}/responses") as socket:
            reader = threading.Thread(target=lambda: heard.extend(socket.recv(5) for _ in range(4)))
            reader.start()
            socket.send(create("hold", stream_id=lanes[0]))
            socket.send(create("hi", stream_id=lanes[1]))
            reader.join()
            with pytest.raises(TimeoutError):
                socket.recv(0)
        return heard

    with store.run(capture=True) as run:
        live = agent("a", "b")
    assert set(live) == {text for n, one in enumerate(server.requests) for text in events_for(one, n + 1)}
    assert [call.reply.text for call in store.trace(run.id).model_calls] == ["said 1", "said 2"]
    with engine.replay(store, run.id):
        heard = list(map(json.loads, agent("x", "y")))
    assert {(event["stream_id"], event["response"]["id"]) for event in heard} == {("x", "resp_1"), ("y", "resp_2")}


def test_a_connection_that_breaks_does_so_in_a_replay(server, store):
    def agent():
        with connect(f"{server.url}/responses") as socket, pytest.raises(ConnectionClosedError):
            socket.send(create("cut"))
            list(socket)

    with store.run(capture=True) as run:
        agent()
    with engine.replay(store, run.id):
        agent()
    assert (newest(store, "replay").model_calls[0].unfinished, server.opened) == ("cut", 1)


@pytest.mark.parametrize("path", ["/responses", "/realtime"])
def test_any_other_message_is_a_gap(path, server, store):
    with store.run(capture=True) as run, connect(server.url + path) as socket:
        socket.send(json.dumps({"type": "response.steer"}))
    assert store.trace(run.id).hiding("model_calls")


@pytest.mark.slow
def test_a_connection_that_is_older_than_the_run_is_a_gap_and_a_replay_cannot_use_it(server, store):
    request = json.dumps({"type": "response.create", "model": "m", "input": "hi"})
    with connect(f"{server.url}/responses") as older:
        with store.run(capture=True) as run:
            older.send(request), older.recv()
        assert store.trace(run.id).hiding("model_calls").kind == "connection"
        with pytest.raises(ReplayError, match="were refused"), engine.replay(store, run.id):
            older.send(request)
    assert len(server.requests) == 1

    async def agent():
        async with connect_async(f"{server.url}/responses") as older, store.run(capture=True) as run:
            await older.send(request)
        return store.trace(run.id)

    assert asyncio.run(agent()).hiding("model_calls")
