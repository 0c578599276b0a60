"""The MCP client in the agent's own process, with the real server on HTTP, on both revisions."""

import mcp_shop as shop
import pytest
from mcp import MCPError
from mcp_shop import answering, calling, use

from tracestore import Capture, ReplayError, engine
from tracestore.engine.running.replay.entries import entries_of
from tracestore.engine.running.replay.remote_tools import is_over_http

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("mode", shop.REVISIONS.values(), ids=shop.REVISIONS)]


async def shopping(client):
    shipped = await calling("ship", city="Oslo")(client)  # With no list yet, its headers are refused once.
    tools = [tool.name for tool in (await client.list_tools()).tools]
    with pytest.raises(MCPError, match="closed") as refusal:
        await client.call_tool("closed")
    page = (await client.read_resource("shop://home")).contents[0].text
    return tools, refusal.value.code, page, shipped


@pytest.mark.parametrize("capture", [True, Capture(http=["127.0.0.1"])], ids=["no flag", "http"])
def test_a_replay_needs_no_server(store, mode, capture):
    url = shop.url()
    with store.run(capture=capture) as run:
        live = use(url, shopping, mode)
    trace = store.trace(run.id)
    assert [call.tool for call in trace.tool_calls] == ["ship", "closed"] and not trace.gaps
    shop.requests.clear()
    with (replay := engine.replay(store, run.id)):
        assert use(url, shopping, mode) == live
    assert shop.requests == [] and not replay.report.refused


def test_a_fork_gives_structured_content_and_greets_the_server_only_for_a_tool_that_may_run(store, mode):
    async def steps(client):
        city = (await client.call_tool("parcel")).structured_content["city"]
        return await calling("ship", city=city)(client) if city != "nowhere" else None

    url = shop.url()
    with store.run(capture=True) as run:
        use(url, steps, mode)
    entries = entries_of(store.trace(run.id).stored)
    assert is_over_http(entries, "ship") and not is_over_http(entries, "other")  # So no sandbox is advised for it.
    at = store.trace(run.id).tool_calls[0].seq
    shop.requests.clear()
    with engine.fork(store, run.id, at, result={"city": "nowhere"}, allow="ship"):
        use(url, steps, mode)
    assert shop.requests == []
    with engine.fork(store, run.id, at, result={"weight": 1, "city": "Rome"}, allow="ship"):
        assert use(url, steps, mode) == "shipped to Rome"


def test_a_question_is_no_call_and_another_answer_diverges(store, mode):
    url = shop.url()
    with store.run(capture=True) as run:
        use(url, calling("refund", order=7), mode, **answering(True))
    assert [(call.tool, call.ok) for call in store.trace(run.id).tool_calls] == [("refund", True)]
    with engine.replay(store, run.id):
        assert use(url, calling("refund", order=7), mode, **answering(True)) == "refund 7: True"
    with pytest.raises(ReplayError, match="answer"), engine.replay(store, run.id):
        use(url, calling("refund", order=7), mode, **answering(False))
    assert shop.done == ["refund 7: True"]
