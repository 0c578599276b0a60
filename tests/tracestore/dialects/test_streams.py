"""Streams put together, against each SDK's own accumulator, however they are cut into deltas and into bytes."""

import json
import time
from copy import deepcopy
from itertools import pairwise

import anthropic
import httpx2
import pytest
from google.genai import _extra_utils as genai_utils
from google.genai import types as genai
from hypothesis import given, settings
from hypothesis import strategies as st
from openai import omit
from openai._models import construct_type
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.lib.streaming.responses import ResponseStreamState
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import ResponseStreamEvent

from tracestore import dialects
from tracestore.dialects import sse

TEXTS = st.text('ab é😀"{}\\\n\u2028', min_size=1, max_size=8)
ARGUMENTS = st.dictionaries(TEXTS, TEXTS | st.integers(0, 99) | st.just({"a": {}}), max_size=2)
quick = settings(max_examples=25)


def pieces(draw, whole):
    cuts = sorted(draw(st.lists(st.integers(0, len(whole)), max_size=4)))
    return [whole[start:end] for start, end in pairwise([0, *cuts, len(whole)])]


def interleaved(draw, sequences):
    turns = draw(st.permutations([place for place, sequence in enumerate(sequences) for _ in sequence]))
    iterators = list(map(iter, sequences))
    return [next(iterators[place]) for place in turns]


def wire(draw, events):
    end = draw(st.sampled_from(["\n", "\r\n"]))
    lines = (f"event: {one.get('type')}{end}data: {json.dumps(one, ensure_ascii=False)}{end}{end}" for one in events)
    return pieces(draw, "".join(lines).encode())


def ours(dialect, chunks):
    splitter = sse.Splitter()
    data = sse.data_of([event for chunk in chunks for event in splitter.add(chunk)])
    untouched = deepcopy(data)
    body = dialects.named(dialect).streaming.assemble(data)
    assert data == untouched
    return body


def bare(value, *dropped):
    """A value without its nulls, which SDKs fill in, and without these keys."""
    if isinstance(value, dict):
        return {key: bare(one, *dropped) for key, one in value.items() if one is not None and key not in dropped}
    return [bare(one, *dropped) for one in value] if isinstance(value, list) else value


def chat_choice(draw, index):
    def logprobs(text):
        return {"content": [{"token": text, "logprob": -0.5, "top_logprobs": []}]} if has_logprobs else None

    has_logprobs = draw(st.booleans())
    parts = [{"delta": {"reasoning_content": text}} for text in pieces(draw, draw(TEXTS))]
    field = draw(st.sampled_from(["content", "refusal"]))
    parts += [{"delta": {field: text}, "logprobs": logprobs(text)} for text in pieces(draw, draw(TEXTS))]
    calls = []
    for place, args in enumerate(draw(st.lists(ARGUMENTS, max_size=3))):
        opening = {"index": place, "id": f"c{place}", "type": "function", "function": {"name": "f", "arguments": ""}}
        parts.append({"delta": {"tool_calls": [opening]}})
        calls.append([{"index": place, "function": {"arguments": text}} for text in pieces(draw, json.dumps(args))])
    parts += [{"delta": {"tool_calls": [call]}} for call in interleaved(draw, calls)]
    parts.append({"delta": {}, "finish_reason": "tool_calls" if calls else "stop"})
    return [{"index": index, **part} for part in parts]


@pytest.mark.slow
@quick
@given(st.data())
def test_chat_completions_equals_the_sdk(data):
    choices = [chat_choice(data.draw, index) for index in range(data.draw(st.integers(1, 3)))]
    parts = [{"index": index, "delta": {"role": "assistant"}} for index in range(len(choices))]
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    events = [{**head, "choices": [part]} for part in parts + interleaved(data.draw, choices)]
    events.append({**head, "choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5}})
    state = ChatCompletionStreamState()
    for event in deepcopy(events):
        state.handle_chunk(construct_type(type_=ChatCompletionChunk, value=event))
    expected = state.current_completion_snapshot.to_dict()
    assert bare(ours("chat", wire(data.draw, events)), "index") == bare(expected, "index")


def responses_item(draw, index):
    at = {"output_index": index, "item_id": f"i{index}"}
    if draw(st.booleans()):
        text = json.dumps(draw(ARGUMENTS))
        item = {"type": "function_call", "id": f"i{index}", "call_id": f"c{index}", "name": "f", "arguments": text}
        opening = item | {"arguments": ""}
        deltas = [{"type": "response.function_call_arguments.delta", "delta": piece} for piece in pieces(draw, text)]
    else:
        texts, deltas = draw(st.lists(TEXTS, min_size=1, max_size=2)), []
        parts = [{"type": "output_text", "text": text, "annotations": []} for text in texts]
        item = {"type": "message", "id": f"i{index}", "role": "assistant", "status": "completed", "content": parts}
        opening = item | {"content": [], "status": "in_progress"}
        for place, part in enumerate(parts):
            deltas.append({"type": "response.content_part.added", "content_index": place, "part": part | {"text": ""}})
            kind = {"type": "response.output_text.delta", "content_index": place, "logprobs": []}
            deltas += [kind | {"delta": piece} for piece in pieces(draw, part["text"])]
    return item, {"type": "response.output_item.added", "item": opening, **at}, [delta | at for delta in deltas]


@pytest.mark.slow
@quick
@given(st.data())
def test_responses_equals_the_sdk_wherever_the_stream_stops(data):
    made = [responses_item(data.draw, index) for index in range(data.draw(st.integers(1, 3)))]
    items, openings, deltas = zip(*made, strict=True)
    response = {"id": "r", "object": "response", "model": "m", "status": "in_progress", "output": []}
    events = [{"type": "response.created", "response": response}, *openings, *interleaved(data.draw, deltas)]
    if is_whole := data.draw(st.booleans()):
        events += [{"type": "response.output_item.done", "output_index": n, "item": one} for n, one in enumerate(items)]
        output = data.draw(st.sampled_from([list(items), None]))  # Some servers leave it out of the last event.
        events.append({"type": "response.completed", "response": response | {"status": "completed", "output": output}})
    else:
        events = events[: data.draw(st.integers(1, len(events)))]
    state = ResponseStreamState(input_tools=[], text_format=omit)
    for number, event in enumerate(deepcopy(events)):
        state.handle_event(construct_type(type_=ResponseStreamEvent, value=event | {"sequence_number": number}))
    expected = state._completed_response if is_whole else state._ResponseStreamState__current_snapshot
    assert bare(ours("responses", wire(data.draw, events))) == bare(expected.to_dict(warnings=False))


def anthropic_block(draw):
    text, kind = draw(TEXTS), draw(st.sampled_from(["text", "thinking", "tool_use", "server_tool_use", "compaction"]))
    if kind == "compaction":
        whole = {"type": "compaction_delta", "content": text, "encrypted_content": "x"}
        return {"type": kind, "content": None}, [whole]
    if kind.endswith("tool_use"):
        deltas = [
            {"type": "input_json_delta", "partial_json": one} for one in pieces(draw, json.dumps(draw(ARGUMENTS)))
        ]
        return {"type": kind, "id": "t", "name": "web_search", "input": {}}, deltas
    deltas = [{"type": f"{kind}_delta", kind: piece} for piece in pieces(draw, text)]
    if kind == "thinking":
        return {"type": kind, kind: "", "signature": ""}, [*deltas, {"type": "signature_delta", "signature": "s"}]
    cited = [{"type": "char_location", "cited_text": one} for one in draw(st.lists(TEXTS, max_size=2))]
    citations = [{"type": "citations_delta", "citation": citation} for citation in cited]
    return {"type": kind, kind: ""}, interleaved(draw, [deltas, citations])


@pytest.mark.slow
@quick
@given(st.data())
def test_anthropic_messages_equals_the_sdk(data):
    usage = {"input_tokens": 3, "output_tokens": 1, "cache_read_input_tokens": 2}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    events, index = [{"type": "message_start", "message": message}], 0
    for is_last in [False] * data.draw(st.integers(0, 3)) + [True]:
        blocks = [(*anthropic_block(data.draw), is_incomplete := data.draw(st.booleans()))]
        if is_incomplete and not is_last:
            blocks.append(({"type": "fallback", "from": {"model": "m"}, "to": {"model": "other"}}, [], False))
        for block, deltas, incomplete in blocks:
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events += [{"type": "ping"}, {"type": "content_block_stop", "index": index, "incomplete": incomplete}]
            index += not incomplete
    ending = {"delta": {"stop_reason": "end_turn"}, "context_management": {"applied_edits": []}}
    events.append({"type": "message_delta", **ending, "usage": {"output_tokens": 9, "input_tokens": None}})
    chunks = wire(data.draw, [*events, {"type": "message_stop"}])
    reply = httpx2.Response(200, headers={"content-type": sse.MEDIA_TYPE}, content=iter(chunks))
    client = anthropic.Anthropic(
        api_key="k", http_client=httpx2.Client(transport=httpx2.MockTransport(lambda _: reply))
    )
    with client.beta.messages.stream(model="m", max_tokens=9, messages=[]) as stream:
        assert bare(ours("anthropic", chunks)) == bare(stream.get_final_message().to_dict())


def gemini_candidate(draw, index):
    parts = [{"text": text, "thought": True} for text in pieces(draw, draw(TEXTS))]
    parts += [{"text": text} for text in pieces(draw, draw(TEXTS))]
    parts += [{"functionCall": {"name": "f", "args": args}} for args in draw(st.lists(ARGUMENTS, max_size=2))]
    more = [
        {},
        {"citationMetadata": {"citations": [{"uri": "u"}]}},
        {"logprobsResult": {"chosenCandidates": [{"token": "t"}]}},
    ]
    return [
        {"index": index, "content": {"role": "model", "parts": some}, **draw(st.sampled_from(more))}
        for some in pieces(draw, parts)
    ]


@pytest.mark.slow
@quick
@given(st.data())
def test_gemini_equals_the_sdk(data):
    """The SDK hands on a stream's events as they are. What merges its continued responses is the oracle."""
    candidates = [gemini_candidate(data.draw, index) for index in range(data.draw(st.integers(1, 2)))]
    for candidate in candidates:
        candidate[-1]["finishReason"] = "STOP"
    events = [{"candidates": [piece]} for piece in interleaved(data.draw, candidates)]
    events[0]["usageMetadata"] = {"promptTokenCount": 3}
    events.append({"usageMetadata": {"candidatesTokenCount": 2}})
    body = genai.GenerateContentResponse.model_validate(ours("gemini", wire(data.draw, events)))
    assert (body.usage_metadata.prompt_token_count, body.usage_metadata.candidates_token_count) == (3, 2)
    for got, sent in zip(body.candidates, candidates, strict=True):
        hops = [genai.GenerateContentResponse.model_validate({"candidates": [piece]}) for piece in sent]
        expected, whole = genai_utils.merge_continuation_responses(hops), body.model_copy(update={"candidates": [got]})
        assert (whole.text, whole.function_calls) == (expected.text, expected.function_calls)
        assert got.model_dump(exclude={"content"}) == expected.candidates[0].model_dump(exclude={"content"})
        thoughts = ["".join(part.text for part in one.parts if part.thought) for one in (whole, expected)]
        assert thoughts[0] == thoughts[1]


def chat_reply(*deltas):
    events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    return dialects.CHAT.reply(dialects.CHAT.streaming.assemble(events))


@settings(max_examples=60)
@given(st.data(), st.lists(st.tuples(st.sampled_from("fg"), ARGUMENTS), min_size=1, max_size=3))
def test_calls_are_told_apart_whatever_their_ids_and_indexes(data, calls):
    indexes = data.draw(st.sampled_from([lambda n: {"index": 0}, lambda n: {}, lambda n: {"index": n}]))
    ids = data.draw(st.sampled_from([lambda n: {"id": f"c{n}"}, lambda n: {"id": ""}, lambda n: {}]))
    repeats_head, deltas = data.draw(st.booleans()), []
    for number, (name, args) in enumerate(calls):
        texts = pieces(data.draw, json.dumps(args))
        for place, text in enumerate(filter(None, texts) if repeats_head else texts):
            head, function = (ids(number), {"name": name}) if repeats_head or not place else ({}, {})
            deltas.append({"tool_calls": [indexes(number) | head | {"function": function | {"arguments": text}}]})
    assert [(call.tool, call.args) for call in chat_reply(*deltas).calls] == calls


def test_content_may_mix_lists_and_text():
    def thinking(text):
        return {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}

    said = [{"content": [{"type": "text", "text": "The "}]}, {"content": "answer"}, {"content": None}]
    reply = chat_reply({"content": ""}, thinking("h"), thinking("m"), *said)
    assert (reply.text, reply.other) == ("The answer", thinking("hm")["content"])
    assert chat_reply({"content": "The "}, {"content": [{"type": "text", "text": "answer"}]}).text == "The answer"


def test_vertex_streams_arguments_by_path():
    def part(**call):
        return {"candidates": [{"content": {"parts": [{"functionCall": call}]}}]}

    def more(path, **value):
        return part(partialArgs=[{"jsonPath": path, **value}], willContinue=True)

    first = [part(name="f", willContinue=True), more("$.a.b[0]", stringValue="Ro"), more("$.a.b[0]", stringValue="me")]
    events = [*first, more("$['n']", numberValue=2), more("$.n.x", boolValue=True), part(), part(name="g", args={})]
    gemini = dialects.named("gemini")
    calls = gemini.reply(gemini.streaming.assemble(events)).calls
    assert [(call.tool, call.args) for call in calls] == [("f", {"a": {"b": ["Rome"]}, "n": 2}), ("g", {})]


WORD = "x" * 500
LONG = {
    "chat": [{"choices": [{"delta": {"content": WORD, "tool_calls": [{"function": {"arguments": WORD}}]}}]}],
    "responses": [{"item": {}, "output_index": 0}, {"type": "response.output_text.delta", "delta": WORD}],
    "anthropic": [{"type": "content_block_delta", "delta": {"text": WORD}}],
    "gemini": [{"candidates": [{"content": {"parts": [{"text": WORD}]}}]}],
}


@pytest.mark.parametrize("dialect", LONG)
def test_a_long_stream_takes_linear_time(dialect):
    """Copying the text so far at each of these deltas would move 25 GB."""
    started = time.process_time()
    body = dialects.named(dialect).streaming.assemble([*LONG[dialect][:-1], *LONG[dialect][-1:] * 10_000])
    assert time.process_time() - started < 1
    assert WORD * 10_000 in json.dumps(body)


KEYS = (
    "choices delta tool_calls function name arguments id index content type text thinking logprobs item part response "
    "output_index content_index content_block message incomplete citation usage candidates parts functionCall "
    "partialArgs willContinue jsonPath stringValue args citationMetadata"
)
KINDS = "message_start content_block_start content_block_delta content_block_stop response.output_text.delta text {}"
ANY = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 1) | st.sampled_from(KINDS.split()),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=40)
@given(st.lists(st.dictionaries(st.sampled_from(KEYS.split()), ANY, max_size=4), max_size=4))
def test_no_stream_is_too_odd_to_assemble(values):
    wrapped = {
        "chat": [{"choices": [{"delta": {"tool_calls": [one], **one}}]} for one in values],
        "responses": [{"item": {}}, *({"type": "response.output_text.delta"} | one for one in values)],
        "anthropic": [{"type": "content_block_delta", "delta": one} for one in values],
        "gemini": [{"candidates": [{"content": {"parts": [one, {"functionCall": one}]}}]} for one in values],
    }
    for name, events in wrapped.items():
        dialect = dialects.named(name)
        body = dialect.streaming.assemble([*events, *values])
        json.dumps(body), dialect.reply(body), dialect.usage(body)
