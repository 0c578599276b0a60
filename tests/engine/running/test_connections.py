"""Connections that nothing captures: gaps in a recording, and refusals in a replay or a fork."""

import _socket
import asyncio
import contextlib
import json
import multiprocessing
import socket
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import aiohttp
import httpx2
import openai
import pytest
import requests

import tracestore
from support import cli, newest, program, script
from tracestore import engine
from tracestore.events import Effect, Gap
from tracestore.recording.surroundings import Reach

ANY_CALL = ["tool_calls", "model_calls"]
CHAT = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.paths.append(self.path)
        body = json.dumps({"choices": [{"message": {"role": "assistant", "content": "hello"}}]}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.address = [], f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.address}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server():
    with serving() as started:
        yield started


@pytest.fixture
def lookups(monkeypatch):
    """Make `shop.test` a name of this machine, beneath our own wrapper. Gives the names that were looked up."""
    from tracestore.capture import install, sockets

    install(tracestore.Capture())
    asked, real = [], _socket.getaddrinfo.__wrapped__

    def resolve(host, *more):
        if host in ("shop.test", b"shop.test"):
            asked.append("shop.test")
            return real("127.0.0.1", *more)
        return real(host, *more)

    monkeypatch.setattr(_socket, "getaddrinfo", resolve)
    monkeypatch.setattr(sockets, "_names", {})
    sockets._wrap(_socket, "getaddrinfo", sockets._getaddrinfo)
    return asked


def gaps(store, run):
    return [(gap.detail, gap.hides) for gap in store.trace(run.id).of_type(Gap)]


def effects(store, run):
    return [(effect.kind, effect.target) for effect in store.trace(run.id).of_type(Effect)]


@tracestore.tool
def look():
    return 1


@pytest.fixture
def recorded(store):
    with store.run(capture=True) as run:
        look()
    return run.id


def with_aiohttp(url):
    async def post():
        async with aiohttp.ClientSession() as session:
            await session.post(url)

    asyncio.run(post())


def with_async_httpx(url):
    async def post():
        async with httpx2.AsyncClient() as client:
            await client.post(url)

    asyncio.run(post())


def with_socket(url):
    with socket.socket() as sock:
        sock.connect((httpx2.URL(url).host, httpx2.URL(url).port))
        sock.sendall(b"POST /refund HTTP/1.0\r\n\r\n")
        sock.recv(1)


CLIENTS = {
    "httpx": (httpx2.post, httpx2.ConnectError),
    "async httpx": (with_async_httpx, httpx2.ConnectError),
    "urllib": (lambda url: urllib.request.urlopen(url, b"").close(), urllib.error.URLError),
    "requests": (requests.post, requests.ConnectionError),
    "aiohttp": (with_aiohttp, aiohttp.ClientConnectorError),
    "socket": (with_socket, OSError),
}


@pytest.mark.slow
@pytest.mark.parametrize("host", ["127.0.0.1", "shop.test"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_connection_is_a_gap_and_a_replay_refuses_it_unless_its_host_is_named(store, server, lookups, client, host):
    (post, error), address = CLIENTS[client], f"{host}:{server.server_port}"
    url = f"http://{address}/refund/hunter2?key=hunter2"
    with store.run(capture=True) as run:
        look()
        for _ in range(2):
            # Outside a replay `connect` does its own lookup, which this test cannot answer.
            post(server.url if client == "socket" else url)
    [(detail, hides)] = gaps(store, run)
    assert (server.address if client == "socket" else address) in detail and "hunter2" not in detail
    assert hides == ANY_CALL

    server.paths.clear(), lookups.clear()
    with engine.replay(store, run.id, mode="compare") as refused:
        look()
        for _ in range(2):
            with pytest.raises(error):
                post(url)
    assert (effects(store, refused), server.paths, lookups) == ([("refused", address)], [], [])

    with engine.replay(store, run.id, mode="compare", network=[address]) as named:
        look(), post(url), post(url)
    assert (effects(store, named), len(server.paths)) == ([("let_through", address)], 2)


@pytest.mark.slow
@pytest.mark.parametrize("send", [httpx2.request, requests.request])
@pytest.mark.parametrize(
    ("method", "path", "hides"),
    [
        ("GET", "/prices", []),
        ("POST", "/v1/messages/count_tokens", []),
        ("POST", "/v1/traces", []),
        ("POST", "/v1/embeddings", ["usage"]),
    ],
)
def test_a_request_that_cannot_be_an_action_leaves_a_rule_decided(store, server, send, method, path, hides):
    never_refund = [engine.protocol_from("never refund")]
    with store.run(capture=True) as run:
        send(method, server.url + path)
    assert [hidden for _, hidden in gaps(store, run)] == [hides]
    assert engine.check(store.traces([run.id]), never_refund).ok
    with store.run(capture=True) as run:
        send(method, server.url + path), send("POST", server.url + "/refund"), send(method, server.url + path)
    assert [hidden for _, hidden in gaps(store, run)] == [hides, ANY_CALL]
    assert not engine.check(store.traces([run.id]), never_refund).ok


def test_only_a_call_that_a_replay_serves_covers_its_connections(store, server):
    def post():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(requests.post, server.url).result()

    with store.run(capture=True) as served:
        tracestore.tool(lambda: tracestore.tool(post, replay=False)())()
    with store.run(capture=True) as rerun:
        tracestore.tool(post, replay=False)()
    with store.run() as not_capturing:
        post()
    assert [len(gaps(store, run)) for run in (served, rerun, not_capturing)] == [0, 1, 0]


def test_a_run_may_use_its_own_sockets(store):
    def agent():
        look()
        with serving() as own:
            httpx2.post(own.url), requests.post(f"http://localhost:{own.server_port}")
        with socket.create_server("own.sock", family=socket.AF_UNIX), socket.socket(socket.AF_UNIX) as client:
            client.connect("own.sock")
        Path("own.sock").unlink()
        with multiprocessing.get_context("fork").Manager() as manager:
            manager.list().append(1)

    with store.run(capture=True) as run:
        agent()
    with engine.replay(store, run.id) as again:
        agent()
    assert gaps(store, run) == effects(store, again) == []


def test_a_pooled_connection_gives_no_way_round(store, server):
    with httpx2.Client(base_url=server.url) as client, requests.Session() as session:
        with store.run(capture=True) as run:
            client.post("/v1/chat/completions", json=CHAT)
        session.post(server.url)
        server.paths.clear()
        with engine.replay(store, run.id, live_model=True, mode="compare") as again:
            client.post("/v1/chat/completions", json=CHAT)
            with pytest.raises(httpx2.ConnectError):
                client.post("/refund")
            with pytest.raises(requests.ConnectionError):
                session.post(server.url)
    assert gaps(store, run) == []
    assert (server.paths, effects(store, again)) == (["/v1/chat/completions"], [("refused", server.address)])


def test_an_allowed_tool_connects_and_no_other_code_does(store, server, recorded):
    notify = tracestore.tool(lambda: requests.post(f"{server.url}/notify").status_code, name="notify")
    local = tracestore.tool(lambda: requests.post(f"{server.url}/local"), name="local", replay=False)
    with engine.replay(store, recorded, mode="compare", allow=["notify"]):
        assert notify() == 200
        with pytest.raises(requests.ConnectionError):
            local()
    assert server.paths == ["/notify"]


def test_datagrams_unix_sockets_and_connect_ex_are_refused_too(store, server, recorded):
    with (
        socket.socket(type=socket.SOCK_DGRAM) as listener,
        socket.create_server("theirs.sock", family=socket.AF_UNIX),
    ):
        listener.bind(("127.0.0.1", 0))
        with engine.replay(store, recorded, mode="compare") as again:
            with socket.socket(type=socket.SOCK_DGRAM) as sock, pytest.raises(ConnectionRefusedError):
                sock.sendto(b"x", listener.getsockname())
            with socket.socket(socket.AF_UNIX) as sock, pytest.raises(ConnectionRefusedError):
                sock.connect("theirs.sock")
            with socket.socket() as sock:
                assert sock.connect_ex(server.server_address) != 0
        expected = [f"127.0.0.1:{listener.getsockname()[1]}", str(Path("theirs.sock").resolve()), server.address]
    assert effects(store, again) == [("refused", target) for target in expected]


def test_an_sdk_that_sends_with_aiohttp_is_captured(store, server):
    async def agent():
        http = openai.DefaultAioHttpClient()
        async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="dummy", http_client=http) as client:
            return (await client.chat.completions.create(**CHAT)).choices[0].message.content

    with store.run(capture=True) as run:
        asyncio.run(agent())
    with engine.replay(store, run.id):
        assert asyncio.run(agent()) == "hello"
    assert (len(server.paths), gaps(store, run)) == (1, [])


@pytest.mark.parametrize(
    ("pattern", "host", "port", "expected"),
    [
        ("example.com", "Example.com.", 443, True),
        ("example.com", "example.com.evil.test", 443, False),
        ("example.com", "exampleXcom", 443, False),
        ("*.example.com:443", "api.example.com", 443, True),
        ("*.example.com:443", "api.example.com", 80, False),
        ("*.example.com:443", "api.example.com", None, True),
        ("*.example.com", "example.com", 443, False),
        ("localhost:80", "::1", 80, True),
        ("[::1]:80", "127.0.0.1", 80, True),
        ("::1", "localhost", 80, True),
        ("127.0.0.*", "localhost", 80, True),
        ("localhost", "127.0.0.2", 80, False),
        ("*:*", "example.com", 1, True),
        ("", "localhost", 80, False),
        ("/run/db.sock", "/run/db.sock", None, True),
    ],
)
def test_hosts_are_matched(pattern, host, port, expected):
    assert Reach([pattern]).allows(host, port) is expected


_PROCESSES = """
    import socket, subprocess, sys, tracestore
    def in_child(port):
        code = f"import socket; socket.create_connection(('127.0.0.1', {port}))"
        return subprocess.run([sys.executable, "-c", code], capture_output=True).returncode
    served = tracestore.tool(in_child)(sys.argv[1])
    with socket.create_server(("127.0.0.1", 0)) as own:
        print(served, in_child(own.getsockname()[1]), in_child(sys.argv[2]))
"""


@pytest.mark.slow
def test_a_child_process_knows_its_call_and_its_runs_sockets(store, server):
    with serving() as other:
        assert cli("record", "--", *script(_PROCESSES), server.server_port, other.server_port).stdout == "0 0 0\n"
    assert gaps(store, newest(store, "recorded")) == [(f"a connection to {other.address} was not captured", ANY_CALL)]


_CUT_OFF = """
    import asyncio, socket, subprocess, sys, urllib.request, httpx2, tracestore
    from pathlib import Path
    url = sys.argv[1]
    async def post():
        async with httpx2.AsyncClient() as client:
            await client.post(url + "/anyio")
        _, writer = await asyncio.open_connection(*url[7:].split(":"))
        writer.close()
    tracestore.tool(int)()
    httpx2.post(url + "/httpx"), urllib.request.urlopen(url + "/urllib", b""), asyncio.run(post())
    code = "import socket; s = socket.create_server(('', 0)); print(s.getsockname()[1], flush=True); s.accept()"
    with subprocess.Popen([sys.executable, "-I", "-c", code], stdout=subprocess.PIPE) as unjoined:
        socket.create_connection(("localhost", int(unjoined.stdout.readline())))
"""


@pytest.mark.slow
def test_a_named_host_is_reached_from_a_sandbox_and_a_server_inside_it_as_it_is(store, server):
    program("bwrap")
    cli("record", "--", *script(_CUT_OFF), server.url)
    server.paths.clear()
    cli("replay", "last", "--network", f"localhost:{server.server_port}")
    replay = newest(store, "replay")
    assert replay.command.sandbox == "closed"
    assert (server.paths, effects(store, replay)) == (
        ["/httpx", "/urllib", "/anyio"],
        [("let_through", server.address)],
    )


def test_a_block_that_cannot_be_said_to_match_raises(store, server):
    with store.run(capture=True) as run:
        look(), CLIENTS["socket"][0](server.url)
    with pytest.raises(tracestore.ReplayError, match="cannot be said to match"), engine.replay(store, run.id):
        look()
