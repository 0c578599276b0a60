"""The MCP wrapper over HTTP, between the real client and the real server, on both revisions."""

import asyncio
import contextlib
import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx2
import mcp_shop as shop
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from mcp import Client, MCPError
from mcp.shared.inbound import validate_mcp_param_headers
from mcp_shop import answering, calling, giving_up, until, use

from support import newest
from tracestore import ReplayError, engine
from tracestore.engine.running.proxies.mcp import headers
from tracestore.engine.running.proxies.mcp.http import relaying
from tracestore.engine.running.proxies.mcp.link import Link, ProtocolError
from tracestore.engine.running.proxies.mcp.mediator import Mediator
from tracestore.engine.running.replay.answers import RecordedAnswer
from tracestore.engine.support.http_server import serving
from tracestore.events import Decision, Reading
from tracestore.recording import scope
from tracestore.recording.sources import DecidingSource, Reply
from tracestore.values import encode

pytestmark = pytest.mark.slow
on_both = pytest.mark.parametrize("mode", shop.REVISIONS.values(), ids=shop.REVISIONS)

READS = {"effects": {"look": "read", "wait": "read"}, "timeout_s": 20}


@contextlib.contextmanager
def wrapped(opening, upstream=None):
    """The URL of a wrapper in this run. The block itself is outside it, as a client in another process is."""
    with opening as run, relaying(Mediator(scope.Scope(run), "shop"), upstream) as url:
        tokens = scope.active.set(None), scope.is_outside.set(True)
        try:
            yield url
        finally:
            scope.active.reset(tokens[0]), scope.is_outside.reset(tokens[1])


def recording(store, policy=None):
    return wrapped(store.run(policy=policy, capture=True), shop.url())


def replaying(store, trace):
    return wrapped(engine.replay(store, trace.id))


@on_both
def test_a_cancelled_call_stops_at_the_server_and_waits_to_be_cancelled_in_a_replay(store, mode):
    with recording(store) as url:
        use(url, giving_up("wait", lambda: shop.done), mode)
        until(lambda: "stopped waiting" in shop.done)
    [call] = (trace := store.trace("last")).tool_calls
    assert call.error == "CancelledError"
    with replaying(store, trace) as url:
        use(url, giving_up("wait", lambda: newest(store, "replay").tool_calls), mode)


def test_an_error_that_answers_a_cancellation_is_not_the_calls_result(store):
    def answer(exchange):
        (is_called if b"tools/call" in exchange.body else is_cancelled).set()
        is_cancelled.wait()
        exchange.send(Reply(200, [], b'{"id": 1, "error": {"code": 0, "message": "Request cancelled"}}'))

    is_called, is_cancelled = threading.Event(), threading.Event()
    with serving(answer) as upstream, wrapped(store.run(), upstream) as url, ThreadPoolExecutor() as pool:
        post = partial(httpx2.post, url, headers={"mcp-session-id": "s"})
        pool.submit(post, json={"id": 1, "method": "tools/call", "params": {"name": "wait"}})
        is_called.wait()
        post(json={"method": "notifications/cancelled", "params": {"requestId": "1"}})
    assert [call.error for call in store.trace("last").tool_calls] == ["CancelledError"]


@on_both
def test_a_held_call_whose_client_has_left_never_runs(store, mode):
    with recording(store, READS) as url:
        use(url, giving_up("ship", lambda: engine.pending_approvals(store), city="Oslo"), mode)
        until(lambda: not engine.pending_approvals(store))
    assert shop.done == [] and [call.decision for call in store.trace("last").tool_calls] == ["rejected"]


@on_both
def test_a_client_ends_only_its_own_request_of_that_id(store, mode):
    async def two_clients(first):
        held = asyncio.create_task(calling("ship", city="Oslo")(first))
        await asyncio.to_thread(until, lambda: engine.pending_approvals(store))
        for steps in calling("look"), giving_up("wait", lambda: shop.done):
            async with Client(url, mode=mode) as other:
                await steps(other)
        await asyncio.to_thread(until, lambda: "stopped waiting" in shop.done)
        await asyncio.to_thread(engine.pending_approvals(store)[0].decide, "approve")
        return await held

    with recording(store, READS) as url:
        assert use(url, two_clients, mode) == "shipped to Oslo"
    assert [call.ok for call in store.trace("last").tool_calls if call.tool == "ship"] == [True]


def test_a_stream_that_the_server_closes_is_resumed(store):
    async def steps(client):
        async def note(step, *_):
            progress.append(step)

        return (await client.call_tool("count_stock", progress_callback=note)).content[0].text

    progress = []
    with recording(store) as url:
        assert use(url, steps, "legacy") == "counted"
    assert progress == [1, 2] and [call.ok for call in store.trace("last").tool_calls] == [True]


@on_both
def test_a_policy_replays_with_no_reviewer_and_no_server(store, mode):
    def review(call):
        return {"Oslo": True, "Rome": False}.get(call.args["city"], {"decision": "modify", "args": {"city": "Tromsø"}})

    async def steps(client):
        await client.list_tools()
        return [await calling("ship", city=city)(client) for city in ("Oslo", "Rome", "Bern")]

    with recording(store, {"reviewer": review}) as url:
        live = use(url, steps, mode)
    assert live[::2] == shop.done == ["shipped to Oslo", "shipped to Tromsø"] and "rejected" in live[1]
    with replaying(store, store.trace("last")) as url:
        assert use(url, steps, mode) == live


@on_both
def test_a_question_is_asked_again_and_another_answer_diverges(store, mode):
    with recording(store, {"reviewer": lambda call: True}) as url:
        assert use(url, calling("refund", order=7), mode, **answering(True)) == "refund 7: True"
    trace = store.trace("last")
    assert [(call.tool, call.ok) for call in trace.tool_calls] == [("refund", True)]
    assert [one.verdict for one in trace.of_type(Decision)].count("pending") == 1
    with replaying(store, trace) as url:
        assert use(url, calling("refund", order=7), mode, **answering(True)) == "refund 7: True"
    with pytest.raises(ReplayError, match="answer"), replaying(store, trace) as url:
        use(url, calling("refund", order=7), mode, **answering(False))


@pytest.mark.parametrize(
    ("tool", "result", "structured"),
    [
        ("look", 5, {"result": "5"}),
        ("count", "9", {"result": 9}),
        ("parcel", {"weight": 2, "city": "Rome"}, {"weight": 2, "city": "Rome"}),
    ],
)
def test_a_forks_result_fits_the_output_schema(store, tool, result, structured):
    async def steps(client):
        return (await client.call_tool(tool)).structured_content

    with recording(store) as url:
        use(url, steps)
    [call] = (trace := store.trace("last")).tool_calls
    with wrapped(engine.fork(store, trace.id, call.seq, result=result)) as url:
        assert use(url, steps) == structured


class Nine(DecidingSource):
    """Stands for a mock."""

    name = "mock"

    def decide(self, call):
        return RecordedAnswer(9) if call.kind == "tool" else call


@on_both
def test_a_mocks_result_fits_the_schema_of_a_tool_that_the_client_has_not_listed(store, mode):
    with wrapped(store.run(sources=[Nine()]), shop.url()) as url:
        assert use(url, lambda client: client.call_tool("count"), mode).structured_content == {"result": 9}


def test_the_schema_may_be_on_a_later_page(store):
    class Pages(Link):
        def forward(self, request):
            last = {"tools": [{"name": "count", "outputSchema": {"properties": {"n": {"type": "integer"}}}}]}
            return {"result": last if request["params"].get("cursor") == "2" else {"tools": [], "nextCursor": "2"}}

    with store.run(sources=[Nine()]) as run:
        call = {"id": 1, "method": "tools/call", "params": {"name": "count"}}
        assert Mediator(scope.Scope(run), "shop").answer(call, Pages())["result"]["structuredContent"] == {"n": 9}


def test_errors_and_subscriptions_replay_and_content_that_was_never_read_diverges(store):
    async def steps(client):
        async with client.listen(tools_list_changed=True):
            with pytest.raises(MCPError, match="closed"):
                await client.call_tool("closed")
            return (await client.read_resource("shop://home")).contents[0].text

    async def other(client):
        await steps(client)
        with pytest.raises(MCPError, match="no such resources/read"):
            await client.read_resource("shop://sale")

    with recording(store) as url:
        use(url, steps)
    with replaying(store, trace := store.trace("last")) as url:
        assert use(url, steps) == "the home page"
    with pytest.raises(ReplayError, match="shop://sale"), replaying(store, trace) as url:
        use(url, other)


def test_no_shape_of_call_gets_past_the_policy(store):
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "ship", "arguments": {"city": "Oslo"}}}
    as_task = call | {"id": 2, "params": call["params"] | {"task": {}}}
    with recording(store, {"above_autonomy": "reject"}) as url, httpx2.Client() as client:
        plain, task = client.post(url, json=[call | {"id": 1}, as_task, call]).json()
        fetch = {"jsonrpc": "2.0", "id": 3, "method": "tasks/result", "params": task["result"]["task"]}
        assert plain["result"]["isError"] and client.post(url, json=fetch).json()["result"] == plain["result"]
        assert client.post(url, json=call).status_code == 202
        assert "error" in client.post(url, json=call | {"id": 4, "params": ["ship"]}).json()
        for unread in gzip.compress(json.dumps(call).encode()), json.dumps(call) + ",", json.dumps([[call]]):
            assert client.post(url, content=unread).status_code == 400
    assert shop.requests == []


def test_a_call_is_logged_whatever_its_client_says_of_it(store):
    marked = {"name": "look", "_meta": {"tracestore/seen": {"run": "another", "call": "1"}}}
    with recording(store) as url:
        httpx2.post(url, json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": marked})
    assert [call.tool for call in store.trace("last").tool_calls] == ["look"]


TASK = {"taskId": "t", "status": "working", "createdAt": "2026-01-01", "lastUpdatedAt": "2026-01-01"}
FAILED = {"content": [{"type": "text", "text": "no stock"}], "isError": True}


@pytest.mark.parametrize(
    ("created", "method", "outcome", "ok"),
    [
        ({"task": TASK}, "tasks/get", {"result": TASK}, None),
        ({"task": TASK}, "tasks/get", {"result": TASK | {"status": "failed", "statusMessage": "no stock"}}, False),
        ({"task": TASK}, "tasks/result", {"result": FAILED}, False),
        ({"task": TASK}, "tasks/result", {"error": {"code": -32603, "message": "no stock"}}, False),
        ({"task": TASK}, "tasks/result", {"result": {"content": []}}, True),
        (
            TASK | {"resultType": "task"},
            "tasks/get",
            {"result": TASK | {"status": "completed", "result": FAILED}},
            False,
        ),
        (TASK | {"resultType": "task"}, "tasks/get", {"result": TASK | {"status": "completed", "result": {}}}, True),
    ],
)
def test_a_call_that_became_a_task_ends_as_the_task_did(store, created, method, outcome, ok):
    class Server(Link):
        def forward(self, request):
            return {"result": created} if request["method"] == "tools/call" else outcome

    def answers(opening, link):
        with opening as run:
            answer = partial(Mediator(scope.Scope(run), "shop").answer, link=link)
            call = answer({"id": 1, "method": "tools/call", "params": {"name": "ship", "task": {}}})
            return call, answer({"id": 2, "method": method, "params": {"taskId": "t"}})

    live = answers(store.run(), Server())
    [call] = (trace := store.trace("last")).tool_calls
    assert (call.ok, "no stock" in str(call.error)) == (ok, ok is False)
    assert answers(engine.replay(store, trace.id), Link()) == live


def test_a_lost_session_keeps_its_status_in_a_replay(store):
    def status(url):
        sent = {"mcp-session-id": "gone", "accept": "application/json, text/event-stream"}
        return httpx2.post(url, json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, headers=sent).status_code

    with recording(store) as url:
        assert status(url) == 404
    with replaying(store, store.trace("last")) as url:
        assert status(url) == 404


def test_a_stream_that_the_client_drops_is_resumed_and_logged_as_one_call(store):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "raw", "version": "1"}}
    sent = {"accept": "application/json, text/event-stream", "mcp-protocol-version": "2025-11-25"}
    with recording(store) as url, httpx2.Client(headers=sent) as client:
        greeted = client.post(url, json={"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})
        client.headers["mcp-session-id"] = greeted.headers["mcp-session-id"]
        client.post(url, json={"jsonrpc": "2.0", "method": "notifications/initialized"})
        call = {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "count_stock"}}
        with client.stream("POST", url, json=call) as dropped:
            last = next(dropped.iter_lines()).removeprefix("id: ")
        until(lambda: "counted" in client.get(url, headers={"last-event-id": last}).text)
    assert [call.ok for call in store.trace("last").tool_calls] == [True]


def test_a_demand_to_log_in_reaches_the_client_as_it_is_and_is_not_logged(store):
    demand = Reply(401, [("www-authenticate", "Bearer")], b"log in")
    with serving(lambda exchange: exchange.send(demand)) as upstream, wrapped(store.run(), upstream) as url:
        response = httpx2.post(url, json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    assert (response.status_code, response.headers["www-authenticate"], response.text) == (401, "Bearer", "log in")
    assert not store.trace("last").of_type(Reading)


def test_an_error_is_logged_under_the_name_that_old_recordings_have():
    assert encode(ProtocolError({"message": "no"}))["type"] == "tracestore.engine.relays.mcp.ProtocolError"


@seed(1)
@settings(max_examples=60, deadline=None)
@given(
    st.sampled_from([None, "a b", " a", "", "ø", "a\n", "\x7f", "=?base64?YQ==?="]),
    st.none() | st.integers(),
    st.none() | st.booleans(),
)
def test_mirrored_headers_are_what_the_sdks_server_accepts(text, number, flag):
    def marked(kind, name):
        return {"type": kind, "x-mcp-header": name}

    inner = {"properties": {"number": marked("integer", "N"), "flag": marked("boolean", "Flag")}}
    schema = {"properties": {"text": marked("string", "Text"), "inner": inner}}
    arguments = {"text": text, "inner": {"number": number, "flag": flag}}
    sent = headers.for_arguments([(b"Mcp-Param-Text", b"old"), (b"mcp-param-n", b"1")], arguments, schema)
    assert validate_mcp_param_headers(schema, arguments, httpx2.Headers(sent)) is None
