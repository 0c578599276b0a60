"""Parallel calls to which a server gives one id, as Gemini's Chat Completions does."""

import os

import httpx2
import pytest
from provider import provider

from tracestore import engine


def agent():
    url, messages = f"{os.environ['OPENAI_BASE_URL']}/chat/completions", [{"role": "user", "content": "Look twice"}]
    reply = httpx2.post(url, json={"model": "m", "messages": messages}).json()["choices"][0]["message"]
    messages.append(reply)
    for call in reply["tool_calls"]:
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": call["function"]["name"] + " done"})
    httpx2.post(url, json={"model": "m", "messages": messages})


@pytest.mark.parametrize("shared", ["", "call_0"])
def test_each_call_gets_its_own_result_also_in_a_fork(shared, store, monkeypatch):
    def answer(method, path, body):
        calls = [{"id": shared, "function": {"name": name, "arguments": "{}"}} for name in ("look", "listen")]
        said = {"content": "Done."} if body["messages"][1:] else {"tool_calls": calls}
        return {"choices": [{"message": {"role": "assistant", **said}}]}

    with provider(monkeypatch, answer) as server:
        with store.run(capture=True) as run:
            agent()
        calls = store.trace(run.id).tool_calls
        assert [(call.tool, call.result) for call in calls] == [("look", "look done"), ("listen", "listen done")]
        for tool, told in (("look", ["other", "listen done"]), ("listen", ["look done", "other"])):
            with engine.fork(store, run.id, calls[0].seq, tool=tool, result="other"):
                agent()
            assert [message["content"] for message in server.seen[-1][2]["messages"][2:]] == told
