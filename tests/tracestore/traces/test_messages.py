"""Each thing that was said, once."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from span_making import SHOP, imported, request

import tracestore
from tracestore import dialects
from tracestore.dialects import Requested, Turn
from tracestore.dialects.wording import plain_text
from tracestore.events import Message, ModelCalled, ModelReturned, Output, RunStarted, ToolCalled, ToolReturned
from tracestore.events.history import HistoryPacker
from tracestore.index.projection import _message_rows
from tracestore.traces import Trace
from tracestore.traces.messages import messages_of
from tracestore.values import encode

SYSTEM = {"role": "system", "content": "Be brief."}
FINAL = {"type": "function", "function": {"name": "final_answer"}}
REPLIES = {
    "chat": lambda items: {"choices": [{"message": items[0]}]},
    "responses": lambda items: {"output": items},
    "anthropic": lambda items: items[0],
    "gemini": lambda items: {"candidates": [{"content": items[0]}]},
    "converse": lambda items: {"output": {"message": items[0]}},
    "ollama": lambda items: {"message": items[0], "done": True},
}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


class Log:
    """A run's events, with its requests packed as a recorder packs them."""

    def __init__(self, dialect="chat", *, packed=True, task=None):
        self.dialect, self._packer = dialects.named(dialect), HistoryPacker() if packed else None
        assert self.dialect.name == dialect
        self.events = [RunStarted(origin="recorded", task=task)]

    def ask(self, items, reply, **fields):
        """`reply` is a text, a turn or a body, or None for a call that fails. Returns it as items."""
        call_id, request = str(len(self.events)), {self.dialect.conversation: encode(items), **fields}
        called = ModelCalled(call_id=call_id, dialect=self.dialect.name, request=request)
        written = []
        if isinstance(reply, str | Turn):
            written = self.dialect.write(Turn("assistant", reply) if isinstance(reply, str) else reply)
            reply = REPLIES[self.dialect.name](written)
        returned = ModelReturned(call_id=call_id, response=reply, error="overloaded" if reply is None else None)
        self.events += [self._packer.pack(called) if self._packer else called, returned]
        return written

    def tool(self, name, result):
        call_id = str(len(self.events))
        self.events += [ToolCalled(call_id=call_id, tool=name, args={}), ToolReturned(call_id=call_id, result=result)]

    @property
    def trace(self):
        return Trace([replace(event, run_id="r", seq=seq) for seq, event in enumerate(self.events)])

    @property
    def said(self):
        return [(message.role, message.text) for message in messages_of(self.trace)]


def marked(item):
    return item | {"cache_control": {"type": "ephemeral"}}


RESENDING = {
    "whole": lambda history, turn: [SYSTEM, *history],
    "window": lambda history, turn: [SYSTEM, *history[-3:]],
    "moving cache marker": lambda history, turn: [SYSTEM, *history[:-1], marked(history[-1])],
    "changing opening": lambda history, turn: [SYSTEM | {"id": turn}, *history],
    "compacted": lambda history, turn: [SYSTEM, *history[max(turn // 3 * 6 - 1, 0) :]],
}
TURNS = st.lists(st.tuples(st.integers(0, 2), st.sampled_from(["yes", "no"]), st.booleans()), max_size=14)


@settings(max_examples=60)
@given(TURNS, st.sampled_from(sorted(RESENDING)), st.booleans())
def test_interleaved_conversations_with_retries_however_history_is_resent(turns, resending, packed):
    log, histories, expected = Log(packed=packed), {}, [("system", "Be brief.")] if turns else []
    for number, (which, text, fails_first) in enumerate(turns):
        history = histories.setdefault(which, [])
        history.append(user(text if history else f"Hello from {which}"))
        sent = RESENDING[resending](history, len(history) // 2)
        if fails_first:
            log.ask(sent, None)
        # Where history is cut short, equal replies would make equal requests, and those are retries.
        reply = f"Sure, {number}?" if resending in ("window", "compacted") else "Sure?"
        expected += [("user", history[-1]["content"]), ("assistant", reply)]
        history += log.ask(sent, reply)
    assert log.said == expected


@pytest.mark.parametrize("name", REPLIES)
def test_a_conversation_with_a_tool_in_each_dialect(name):
    log = Log(name)
    write = log.dialect.write
    history = write(Turn("user", "yes"))
    call_id = "stock#0" if log.dialect.numbers_calls else "c1"
    history += log.ask(history, Turn("assistant", "Looking.", [Requested(call_id, "stock", {"item": "lamp"})]))
    history += write(Turn("tool", "four left", answers=call_id))
    history += [*log.ask(history, "Buy?"), *write(Turn("user", "yes"))]
    log.ask(history, "Bought.")
    assert [(one.seq, one.role, one.text, one.tool) for one in messages_of(log.trace)] == [
        (1, "user", "yes", None),
        (2, "assistant", "Looking.", None),
        (3, "tool", "four left", "stock"),
        (4, "assistant", "Buy?", None),
        (5, "user", "yes", None),
        (6, "assistant", "Bought.", None),
    ]


@pytest.mark.parametrize(
    "kept", [lambda turn: {"previous_response_id": f"r{turn}"}, lambda turn: {"conversation": {"id": "c"}}]
)
def test_history_that_the_provider_keeps(kept):
    log = Log("responses")
    for turn in range(3):
        log.ask([user("yes")], None, instructions="Be brief.", **kept(turn))
        log.ask([user("yes")], "Sure?", instructions="Be brief.", **kept(turn))
    assert log.said == [("system", "Be brief."), *[("user", "yes"), ("assistant", "Sure?")] * 3]


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("chat", assistant("Yes.") | {"reasoning_content": "Hm.", "reasoning": "Hm."}),
        ("chat", assistant([{"type": "reasoning", "content": "Hm."}, {"type": "text", "text": "Yes."}])),
        ("chat", {"role": "assistant", "reasoning": "Hm.", "refusal": "Yes."}),
        ("anthropic", assistant([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Yes."}])),
        ("responses", {"output": [{"type": "reasoning", "summary": [{"text": "Hm."}]}, assistant("Yes.")]}),
        ("gemini", {"candidates": [{"content": {"parts": [{"text": "Hm.", "thought": True}, {"text": "Yes."}]}}]}),
        ("ollama", {"message": assistant("Yes.") | {"thinking": "Hm."}}),
    ],
)
def test_reasoning(name, body):
    log = Log(name)
    log.ask([], body)
    assert log.said == [("reasoning", "Hm."), ("assistant", "Yes.")]


def test_a_result_is_given_once_though_the_agent_rewords_it_and_later_clears_it():
    log, history = Log(), [user("Stock?")]
    history += log.ask(history, Turn("assistant", "", [Requested("c1", "stock", {})]))
    log.tool("stock", {"left": 4})
    answer = log.ask([*history, {"role": "tool", "tool_call_id": "c1", "content": "{'left': 4}"}], "Four.")
    log.ask([*history, {"role": "tool", "tool_call_id": "c1", "content": "[cleared]"}, *answer, user("Good")], "Bye.")
    assert [text for _, text in log.said] == ["Stock?", '{"left": 4}', "Four.", "Good", "Bye."]


def test_what_only_requests_hold():
    log = Log()
    asked = log.dialect.write(Turn("assistant", "Looking.", [Requested("c0", "stock", {})]))
    history = [user("Stock?"), *asked, {"role": "tool", "tool_call_id": "c0", "content": "four"}]
    log.ask(history, 'Four, {"sure":true}')
    log.ask([*history, assistant('Four, {"sure": true}\n'), {"role": "tool", "content": "five"}], "Five.")
    log.ask([assistant("We spoke of lamps. Five. That is all."), user("Go on")], "No.")
    assert [(one.text, one.tool) for one in messages_of(log.trace) if one.seq % 2] == [
        ("Stock?", None),
        ("Looking.", None),
        ("four", "stock"),
        ("five", None),
        ("We spoke of lamps. Five. That is all.", None),
        ("Go on", None),
    ]


def test_a_framework_that_writes_calls_out_and_takes_the_answer_as_arguments():
    log, history = Log(), [user("Stock?")]
    log.ask(history, Turn("assistant", "", [Requested("c1", "stock", {"item": "lamp"})]))
    log.tool("stock", 4)
    history += [assistant("Calling tools: [{'id': 'c1', 'name': 'stock'}]"), user("Observation: 4")]
    log.ask(history, "So.")
    history += [assistant("So.\nNo tool was called, and one has to be."), user("Try again")]
    log.ask(history, Turn("assistant", "", [Requested("c2", "final_answer", {"answer": "Four"})]), tools=[FINAL])
    log.events.append(Output(value="Four"))
    assert [text for role, text in log.said if role == "assistant"] == ["So.", "Four"]


def test_a_question_that_moves_to_the_end_and_a_reply_that_is_passed_round_are_said_once():
    log, steps = Log(), []
    for number in range(3):
        steps += log.ask([*steps, user("Stock?")], Turn("assistant", "", [Requested(f"c{number}", "stock", {})]))
        steps.append({"role": "tool", "tool_call_id": f"c{number}", "content": "wait"})
    views = [[user(f"You are {name}"), *log.ask([user(f"You are {name}")], f"I am {name}")] for name in "ABC"]
    for view in views[1:]:
        log.ask([*view, user("I am A")], "Hello")
    assert [log.said.count(one) for one in [("user", "Stock?"), ("tool", "wait"), ("user", "I am A")]] == [1, 2, 1]


def test_by_hand_with_messages_beside_the_calls_and_history_in_one_prompt(store):
    with store.run(task="Count") as run:
        run.model_call("m", "Count the lamps.", "Action: count")
        run.message("user", "Count the lamps.")
        run.model_call("m", "Count the lamps.\nAction: count\nObservation: 4 \ud800", '{"lamps":4}')
        run.message("assistant", '{"lamps":4}')
        run.message("critic", {"fine": "très"})
        run.output({"lamps": 4})
    assert store.sql("SELECT seq, role, text FROM messages ORDER BY place").fetchall() == [
        (1, "user", "Count the lamps."),
        (2, "assistant", "Action: count"),
        (4, "user", "Observation: 4 \\ud800"),
        (5, "assistant", '{"lamps":4}'),
        (7, "critic", '{"fine": "très"}'),
    ]


def test_the_task_and_the_output_stand_in_where_there_is_no_model(store):
    @tracestore.tool
    def stock():
        raise KeyError("lamp")

    with store.run(task="Stock?") as run:
        with pytest.raises(KeyError):
            stock()
        run.output("None left")
    assert store.sql("SELECT role, text, tool FROM messages ORDER BY place").fetchall() == [
        ("user", "Stock?", None),
        ("tool", "KeyError: 'lamp'", "stock"),
        ("assistant", "None left", None),
    ]


def test_a_trace_has_them_with_what_was_logged(store):
    with store.run() as run:
        run.message("user", {"sizes": (1, 2)})
        run.model_call("m", [], "Noted")
    assert [(one.seq, one.role, one.text, one.content) for one in store.trace("last").messages] == [
        (1, "user", '{"sizes": [1, 2]}', {"sizes": (1, 2)}),
        (3, "assistant", "Noted", "Noted"),
    ]


def test_spans(store):
    trace = imported(store, request(*SHOP))
    assert store.sql("SELECT role, text, tool FROM messages ORDER BY place").fetchall() == [
        ("user", "Is the lamp in stock?", None),
        ("tool", plain_text(trace.tool_calls[0].result), trace.tool_calls[0].tool),
        ("assistant", "Four left.", None),
    ]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"note": 'a "b"\nc', "n": [1, None]}, '{"note": "a "b"\nc", "n": [1, null]}'),
        (json.dumps({"name": "Zoë", "inner": json.dumps(["é\t"])}), '{"name": "Zoë", "inner": ["é\t"]}'),
        ('[not JSON, "a\\nb"]', '[not JSON, "a\\nb"]'),
        ([{"type": "text", "text": "a\nb"}, {"type": "image", "data": "A" * 999}, "c"], "a\nb\nc"),
        ({"content": [{"type": "text", "text": "Sunny"}], "isError": False}, "Sunny"),
        ([{"type": "tweet", "text": "hi", "id": 3}], '[{"type": "tweet", "text": "hi", "id": 3}]'),
        ({"data": "A" * 999, "gene": "A" * 999}, f'{{"data": "…", "gene": "{"A" * 999}"}}'),
        ((b"ab", "\ud800"), '["ab", "\\ud800"]'),
    ],
)
def test_results_read_as_text(value, text):
    assert plain_text(encode(value)) == text


@pytest.mark.parametrize("resending", RESENDING)
def test_only_what_is_new_in_a_request_is_read(resending, monkeypatch):
    log, history, read = Log(), [], []
    for turn in range(200):
        history.append(user("yes"))
        history += log.ask(RESENDING[resending](history, turn), f"Sure, {turn}?")
    counting = log.dialect._replace(turns=lambda item: read.append(item) or log.dialect.turns(item))
    monkeypatch.setitem(dialects._DIALECTS, "chat", counting)
    monkeypatch.setattr(Trace, "tool_calls", [])
    assert log.said.count(("user", "yes")) == 200
    assert len(read) <= 5 * 200


@pytest.mark.parametrize("resending", RESENDING)
def test_results_too_are_found_without_reading_history_again(resending, monkeypatch):
    log, history, read = Log(), [user("Count")], []
    for turn in range(300):
        history += log.ask(RESENDING[resending](history, turn), Turn("assistant", "", [Requested(turn, "next", {})]))
        history.append({"role": "tool", "tool_call_id": turn, "name": "next", "content": str(turn)})
    counting = log.dialect._replace(turns=lambda item: read.append(item) or log.dialect.turns(item))
    monkeypatch.setitem(dialects._DIALECTS, "chat", counting)
    assert [text for role, text in log.said if role == "tool"] == list(map(str, range(299)))
    assert len(read) <= 12 * 300


KEYS = "role content type text thinking reasoning summary source data parts name tool_calls tool_call_id id $py value"
WORDS = ["user", "assistant", "tool", "text", "str", "reasoning", "tool_result", "compaction", '["\\', ""]
ODD = st.recursive(
    st.sampled_from([None, 1, True, *WORDS]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=10,
)


@settings(max_examples=40)
@given(st.lists(ODD, max_size=3), ODD)
def test_no_body_keeps_a_run_from_being_read(items, body):
    for name in REPLIES:
        log = Log(name, task=body)
        log.ask(items, [body], system=body, instructions=body, conversation=body)
        log.ask([*items, body], {"content": items, "output": items, "message": body})
        log.tool("odd", body)
        log.events += [Message(role="user", content=items), Message(role="tool", content=body), Output(value=items)]
        assert all(type(one.role) is type(one.text) is str and one.text for one in messages_of(log.trace))


def test_a_run_whose_history_is_lost_or_malformed_is_still_indexed():
    log = Log()
    log.ask([user("Hello"), *log.ask([user("Hello")], "Hi"), user("Bye")], "Bye then")
    second = replace(log.events[3], reconstructed=True)
    log.events[1:4] = [second]
    assert [row.text for row in _message_rows(log.trace)] == ["Bye then"]
    log.events[1] = replace(second, request={"messages": [{"from": "1"}]})
    assert [(row.kind, row.hides) for row in _message_rows(log.trace)] == [("unread", ["text"])]
