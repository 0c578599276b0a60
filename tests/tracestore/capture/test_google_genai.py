"""The automatic function calls of google-genai."""

import asyncio

import pytest
from google import genai
from pydantic import BaseModel

import tracestore
from tracestore import engine

pytestmark = pytest.mark.slow
WAYS = ("sync", "stream", "async", "chat")
CALLS = [
    ("plan", {"trip": {"city": "Paris", "days": 3}}),
    ("plan", {"trip": "nowhere"}),
    ("broken", {"city": "Rome"}),
    ("marked", {"city": "Oslo"}),
]
ran = []


class Trip(BaseModel):
    city: str
    days: int


def plan(trip: Trip) -> Trip:
    ran.append("plan")
    return Trip(city=trip.city, days=trip.days + 1)


def broken(city: str) -> str:
    ran.append("broken")
    raise KeyError(f"no station in {city}")


@tracestore.tool(name="another_name")
def marked(city: str) -> str:
    ran.append("marked")
    return f"Calm in {city}"


@pytest.fixture
def ask(model):
    model.server.script[:] = [{"calls": CALLS}, {"text": "Done"}]
    client = genai.Client(api_key="dummy", http_options={"base_url": model.server.url})
    asked = {"model": "gemini-2.5-flash", "config": {"tools": [plan, broken, marked]}}
    ran.clear()

    def ask(way):
        if way == "sync":
            return client.models.generate_content(contents="Go", **asked).text
        if way == "stream":
            return "".join(one.text or "" for one in client.models.generate_content_stream(contents="Go", **asked))
        if way == "chat":
            return client.chats.create(**asked).send_message("Go").text
        return loop.run_until_complete(client.aio.models.generate_content(contents="Go", **asked)).text

    loop = asyncio.new_event_loop()
    yield ask
    loop.run_until_complete(client.aio.aclose())
    loop.close()


def results_sent(request):
    return [part["functionResponse"]["response"] for part in request["contents"][-1]["parts"]]


@pytest.mark.parametrize("way", WAYS)
def test_each_call_is_logged_once_and_replays_without_running(way, ask, model, store):
    ask(way)
    unrecorded = results_sent(model.requests[-1])
    with store.run(capture=True) as run:
        run.output(ask(way))
    assert results_sent(model.requests[-1]) == unrecorded
    logged = [(call.tool, call.args, call.ok) for call in store.trace(run.id).tool_calls if call.witnessed]
    assert logged == [(*CALLS[0], True), (*CALLS[2], False), (*CALLS[3], True)]

    model.stop()
    ran.clear()
    with engine.replay(store, run.id) as again:
        again.output(ask(way))
    assert ran == []


def test_a_fault_and_a_refusal_reach_the_model(ask, model, store):
    with store.run(capture=True) as run:
        ask("sync")
    ran.clear()
    seq = next(call.seq for call in store.trace(run.id).tool_calls if call.witnessed)
    with engine.fork(store, run.id, seq, fault="error:no forecast"):
        ask("sync")
    assert "no forecast" in results_sent(model.requests[-1])[0]["error"]

    with store.run(capture=True, policy={"rules": [{"tool": "*", "then": "reject", "why": "not today"}]}):
        ask("async")
    assert "not today" in results_sent(model.requests[-1])[3]["error"] and ran == []
