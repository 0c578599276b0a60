"""A client that no adapter sees is recorded and replayed, if it connects to a model's base URL."""

import asyncio
import json
import socket
import ssl
import threading
from urllib.parse import urlsplit

import httpcore2
import pytest
from raw_server import ASKED, CHAT, EVENTS, WHOLE, closed_port, serving
from websockets.sync.client import connect
from websockets.sync.server import serve

import tracestore
from tracestore import engine


def ask(pool, url):
    return pool.request("POST", url, content=json.dumps(ASKED).encode()).content


async def ask_by_hand(url, context):
    parts, body = urlsplit(url), json.dumps(ASKED)
    reader, writer = await asyncio.open_connection(parts.hostname, parts.port, ssl=context)
    writer.write(f"POST {parts.path} HTTP/1.1\r\nhost: x\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
    await reader.readuntil(b"\r\n\r\n")
    content = await reader.readexactly(len(WHOLE))
    writer.close()
    return content


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_its_calls_are_logged_where_they_are_made_and_replayed(scheme, certificate, store, monkeypatch):
    def agent(url):
        monkeypatch.setenv("SOME_BASE_URL", url)
        context = ssl.create_default_context(cafile=certificate) if scheme == "https" else None
        with httpcore2.ConnectionPool(ssl_context=context) as pool:
            got = [ask(pool, f"{url}/{way}{CHAT}") for way in ("whole", "stream")]
            got.append(tracestore.tool(lambda: ask(pool, f"{url}/chunked{CHAT}"), name="inner")())
        return [*got, asyncio.run(ask_by_hand(f"{url}/whole{CHAT}", context))]

    expected = [WHOLE, b"".join(EVENTS), WHOLE, WHOLE]
    with serving(certificate if scheme == "https" else None) as server, store.run(capture=True) as run:
        assert agent(f"{scheme}://localhost:{server.server_port}") == expected
    trace = store.trace(run.id)
    parents = [event.parent for event in trace.of_type(tracestore.events.ModelCalled)]
    assert [parent is None for parent in parents] == [True, True, False, True]
    assert (len(server.seen), server.connections, trace.gaps) == (4, 2, [])
    with engine.replay(store, run.id):
        assert agent(f"{scheme}://model.invalid:1") == expected


def test_it_meets_a_closed_port_and_a_bad_certificate_as_it_would(certificate, store, monkeypatch):
    monkeypatch.setenv("OTHER_BASE_URL", nowhere := closed_port())
    with serving(certificate) as server, store.run(capture=True), httpcore2.ConnectionPool() as pool:
        monkeypatch.setenv("SOME_BASE_URL", url := f"https://localhost:{server.server_port}")
        with pytest.raises(httpcore2.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            ask(pool, url + CHAT)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", urlsplit(nowhere).port))


def test_what_cannot_be_read_is_carried_and_is_a_gap(certificate, store, monkeypatch):
    async def with_tls_of_its_own():
        async with httpcore2.AsyncConnectionPool(ssl_context=ssl.create_default_context(cafile=certificate)) as pool:
            return (await pool.request("POST", f"{url}/whole{CHAT}", content=b"{}")).content

    with serving(certificate) as server, serve(lambda peer: peer.send(peer.recv()), "127.0.0.1", 0) as echo:
        threading.Thread(target=echo.serve_forever, daemon=True).start()
        monkeypatch.setenv("SOME_BASE_URL", url := f"https://localhost:{server.server_port}")
        monkeypatch.setenv("OTHER_BASE_URL", f"http://127.0.0.1:{(port := echo.socket.getsockname()[1])}")
        with store.run(capture=True) as run, connect(f"ws://127.0.0.1:{port}") as peer:
            peer.send("hi")
            assert (peer.recv(), asyncio.run(with_tls_of_its_own())) == ("hi", WHOLE)
    assert [gap.hides for gap in store.trace(run.id).gaps] == [["tool_calls", "model_calls"]] * 2
