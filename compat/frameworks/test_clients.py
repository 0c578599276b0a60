"""Clients that connect from C, and LangGraph's SQLite checkpointer, each in this process."""

import asyncio
import importlib
import socket
import sys
from pathlib import Path

import pytest
from framework_checks import compat_python

import tracestore
from tracestore import ReplayError, engine


async def by_async_grpc(grpc, port):
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel:
        await channel.unary_unary("/shop/Pay")(b"")


async def by_async_curl(curl, port):
    async with curl.AsyncSession() as session:
        await session.post(f"http://127.0.0.1:{port}/pay")


CLIENTS = [
    ("psycopg2", lambda library, port: library.connect(host="127.0.0.1", port=port)),
    ("psycopg", lambda library, port: library.connect(f"postgresql://127.0.0.1:{port}/shop")),
    ("psycopg", lambda library, port: asyncio.run(library.AsyncConnection.connect(host="127.0.0.1", port=port))),
    ("grpc", lambda library, port: library.insecure_channel(f"127.0.0.1:{port}").unary_unary("/shop/Pay")(b"")),
    ("grpc", lambda library, port: asyncio.run(by_async_grpc(library, port))),
    ("curl_cffi", lambda library, port: library.post(f"http://127.0.0.1:{port}/pay")),
    ("curl_cffi", lambda library, port: asyncio.run(by_async_curl(library, port))),
]


@pytest.fixture
def store(tmp_path, monkeypatch):
    installed = Path(compat_python("clients")).parents[1].glob("lib/*/site-packages")
    monkeypatch.setattr(sys, "path", [*sys.path, *map(str, installed)])
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with tracestore.open(tmp_path / "store") as opened:
        yield opened


@pytest.mark.parametrize(("name", "connect"), CLIENTS)
def test_a_connection_is_a_gap_and_a_block_refuses_it(name, connect, store):
    library = importlib.import_module(name)

    def failure():
        with pytest.raises(Exception) as raised:
            connect(library, port)
        return str(raised.value)

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        with store.run(capture=True) as run:
            run.model_call("m", "hi", "ho")
            assert "tracestore" not in failure()
        assert f"127.0.0.1:{port}" in store.trace(run.id).hiding("tool_calls").detail
        with pytest.raises(ReplayError, match="were refused"), engine.replay(store, run.id):
            refusal = failure()
    assert "tracestore refused" in refusal


@pytest.mark.parametrize("is_async", [False, True])
def test_a_block_leaves_a_checkpointer_s_database_as_it_was(is_async, store, tmp_path):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import StateGraph

    refund = tracestore.tool(name="refund")(lambda: 1)
    graph = StateGraph(dict).add_node("pay", lambda state: {"paid": refund()}).set_entry_point("pay")

    async def agent_async(database, config):
        async with AsyncSqliteSaver.from_conn_string(database) as saver:
            return await graph.compile(saver).ainvoke({}, config)

    def agent(database, thread):
        config = {"configurable": {"thread_id": thread}}
        if is_async:
            return asyncio.run(agent_async(str(database), config))
        with SqliteSaver.from_conn_string(str(database)) as saver:
            return graph.compile(saver).invoke({}, config)

    real = tmp_path / "real.db"
    with store.run(capture=True) as run:
        agent(real, "1")
    before = real.read_bytes()
    for own in (tmp_path / "new.db", ":memory:"):
        with engine.replay(store, run.id):
            agent(own, "1")
    with pytest.raises(ReplayError) as raised, engine.replay(store, run.id):
        agent(real, "2")
    assert "real database" in str(raised.value.__cause__) and real.read_bytes() == before
