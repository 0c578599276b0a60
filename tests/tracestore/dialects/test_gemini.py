"""Gemini's wire format, as httpx carries it to the scripted model."""

import httpx2
import pytest

from support import cli, newest, script
from tracestore.dialects import Turn, gemini

AGENT = """
    import httpx2, os, sys, uuid
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1beta/models/" + os.environ.get("NAME", "flash") + ":generateContent"
    contents = [{"role": "user", "parts": [{"text": "Look twice"}]}]
    while True:
        body = {"contents": contents, "tools": [{"functionDeclarations": [{"name": "look"}]}]}
        reply = httpx2.post(url, json=body).json()["candidates"][0]["content"]
        calls = [part["functionCall"] for part in reply["parts"] if "functionCall" in part]
        if not calls:
            break
        for call in calls:
            call["id"] = uuid.uuid4().hex
        results = [{"id": call["id"], "name": "look", "response": {"output": call["args"]["at"]}} for call in calls]
        contents += [reply, {"role": "user", "parts": [{"functionResponse": result} for result in results]}]
"""


@pytest.mark.slow
def test_calls_without_ids_are_joined_replayed_and_forked(model, store, monkeypatch):
    twice = {"calls": [("look", {"at": "a"}), ("look", {"at": "b"})]}
    model.server.script = [twice, {"calls": [("look", {"at": "c"})]}, {"text": "Seen."}]
    cli("record", *script(AGENT))
    trace = store.trace("last")
    assert [(call.args["at"], call.result) for call in trace.tool_calls] == [("a", "a"), ("b", "b"), ("c", "c")]
    assert {(call.model, call.input_tokens, call.output_tokens) for call in trace.model_calls} == {("flash", 10, 5)}
    cli("replay", trace.id)

    cli("fork", trace.id, "--at", trace.model_calls[1].seq, "--model", "models/pro", "--message", "Hurry")
    assert newest(store, "fork").model_calls[-1].response["modelVersion"] == "pro"
    asked = model.requests[-1]["contents"][1]["parts"]
    assert ["thoughtSignature" in part for part in asked if "functionCall" in part] == [True, False]
    assert "model" not in model.requests[-1]
    assert {"role": "user", "parts": [{"text": "Hurry"}]} in model.requests[-1]["contents"]

    monkeypatch.setenv("NAME", "other")
    assert '"other"' in cli("replay", trace.id, status=1).stderr


def test_a_stream_is_assembled(model, store):
    body = {"contents": [{"parts": [{"text": "hi"}]}], "systemInstruction": {"parts": [{"text": "Be brief."}]}}
    with store.run("agent", capture=True), httpx2.Client() as client:
        client.post(f"{model.server.url}/turns=0/v1beta/models/flash:streamGenerateContent?alt=sse", json=body)
    [call] = store.trace("last").model_calls
    assert [(turn.role, turn.text) for turn in call.messages] == [("system", "Be brief."), ("user", "hi")]
    assert (call.reply.text, call.unfinished, call.output_tokens) == ("Done: ", None, 5)


def test_one_of_two_results_is_replaced_and_a_system_prompt_added():
    result = {"functionResponse": {"name": "look", "response": {"output": "fine"}}}
    changed = gemini.DIALECT.with_result({"parts": [result, result]}, "look#1", "broken", True)
    assert gemini.DIALECT.turns(changed) == [
        Turn("tool", "fine", answers="look#0"),
        Turn("tool", "broken", answers="look#1", failed=True),
    ]
    assert gemini.DIALECT.instructed({}, "Be brief.") == {"systemInstruction": {"parts": [{"text": "Be brief."}]}}
