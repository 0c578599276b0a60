"""Gemini's generateContent, whose URL names the model and says whether to stream.

A call usually comes without an id, and the client makes one up. So here a call and its result both go by the tool's
name and their place among that tool's parts of a message, as in `read_file#0`.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from tracestore.dialects.endpoint import Endpoint, Failure
from tracestore.dialects.framing import JSON_ARRAY
from tracestore.dialects.gemini_stream import assemble
from tracestore.dialects.neutral import (
    Body,
    Dialect,
    Path,
    Requested,
    Streaming,
    Turn,
    Usage,
    arguments_object,
    count,
    dig,
    objects,
    total,
)
from tracestore.dialects.sse import SSE
from tracestore.values import to_text

CLIENT_IDS = ("contents.parts.functionCall.id", "contents.parts.functionResponse.id")
"""The paths of the ids that a client makes up."""

_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND"}
_STATUSES |= {409: "ABORTED", 429: "RESOURCE_EXHAUSTED", 499: "CANCELLED", 500: "INTERNAL", 501: "UNIMPLEMENTED"}
_STATUSES |= {503: "UNAVAILABLE", 504: "DEADLINE_EXCEEDED"}


def _with_ids(content: Any) -> Iterator[tuple[Body, str | None]]:
    seen: Counter[str] = Counter()
    for part in objects(dig(content, "parts")):
        name = dig(part, "functionCall", "name") or dig(part, "functionResponse", "name")
        yield part, None if name is None else f"{name}#{seen[str(name)]}"
        seen[str(name)] += 1


def _is_said(part: Body) -> bool:
    return isinstance(part.get("text"), str) and not part.get("thought")


def _turns(content: Any) -> list[Turn]:
    texts, calls, results, other = [content] if isinstance(content, str) else [], [], [], []
    for part, call_id in _with_ids(content):
        if call_id and (call := part.get("functionCall")):
            calls.append(Requested(call_id, str(dig(call, "name")), dig(call, "args") or {}))
        elif call_id:
            results.append(_result(call_id, dig(part, "functionResponse", "response")))
        elif _is_said(part):
            texts.append(part["text"])
        else:
            other.append(part)
    if results and not (texts or calls or other):
        return results
    return [*results, Turn("assistant" if dig(content, "role") == "model" else "user", "\n".join(texts), calls, other)]


def _result(call_id: str, response: Any) -> Turn:
    """A tool's result. By the API's convention it is under `output` and a failure under `error`, or else it is the
    whole.
    """
    is_wrapped = isinstance(response, dict) and list(response) in (["output"], ["error"])
    text = to_text(next(iter(response.values())) if is_wrapped else response)
    return Turn("tool", text, answers=call_id, failed=bool(dig(response, "error")))


def _whole(response: Any) -> Any:
    """A response as one body. Without `alt=sse`, a stream comes as an array."""
    return assemble(objects(response)) if isinstance(response, list) else response


def _candidate(response: Any) -> Body:
    return next(iter(objects(dig(response, "candidates"))), {})


def _reply(response: Any) -> Turn:
    candidate = _candidate(_whole(response))
    turn, reason = _turns(candidate.get("content"))[-1], candidate.get("finishReason")
    reason = reason or dig(response, "promptFeedback", "blockReason")
    return Turn("assistant", turn.text, turn.calls, turn.other, None if reason in (None, "STOP") else str(reason))


def _usage(response: Any) -> Usage:
    usage = dig(_whole(response), "usageMetadata")
    # Thinking is paid for as output, and what the provider's own tools found as input. Each is counted apart.
    thought = count(usage, "thoughtsTokenCount")
    given = total(count(usage, "promptTokenCount"), count(usage, "toolUsePromptTokenCount"))
    made = total(count(usage, "candidatesTokenCount"), thought)
    return Usage(given, made, count(usage, "cachedContentTokenCount"), None, thought)


def _with_result(content: Body, call_id: Any, text: str, failed: bool) -> Body:
    changed = {"response": {"error" if failed else "output": text}}
    parts = [
        {**part, "functionResponse": part["functionResponse"] | changed} if own == call_id else part
        for part, own in _with_ids(content)
    ]
    return {**content, "parts": parts}


def _is_last(event: Body) -> bool:
    return bool(
        _candidate(event).get("finishReason") or event.get("error") or dig(event, "promptFeedback", "blockReason")
    )


def _text_at(event: Body) -> Path | None:
    parts = objects(dig(_candidate(event), "content", "parts"))
    places = [place for place, part in enumerate(parts) if "text" in part]
    return ("candidates", 0, "content", "parts", places[-1], "text") if places else None


def _write(turn: Turn) -> list[Body]:
    if turn.role == "tool":
        # A result names its tool, which a turn holds only if this dialect made its id.
        result = {
            "name": str(turn.answers).partition("#")[0],
            "response": {"error" if turn.failed else "output": turn.text},
        }
        return [{"role": "user", "parts": [{"functionResponse": result}]}]
    parts: list[Body] = [{"text": turn.text}] if turn.text or not turn.calls else []
    for call in turn.calls:
        parts.append({"functionCall": {"name": call.tool, "args": arguments_object(call)}})
    return [{"role": "model" if turn.role == "assistant" else "user", "parts": parts}]


DIALECT = Dialect(
    name="gemini",
    conversation="contents",
    instructions="systemInstruction",
    recognises=lambda request, response: isinstance(request.get("contents"), list) or "usageMetadata" in response,
    turns=_turns,
    reply=_reply,
    usage=_usage,
    with_result=_with_result,
    write=_write,
    offer=lambda parameters, **tool: {"functionDeclarations": [{**tool, "parametersJsonSchema": parameters}]},
    streaming=Streaming(assemble, _is_last, _text_at),
    blank_instructions={"parts": []},
    takes_bare_text=False,
)


def _error(status: int, message: str) -> Failure:
    return {"error": {"code": status, "message": message, "status": _STATUSES.get(status, "UNKNOWN")}}, {}


ENDPOINTS = (
    Endpoint(
        DIALECT,
        r"/(?P<model>[^/]+):(?:generateContent|(?P<stream>streamGenerateContent))",
        lambda body: isinstance(body.get("contents"), list | dict),
        framings=(SSE, JSON_ARRAY),  # Without `alt=sse`, a stream is an array.
        error=_error,
    ),
)
