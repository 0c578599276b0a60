"""A real MCP server on HTTP in this process, which notes what it does, and a client's ways to use it."""

import asyncio
import contextlib
import functools
import socket
import threading
import time
from typing import Annotated

import uvicorn
from mcp import Client, MCPError, types
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.resolve import Elicit, Resolve
from mcp.server.streamable_http import EventMessage, EventStore
from pydantic import BaseModel, Field

REVISIONS = {"2026-07-28": "auto", "2025-11-25": "legacy"}
"""The client's mode for each."""

done = []
"""What the tools have done."""
requests = []
"""The method of each HTTP request that has reached the server."""

server = MCPServer("shop", log_level="CRITICAL")


class Sure(BaseModel):
    yes: bool


class Parcel(BaseModel):
    weight: int
    city: str


def _ask() -> Elicit[Sure]:
    return Elicit("Are you sure?", Sure)


@server.tool()
def look(city: str = "Oslo") -> str:
    return f"stock in {city}"


@server.tool()
def count() -> int:
    return 3


@server.tool()
def parcel() -> Parcel:
    return Parcel(weight=1, city="Oslo")


@server.tool()
def ship(city: Annotated[str, Field(json_schema_extra={"x-mcp-header": "City"})]) -> str:
    done.append(f"shipped to {city}")
    return done[-1]


@server.tool()
def refund(order: int, sure: Annotated[Sure, Resolve(_ask)]) -> str:
    done.append(f"refund {order}: {sure.yes}")
    return done[-1]


@server.tool()
def closed() -> str:
    raise MCPError(-32001, "the shop is closed")


@server.tool()
async def wait() -> str:
    done.append("waiting")
    try:
        await asyncio.sleep(60)
    finally:
        done.append("stopped waiting")
    return "waited"


@server.tool()
async def count_stock(ctx: Context) -> str:
    for step in (1, 2):
        await ctx.report_progress(step)
        await asyncio.sleep(0.05)
        await ctx.close_sse_stream()
        await asyncio.sleep(0.05)
    return "counted"


@server.resource("shop://{page}")
def page(page: str) -> str:
    return f"the {page} page"


class _Events(EventStore):
    def __init__(self):
        self.kept = []

    async def store_event(self, stream_id, message):
        self.kept.append((stream_id, message))
        return str(len(self.kept))

    async def replay_events_after(self, last_event_id, send_callback):
        stream = self.kept[int(last_event_id) - 1][0]
        for number, (other, message) in enumerate(self.kept[int(last_event_id) :], int(last_event_id) + 1):
            if other == stream and message is not None:
                await send_callback(EventMessage(message, str(number)))
        return stream


@functools.cache
def _serve():
    app = server.streamable_http_app(event_store=_Events(), retry_interval=10)

    async def counting(scope, receive, send):
        requests.append(scope.get("method"))
        await app(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    running = uvicorn.Server(uvicorn.Config(counting, log_config=None, interface="asgi3", ws="none"))
    threading.Thread(target=running.run, args=[[listener]], daemon=True).start()
    until(lambda: running.started)
    return f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"


def url():
    """The server's URL, with a clean slate."""
    served = _serve()
    done.clear(), requests.clear()
    return served


def until(condition):
    deadline = time.monotonic() + 20
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value


def use(at, steps, mode="auto", **options):
    """What the async function `steps` gives when it has a client."""

    async def session():
        async with Client(at, mode=mode, **options) as client:
            return await steps(client)

    return asyncio.run(session())


def calling(tool, **args):
    async def steps(client):
        return (await client.call_tool(tool, args)).content[0].text

    return steps


def giving_up(tool, when, **args):
    """Steps that make a call, and cancel it once `when` holds."""

    async def steps(client):
        call = asyncio.create_task(client.call_tool(tool, args))
        await asyncio.to_thread(until, when)
        assert call.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await call

    return steps


def answering(yes):
    async def person(context, params):
        assert params.message == "Are you sure?"
        return types.ElicitResult(action="accept", content={"yes": yes})

    return {"elicitation_callback": person}
