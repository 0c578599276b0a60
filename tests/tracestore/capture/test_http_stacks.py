"""Every HTTP library gets under capture, and again in a replay, what it gets without us."""

import asyncio
import contextlib
import gzip
import http.client
import json
import queue
import select
import socket
import sys
import threading
import time
import urllib.request
import zlib
from itertools import pairwise
from urllib.parse import urlsplit

import aiohttp
import anthropic
import boto3
import httpcore2
import httpx
import httpx2
import openai
import pytest
import requests
import urllib3
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from raw_server import ASKED, CHAT, EVENTS, UNEVEN, WHOLE, closed_port, is_signed, serving

import tracestore
from support import AGENTS, cli, pairings, stored_text
from tracestore import engine
from tracestore.capture.http.messages import decoder
from tracestore.recording.sources import DecidingSource

KEY = "shapeless-words-in-code"
HEADERS = {"content-type": "application/json", "x-api-key": KEY}
TIMEOUT_S = 0.05


@pytest.fixture
def server():
    with serving() as served:
        yield served


# Each client yields the status, and then the body's pieces as they come.


def by_httpx(url, body, timeout):
    with httpx.stream("POST", url, content=body, headers=HEADERS, timeout=timeout, follow_redirects=True) as response:
        yield response.status_code
        yield from response.iter_bytes()


class OwnTransport(httpx2.BaseTransport):
    """Sends by a library that has no adapter."""

    def handle_request(self, request):
        with httpcore2.ConnectionPool() as pool:
            got = pool.request(request.method, str(request.url), headers=request.headers.raw, content=request.read())
        return httpx2.Response(got.status, headers=got.headers, content=got.content)


def by_requests(url, body, timeout):
    with requests.post(url, body, headers=HEADERS, timeout=timeout, stream=True) as response:
        yield response.status_code
        yield from response.iter_content(None)


def by_urllib3(url, body, timeout):
    with urllib3.PoolManager(retries=False) as pools:
        response = pools.request("POST", url, body=body, headers=HEADERS, timeout=timeout)
        yield from (response.status, response.data)


def by_urllib(url, body, timeout):
    with urllib.request.urlopen(urllib.request.Request(url, body, HEADERS), timeout=timeout) as response:
        yield response.status
        if response.headers["content-encoding"]:
            yield gzip.decompress(response.read())
        elif response.length:
            yield response.read()
        yield from iter(response.read1, b"")


def by_http_client(url, body, timeout):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=timeout)) as connection:
        connection.request("POST", urlsplit(url).path, iter([body[:5], body[5:]]), HEADERS)
        with connection.getresponse() as response:
            yield response.status
            content = response.read()
            yield gzip.decompress(content) if response.getheader("content-encoding") else content


async def by_aiohttp(url, body, timeout):
    session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=timeout))
    async with session, session.post(url, data=body, headers=HEADERS) as response:
        assert isinstance(response, aiohttp.ClientResponse)
        yield response.status
        async for piece in response.content.iter_any():
            yield piece


async def by_async_httpx(url, body, timeout):
    client = httpx2.AsyncClient(timeout=timeout, follow_redirects=True)
    async with client, client.stream("POST", url, content=body, headers=HEADERS) as response:
        yield response.status_code
        async for piece in response.aiter_bytes():
            yield piece


STREAMING = [by_httpx, by_async_httpx, by_aiohttp, by_requests, by_urllib]
CLIENTS = [*STREAMING, by_urllib3, by_http_client]
stacks = pytest.mark.parametrize("client", CLIENTS)


def outcome(client, url, *, pieces_max=None, timeout=5):
    """The status and the body that a client gets, and the class of what it raises."""

    async def read_async():
        async with contextlib.aclosing(items):
            async for item in items:
                if got.append(item) or len(got) - 1 == pieces_max:
                    break

    items, got, raised = client(url, json.dumps(ASKED).encode(), timeout), [], None
    try:
        if hasattr(items, "__aiter__"):
            asyncio.run(read_async())
        else:
            with contextlib.closing(items):
                any(got.append(item) or len(got) - 1 == pieces_max for item in items)
    except Exception as error:
        raised = f"{type(error).__module__}.{type(error).__name__}"
    # How much of a broken body is handed over depends on how its bytes happened to arrive.
    return got[:1], None if raised else b"".join(got[1:]), raised


@contextlib.contextmanager
def no_connections(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(socket.socket, "connect", lambda *args: pytest.fail("it connected"))
        yield


@pytest.mark.slow
@pytest.mark.parametrize(("client", "path"), pairings(CLIENTS, [CHAT, "/other"]))
def test_a_client_gets_what_it_gets_bare(client, path, server, store, monkeypatch):
    def agent():
        ways = ["whole", "gzipped", "chunked", "denied", "moved", "short", "stream", "sized", "dropped", "hangup"]
        got = {way: outcome(client, f"{server.url}/{way}{path}") for way in ways[:3]}
        got["hang"] = outcome(client, f"{server.url}/hang{path}", timeout=TIMEOUT_S)
        got |= {way: outcome(client, f"{server.url}/{way}{path}") for way in ways[3:]}
        got["refused"] = outcome(client, nowhere + path)
        if path == CHAT:  # It has to leave time for the head to come.
            got["endless"] = outcome(client, f"{server.url}/endless{path}", timeout=5 * TIMEOUT_S)
        return got

    def sent():
        return sorted((path, headers.items(), body) for path, headers, body in server.seen)

    nowhere = closed_port()
    bare, sent_bare = agent(), sent()
    assert bare["gzipped"] == ([200], WHOLE, None) and bare["refused"][2] and bare["hang"][2]
    server.seen.clear()
    with store.run(capture=tracestore.Capture(http=["*/other"])) as run:
        assert agent() == bare
    trace = store.trace(run.id)
    assert sent() == sent_bare and not trace.gaps
    calls = trace.model_calls if path == CHAT else trace.tool_calls
    assert len(calls) == len(sent_bare) + 1
    if path == CHAT:
        assert [call.input_tokens for call in calls[:3]] == [3, 3, 3]
    else:
        assert [call.result["body"] for call in calls[:3]] == [json.loads(WHOLE)] * 3
    with no_connections(monkeypatch), engine.replay(store, run.id):
        assert agent() == bare


@pytest.mark.parametrize("client", STREAMING)
def test_an_endless_stream_is_read_as_it_comes_and_replayed(client, server, store, monkeypatch):
    def agent():
        paths = [f"endless{CHAT}", "endless/other", "unlabelled/other"]
        return [outcome(client, f"{server.url}/{path}", pieces_max=1)[1] for path in paths]

    with store.run(capture=tracestore.Capture(http=["127.0.0.1"])) as run:
        assert agent() == (expected := [EVENTS[0], EVENTS[0], b'{"n":1}\n'])
    assert store.trace(run.id).model_calls[0].unfinished == "left"
    with no_connections(monkeypatch), engine.replay(store, run.id):
        assert agent() == expected


def test_a_thread_that_listens_until_the_run_ends_is_replayed(server, store):
    def agent():
        def listen():
            for item in by_requests(f"{server.url}/endless/other", b"", None):
                heard.put(item)

        heard = queue.Queue()
        threading.Thread(target=listen, daemon=True).start()
        assert [heard.get(timeout=5), heard.get(timeout=5)] == [200, EVENTS[0]]
        time.sleep(TIMEOUT_S)

    with store.run(capture=tracestore.Capture(http=["127.0.0.1"])) as run:
        agent()
    with engine.replay(store, run.id):
        agent()


class Warmer(DecidingSource):
    name = "warmer"

    def __init__(self, **more):
        self._more = more

    def decide(self, call):
        return call.with_args(temperature=1, **self._more)


@stacks
def test_a_changed_request_is_accepted_and_its_key_is_not_kept(client, server, store):
    with store.run(capture=True, sources=[Warmer()]):
        assert outcome(client, f"{server.url}/echo{CHAT}")[0] in ([401], [])
    [(_, headers, body)] = server.seen
    assert json.loads(body) == ASKED | {"temperature": 1} and headers["x-api-key"] == KEY
    store.close()
    assert "HTTP 401" in (text := stored_text(store)) and KEY not in text


@pytest.mark.slow
@stacks
def test_a_fault_is_the_librarys_own_error(client, server, store):
    timed_out = outcome(client, f"{server.url}/hang{CHAT}", timeout=TIMEOUT_S)
    refused, denied = outcome(client, closed_port() + CHAT), outcome(client, f"{server.url}/denied{CHAT}")
    with store.run(capture=True) as run:
        outcome(client, url := f"{server.url}/whole{CHAT}")
    seq = store.trace(run.id).model_calls[0].seq
    for fault, expected in {"timeout": timed_out, "cut": refused, "401": denied}.items():
        with engine.fork(store, run.id, seq, fault=fault):
            assert outcome(client, url)[::2] == expected[::2]


@stacks
def test_any_other_request_is_a_gap_and_is_refused_in_a_replay(client, server, store):
    with store.run(capture=True) as run:
        assert outcome(client, f"{server.url}/whole/other")[1] == WHOLE
    [gap] = store.trace(run.id).gaps
    assert gap.detail.startswith("a request (POST) to 127.0.0.1")
    with contextlib.suppress(tracestore.ReplayError), engine.replay(store, run.id):
        refused = outcome(client, f"{server.url}/whole/other")
    assert refused == outcome(client, closed_port()) and len(server.seen) == 1


def test_connections_are_used_again(server, store):
    async def twice():
        async with aiohttp.ClientSession() as session:
            for url in urls:
                async with session.post(url, json=ASKED) as response:
                    await response.read()

    urls = [f"{server.url}/{way}{CHAT}" for way in ("stream", "whole", "sized", "chunked", "whole")]
    connection = http.client.HTTPConnection("127.0.0.1", server.server_port)
    with store.run(capture=True) as run, requests.Session() as session, httpx2.Client() as client:
        for url in urls:
            session.post(url, json=ASKED), client.post(url, json=ASKED)
            connection.request("POST", urlsplit(url).path, json.dumps(ASKED))
            connection.getresponse().read()
        asyncio.run(twice())
    connection.close()
    assert server.connections == 4
    assert [call.unfinished for call in store.trace(run.id).model_calls] == [None] * 20


def test_a_read_of_aiohttps_can_be_given_up_and_tried_again(server, store):
    async def agent():
        async with aiohttp.ClientSession() as session, session.post(url, json=ASKED) as response:
            first = await response.content.readany()
            for _ in range(2):
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(response.content.readany(), 0.01)
        return first

    url = f"{server.url}/endless{CHAT}"
    with store.run(capture=True) as run:
        assert asyncio.run(agent()) == EVENTS[0]
    with engine.replay(store, run.id):
        assert asyncio.run(agent()) == EVENTS[0]


class Retrying(httpx2.BaseTransport):
    def __init__(self, inner):
        self.inner = inner

    def handle_request(self, request):
        self.inner.handle_request(request).read()
        return self.inner.handle_request(request)


class OverRequests(httpx2.BaseTransport):
    def handle_request(self, request):
        return httpx2.Response(200, content=requests.post(str(request.url), request.read()).content)


def test_each_attempt_of_any_transport_is_one_call(server, store, monkeypatch):
    def mock(request):
        mocked.append(request)
        return httpx2.Response(200, content=WHOLE)

    def gateway(environ, start_response):
        start_response("200 OK", [])
        return [requests.post(url, json=ASKED).content]

    def agent():
        transports = [OwnTransport(), OverRequests(), httpx2.MockTransport(mock), httpx2.WSGITransport(gateway)]
        transports += [Retrying(httpx2.HTTPTransport()), Retrying(OwnTransport())]
        return [httpx2.Client(transport=each).post(url, json=ASKED).content for each in transports]

    url, mocked = f"{server.url}/whole{CHAT}", []
    with store.run(capture=True) as run:
        assert agent() == [WHOLE] * 6
    trace = store.trace(run.id)
    assert (len(trace.model_calls), len(server.seen), trace.gaps) == (8, 7, [])
    with no_connections(monkeypatch), engine.replay(store, run.id):
        assert agent() == [WHOLE] * 6
        assert httpx2.Client(transport=httpx2.MockTransport(mock)).get("http://mocked.test/").content == WHOLE
    assert len(mocked) == 2


def test_a_replay_opens_no_tunnel_through_the_users_proxy(store, monkeypatch):
    def agent():
        with pytest.raises(requests.exceptions.ProxyError):
            requests.post(f"https://127.0.0.1:1{CHAT}", json=ASKED, proxies={"https": proxy})

    proxy = closed_port()
    with store.run(capture=True) as run:
        agent()
    assert len(store.trace(run.id).model_calls) == 1
    with no_connections(monkeypatch), engine.replay(store, run.id):
        agent()


def test_a_client_that_connects_first_is_replayed(server, store, monkeypatch):
    def agent():
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.server_port)) as connection:
            connection.connect()
            connection.request("POST", f"/whole{CHAT}", json.dumps(ASKED))
            return connection.getresponse().read()

    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with store.run(capture=True) as run:
        assert agent() == WHOLE
    with no_connections(monkeypatch), engine.replay(store, run.id):
        assert agent() == WHOLE


@pytest.mark.slow
def test_an_sdk_may_drain_its_stream_by_iterating_again(model, store):
    async def agent():
        async with openai.AsyncOpenAI(http_client=make_client()) as client:
            return [chunk.model_dump() async for chunk in await client.chat.completions.create(**ASKED, stream=True)]

    for make_client in (openai.DefaultAsyncHttpxClient, openai.DefaultAioHttpClient):  # noqa: B007
        with store.run(capture=True) as run:
            live = asyncio.run(agent())
        [call] = store.trace(run.id).model_calls
        assert (call.error, call.unfinished, call.output_tokens) == (None, None, 5)
        with engine.replay(store, run.id):
            assert asyncio.run(agent()) == live


@pytest.mark.slow
def test_a_changed_request_to_aws_is_signed_again(server, store):
    keys = {"aws_access_key_id": "AKIDMADEUP", "aws_secret_access_key": KEY, "aws_session_token": "a-made-up-session"}
    url, arn = f"{server.url}/denied", "arn:aws:bedrock:us-east-1:0:inference-profile/us.m-v1:0"
    boto = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)
    names = ("aws_access_key", "aws_secret_key", "aws_session_token")
    claude = anthropic.AnthropicBedrock(
        aws_region="us-east-1", base_url=url, **dict(zip(names, keys.values(), strict=True))
    )
    with store.run(capture=True, sources=[Warmer(model=arn)]):
        with pytest.raises(boto.exceptions.ClientError):
            boto.converse(modelId="m", messages=[{"role": "user", "content": [{"text": "hi"}]}])
        with pytest.raises(anthropic.AuthenticationError):
            claude.messages.create(**ASKED, max_tokens=1)
    assert [("inference-profile" in seen[0], is_signed(*seen, *keys.values())) for seen in server.seen] == [
        (True, True)
    ] * 2


def _deflated(data):
    return zlib.compress(data, wbits=-zlib.MAX_WBITS)


@given(
    st.binary(min_size=1),
    st.sampled_from(
        [
            ("gzip", lambda data: gzip.compress(data[:3]) + gzip.compress(data[3:])),
            ("deflate", zlib.compress),
            ("deflate", _deflated),
            ("zstd", zstandard.compress),
        ]
    ),
    st.lists(st.integers(1, 60)),
)
def test_a_body_is_decoded_however_it_is_cut(plain, encoding, cuts):
    packed, decode = encoding[1](plain), decoder(encoding[0])
    pieces = [packed[a:b] for a, b in pairwise([0, *sorted(cuts), None])]
    assert b"".join(map(decode, filter(None, pieces))) == plain


@pytest.mark.slow
def test_an_agent_on_each_library_is_recorded_and_replayed_by_the_command(model, store, monkeypatch):
    said = cli("record", "--", sys.executable, AGENTS / "agent_stacks.py").stdout
    trace = store.trace("last")
    assert said.count("Sunny in City0") == 4 and trace.gaps == []
    assert [(call.input_tokens, call.output_tokens) for call in trace.model_calls] == [(10, 5)] * 8
    model.stop()
    assert cli("replay", trace.id).stdout == said
    monkeypatch.setenv("PROMPT", "Will it rain?")
    cli("replay", trace.id, status=1)


def chunks_by_requests(url):
    with requests.post(url, json=ASKED, stream=True) as response:
        response.raw._fp.fp.raw._sock.settimeout(5)  # As botocore's `set_socket_timeout` does.
        select.select([], [response.raw], [], 0)
        return list(response.iter_content(None))


async def chunks_by_aiohttp(url):
    chunks = [b""]
    async with aiohttp.ClientSession() as session, session.post(url, json=ASKED) as response:
        async for part, is_end in response.content.iter_chunks():
            chunks[-1:] = [chunks[-1] + part, *[b""] * is_end]
    return list(filter(None, chunks))


async def polled_by_aiohttp(url):
    content = b""
    async with asyncio.timeout(5), aiohttp.ClientSession() as session, session.post(url, json=ASKED) as response:
        while not response.content.at_eof():
            content += response.content.read_nowait()
            await asyncio.sleep(0)
    return [event + b"\n\n" for event in content.split(b"\n\n")[:-1]]


@pytest.mark.parametrize("client", [chunks_by_requests, chunks_by_aiohttp, polled_by_aiohttp])
def test_a_stream_keeps_its_chunks_and_its_socket(client, server, store):
    def agent():
        got = client(f"{server.url}/uneven{CHAT}")
        return got if isinstance(got, list) else asyncio.run(got)

    assert agent() == UNEVEN
    with store.run(capture=True) as run:
        assert agent() == UNEVEN
    with engine.replay(store, run.id):
        assert agent() == UNEVEN
