"""The CPU that capture adds to a turn, on each HTTP stack and in each dialect, streamed or not."""

import asyncio
import http.client
import itertools
import json
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import httpx2
import requests

import tracestore
from benchmarks import workloads
from benchmarks.measure import Ratio, best
from benchmarks.replaying import scripted_model
from tracestore import dialects
from tracestore.dialects import Turn

_TURNS, _LONG_REPLY_DELTAS = 40, 300
_BEDROCK = "/model/anthropic.claude-sonnet-4-5-v1:0"
_GEMINI = "/v1beta/models/scripted"

# For each dialect: its name, its path, the path that streams if that is another, and what else a request needs.
_APIS = {
    "Chat Completions": ("chat", "/v1/chat/completions", None, {"model": "scripted"}),
    "Responses": ("responses", "/v1/responses", None, {"model": "scripted"}),
    "Anthropic": ("anthropic", "/v1/messages", None, {"model": "scripted", "max_tokens": 100}),
    "Gemini": ("gemini", f"{_GEMINI}:generateContent", f"{_GEMINI}:streamGenerateContent?alt=sse", {}),
    "Converse": ("converse", f"{_BEDROCK}/converse", f"{_BEDROCK}/converse-stream", {}),
    "Invoke": (
        "anthropic",
        f"{_BEDROCK}/invoke",
        f"{_BEDROCK}/invoke-with-response-stream",
        {"anthropic_version": "bedrock-2023-05-31"},
    ),
    "Ollama": ("ollama", "/api/chat", None, {"model": "scripted"}),
}


def _with_httpx(url: str, bodies: list[bytes]) -> None:
    with httpx2.Client(verify=False) as client:
        for body in bodies:
            client.post(url, content=body).raise_for_status()


def _with_requests(url: str, bodies: list[bytes]) -> None:
    with requests.Session() as session:
        session.trust_env = False
        for body in bodies:
            session.post(url, data=body).raise_for_status()


def _with_http_client(url: str, bodies: list[bytes]) -> None:
    connection = http.client.HTTPConnection(host := urlsplit(url).netloc)
    for body in bodies:
        connection.request("POST", url.partition(host)[2], body)
        connection.getresponse().read()
    connection.close()


def _with_aiohttp(url: str, bodies: list[bytes]) -> None:
    async def send() -> None:
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            for body in bodies:
                async with session.post(url, data=body) as response:
                    await response.read()

    asyncio.run(send())


_STACKS = {"httpx": _with_httpx, "aiohttp": _with_aiohttp, "urllib3": _with_requests, "http.client": _with_http_client}


def _bodies(dialect: dialects.Dialect, settings: dict[str, object]) -> list[bytes]:
    """The requests of a conversation that grows by about 2 kB a turn."""
    rng, items, bodies = random.Random(0), [], []
    for turn in range(_TURNS):
        items += dialect.write(Turn("user", workloads.text(rng)))
        bodies.append(json.dumps(dialect.with_items(settings, items)).encode())
        items += dialect.write(Turn("assistant", f"Noted, {turn}."))
    return bodies


def _added_ms(folder: Path, send: Callable[[], None]) -> float:
    def captured() -> None:
        with store.run(capture=True):
            send()

    with tracestore.open(tempfile.mkdtemp(dir=folder)) as store:
        with_us, without = best([captured, send], repeats=7, clock=time.process_time)
        calls = store.trace("last").model_calls
    assert len(calls) == _TURNS and all(call.input_tokens for call in calls)
    return 1000 * (with_us - without) / _TURNS


def _long_replies() -> None:
    """Replies of a real length, from a transport that has them ready."""

    def event(delta: dict[str, str], reason: str | None = None, **more: object) -> bytes:
        choices = [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}]
        fields = {
            "id": "chatcmpl-0123456789abcdef",
            "object": "chat.completion.chunk",
            "created": 0,
            "model": "scripted",
        }
        return b"data: %s\n\n" % json.dumps(fields | {"choices": choices} | more).encode()

    words = itertools.cycle(workloads.text(random.Random(0)).split())
    events = [event({"content": f" {next(words)}"}) for _ in range(_LONG_REPLY_DELTAS)]
    events.append(event({}, "stop", usage={"prompt_tokens": 10, "completion_tokens": _LONG_REPLY_DELTAS}))
    headers = {"content-type": "text/event-stream"}
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, headers=headers, content=iter(events)))
    with httpx2.Client(transport=transport) as client:
        for body in _bodies(dialects.CHAT, {"model": "scripted", "stream": True}):
            client.post("http://127.0.0.1/v1/chat/completions", content=body)


def turn(folder: Path) -> Iterator[Ratio]:
    yield Ratio(f"a turn of {_LONG_REPLY_DELTAS} deltas / 1 ms", _added_ms(folder, _long_replies), 1, "ms of CPU", 1)
    with scripted_model() as origin:
        for stack, send in _STACKS.items():
            for is_streamed in (False, True):
                added = {}
                for api, (dialect, path, streaming_path, settings) in _APIS.items():
                    asked = settings if streaming_path else settings | {"stream": is_streamed}
                    url = origin + ((is_streamed and streaming_path) or path)
                    added[api] = _added_ms(folder, partial(send, url, _bodies(dialects.named(dialect), asked)))
                worst = max(added, key=added.__getitem__)
                what = f"a {'streamed' if is_streamed else 'whole'} turn on {stack}, at worst ({worst}) / 1 ms"
                yield Ratio(what, added[worst], 1, "ms of CPU", 1)
