"""The work on a run grows with its turns, and not with their square. Work is counted, and never timed."""

import copy
import io
import json
import sys
from dataclasses import dataclass

import httpx
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracestore
from support import cli
from tracestore import engine
from tracestore.engine.exchange.export import export
from tracestore.events import history
from tracestore.recording import requests
from tracestore.values import encode


class Reply(pydantic.BaseModel, extra="allow"):
    role: str = "assistant"
    content: object = None


@dataclass
class Note:
    content: object


@tracestore.tool
def book_seat(turn):
    if turn % 3 == 0:
        return f"Error: seat {turn} is taken"
    return f"seat {turn} is free. " + "The carriage is quiet. " * 20


def converse(store, turns, *, moves_marker=False):
    """A failed run that replies at every turn. A cache's marker that moves changes an earlier message in place."""
    with store.run(task="Book") as run:
        messages = [{"role": "system", "content": "Book seats."}]
        for turn in range(turns):
            if moves_marker and turn:
                del messages[-2]["name"]
            messages.append({"role": "user", "content": book_seat(turn), "name": "marker"})
            reply = {"role": "assistant", "content": f"I have moved you to row {9000 + turn} in Zurich."}
            run.model_call("m", messages, reply)
            messages.append(reply)
        run.score("reward", 0)
    return run.id


def calls_made(work):
    """How many Python functions `work` calls. A step of a generator counts as one."""
    count = 0

    def tally(frame, event, argument):
        nonlocal count
        count += event == "call"

    sys.setprofile(tally)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.slow
@pytest.mark.parametrize("moves_marker", [False, True])
def test_five_times_the_turns_take_at_most_six_times_the_calls(store, moves_marker):
    runs = [converse(store, turns, moves_marker=moves_marker) for turns in (2, 40, 200)]
    works = {
        "triage": lambda run: engine.triage(store, run_ids=[run]),
        "chat": lambda run: engine.export(store, io.BytesIO(), [run], format="openai-chat"),
        "atif": lambda run: engine.export(store, io.BytesIO(), [run], format="atif"),
    }
    for name, work in works.items():
        work(runs[0])  # It loads its modules.
        base, short, long = (calls_made(lambda: work(run)) for run in runs)  # noqa: B023
        assert long - base <= 6 * (short - base), name


@pytest.mark.parametrize("moves_marker", [False, True])
def test_recording_encodes_each_message_a_few_times(store, monkeypatch, moves_marker):
    sizes = []

    def counted(real):
        return lambda value, **options: sizes.append(len(json.dumps(value))) or real(value, **options)

    monkeypatch.setattr(requests, "encode", counted(requests.encode))
    monkeypatch.setattr(history, "_encode", counted(history._encode))
    last = store.trace(converse(store, 60, moves_marker=moves_marker)).model_calls[-1].request
    assert 2 <= sum(sizes) / len(json.dumps(last)) < 5
    assert sum("name" in message for message in last["messages"]) == (1 if moves_marker else 60)


_values = st.sampled_from([0, 1, 1.0, True, 0.0, -0.0, None, "a", b"a", [1], (1,), [True], {1: 1}, {True: 1}, {1}])
_holders = st.sampled_from([dict, Reply, Note])


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from("+=[-"), _holders, _values), max_size=12))
def test_a_request_is_encoded_as_it_stands_however_its_history_was_changed(steps):
    encoder, messages = requests.RequestEncoder(), []
    for place, change, holder, value in copy.deepcopy(steps):
        if change == "+" or place >= len(messages):
            messages.append(holder(content=[value]))
        elif change == "-":
            del messages[place]
        elif change == "=":
            messages[place] = holder(content=[value])
        else:
            fields = messages[place] if isinstance(messages[place], dict) else vars(messages[place])
            fields["content"][0] = value
        assert repr(encoder.encode({"messages": messages})) == repr(encode({"messages": messages}, wire=True))


def test_an_unchanged_object_is_not_encoded_again_but_a_new_field_is_seen():
    encoder, messages = requests.RequestEncoder(), [Reply(content="a"), Note("b")]
    first, second = (encoder.encode({"messages": messages})["messages"] for _ in range(2))
    assert list(map(id, first)) == list(map(id, second))
    messages[0].role, messages[0].mood = "assistant", "calm"
    assert encoder.encode({"messages": messages})["messages"][0] == {
        "role": "assistant",
        "content": "a",
        "mood": "calm",
    }


@pytest.mark.parametrize("odd", ["plain", float("nan")])
def test_a_source_gets_its_own_copy_of_a_captured_request(store, odd):
    seen = []

    class Meddler:
        name = "meddler"

        def answer(self, call, rest):
            seen.append(repr(call.args))
            call.args["messages"][0]["content"].append("meddled")
            return tracestore.Reply(content=b"{}")

        answer_async = answer

    messages = [{"role": "user", "content": [odd]}]
    bodies = [{"model": "m", "messages": messages * turns} for turns in (1, 2, 3)]
    with store.run(sources=[Meddler()], capture=True), httpx.Client(transport=httpx.MockTransport(None)) as client:
        for body in bodies:
            client.post("http://127.0.0.1/v1/chat/completions", content=json.dumps(body))
    assert seen == list(map(repr, bodies))


@pytest.mark.slow
def test_otlp_says_its_size_first_and_is_sent_as_it_is_made(store, monkeypatch):
    runs, steps = [converse(store, 60), converse(store, 60)], []

    class Pipe(io.BytesIO):
        def write(self, piece):
            steps.append("write")
            return super().write(piece)

    real = export._with_verdict
    monkeypatch.setattr(export, "_with_verdict", lambda trace: steps.append("run") or real(trace))
    engine.export(store, pipe := Pipe(), runs, format="otlp", on_size=steps.append)
    assert steps[1:] == ["run", "write", "run", "write"]
    assert 0.8 < steps[0] / pipe.tell() < 1.2
    monkeypatch.setattr("tracestore.cli.commands.export._SIZE_WORTH_SAYING", 10**6)
    assert "about 2 MB" in cli("export", "spans.otlp.json.zst").stderr
