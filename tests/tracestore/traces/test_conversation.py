"""A run read as a conversation."""

from tracestore.traces.conversation import Conversation, Said


def chat(run, *questions, start=()):
    """Ask each question in one growing conversation, and log nothing but the model calls."""
    messages = [{"role": "system", "content": "Be brief."}, *start]
    for number, question in enumerate(questions):
        messages = [*messages, {"role": "user", "content": question}]
        reply = {"role": "assistant", "content": f"answer {number}"}
        run.model_call("m", {"model": "m", "messages": messages}, {"choices": [{"message": reply}]})
        messages = [*messages, reply]


def said(trace):
    return [(one.turn.role, one.turn.text) for one in Conversation(trace).utterances]


def test_what_requests_repeat_is_said_once_and_what_the_user_repeats_twice(store):
    with store.run(task="Book it") as run:
        chat(run, "Book it", "yes", "yes")
    trace = store.trace("last")
    assert said(trace) == [
        ("system", "Be brief."),
        ("user", "Book it"),
        ("assistant", "answer 0"),
        ("user", "yes"),
        ("assistant", "answer 1"),
        ("user", "yes"),
        ("assistant", "answer 2"),
    ]
    conversation = Conversation(trace)
    assert conversation.system == "Be brief."
    assert conversation.asked == [Said(1, "Book it"), Said(3, "yes"), Said(5, "yes")]
    assert [one.text for one in conversation.replies] == ["answer 0", "answer 1", "answer 2"]


def test_two_requests_that_continue_the_same_one(store):
    with store.run() as run:
        chat(run, "Hello", "left")
        chat(run, "Hello", "right")
    assert [text for role, text in said(store.trace("last")) if role == "user"] == ["Hello", "left", "right"]


def test_a_logged_message_is_not_said_again_by_its_request(store):
    with store.run() as run:
        run.message("user", "Hello")
        chat(run, "Hello")
    assert said(store.trace("last")) == [("user", "Hello"), ("system", "Be brief."), ("assistant", "answer 0")]


def test_the_history_that_a_run_begins_with(store):
    with store.run() as run:
        chat(run, "Go on", "And on", start=[{"role": "assistant", "content": "Earlier"}])
    trace = store.trace("last")
    assert [turn.text for turn in Conversation(trace).inherited] == ["Earlier"]
    assert said(trace).count(("assistant", "Earlier")) == 1
