"""What capture adds to a live run, and how replay compares with an HTTP cassette."""

import contextlib
import json
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx2
import openai
import vcr

import tracestore
from benchmarks.measure import Ratio, best
from tracestore import engine

_AGENTS = Path(__file__).parents[1] / "fixtures" / "agents"
_forecast = runpy.run_path(str(_AGENTS / "task.py"))["forecast"]
_SCHEMA = {"name": "get_weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}


@tracestore.tool
def get_weather(city: str) -> str:
    return f"Sunny in {city}.{_forecast(city, 2000)}"


def _agent(client: openai.OpenAI) -> Any:
    messages: list[Any] = [{"role": "user", "content": "What is the weather?"}]
    tools: Any = [{"type": "function", "function": _SCHEMA}]
    while True:
        reply: Any = client.chat.completions.create(model="scripted", messages=messages, tools=tools).choices[0].message
        messages.append(reply.to_dict())
        if not reply.tool_calls:
            return reply.content
        for call in reply.tool_calls:
            result = get_weather(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


@contextlib.contextmanager
def scripted_model() -> Iterator[str]:
    """Give the URL of a scripted model in another process, so that its CPU time is not counted."""
    command = [sys.executable, str(_AGENTS / "scripted_server.py"), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.terminate()


@contextlib.contextmanager
def _client(turns: int) -> Iterator[openai.OpenAI]:
    with scripted_model() as origin:
        yield openai.OpenAI(base_url=f"{origin}/turns={turns - 1},parallel=0/v1", api_key="dummy", max_retries=0)


def _record(folder: Path, client: openai.OpenAI) -> tracestore.Store:
    with tracestore.open(tempfile.mkdtemp(dir=folder)) as store, store.run(capture=True) as run:
        run.output(_agent(client))
    return store


def cassette(folder: Path) -> Iterator[Ratio]:
    tape, matching = folder / "cassette.yaml", ("method", "uri", "body")

    def ours() -> None:
        with engine.replay(store, "last") as run:
            run.output(_agent(client))

    def theirs() -> None:
        with vcr.use_cassette(str(tape), match_on=matching, record_mode="none"):
            _agent(client)

    with _client(50) as client:
        store = _record(folder, client)
        recorded_kb = sum(path.stat().st_size for path in (store.path / "segments").iterdir()) / 1000
        with vcr.use_cassette(str(tape), match_on=matching):
            _agent(client)
    replayed, peer = best([ours, theirs])
    yield Ratio("replay 50 turns / vcrpy matching on bodies", 1000 * replayed, 1000 * peer, "ms", 1 / 5)
    yield Ratio("recording of 50 turns / vcrpy's cassette", recorded_kb, tape.stat().st_size / 1000, "kB", 1 / 10)


def capture(folder: Path) -> Iterator[Ratio]:
    with _client(50) as client:
        recorded, live = best([lambda: _record(folder, client), lambda: _agent(client)], repeats=21)
    yield Ratio("50 turns captured / not captured", 1000 * recorded, 1000 * live, "ms", 1.1)
    (short_s, short_kb), (long_s, long_kb) = (_cost_per_turn(folder, turns) for turns in (50, 500))
    yield Ratio("capture per kB of request: 500 turns / 50", 1e6 * long_s / long_kb, 1e6 * short_s / short_kb, "µs", 1)


def _cost_per_turn(folder: Path, turns: int) -> tuple[float, float]:
    """The CPU seconds that capture adds to a request, and its kB. With no SDK, whose own time would drown that."""
    with _client(turns) as client:
        url = f"{client.base_url}chat/completions"
        bodies = [json.dumps(call.request).encode() for call in _record(folder, client).trace("last").model_calls]

        def send() -> None:
            with httpx2.Client(verify=False) as http:
                for body in bodies:
                    http.post(url, content=body).raise_for_status()

        def captured() -> None:
            with tracestore.open(tempfile.mkdtemp(dir=folder)) as store, store.run(capture=True):
                send()

        with_us, without = best([captured, send], repeats=3, clock=time.process_time)
    return (with_us - without) / turns, sum(map(len, bodies)) / turns / 1000
