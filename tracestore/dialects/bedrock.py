"""Amazon Bedrock. Converse has one form for all models, and Invoke takes each family's own bodies."""

from collections.abc import Callable, Mapping
from typing import Any

from tracestore.dialects import anthropic, chat, converse, prompts
from tracestore.dialects.endpoint import Endpoint, Failure
from tracestore.dialects.event_stream import EVENT_STREAM
from tracestore.dialects.neutral import (
    Body,
    Dialect,
    Offering,
    Path,
    Requested,
    Streaming,
    Turn,
    Usage,
    count,
    dig,
    numbered,
    objects,
    total,
)

_METRICS = "amazon-bedrock-invocationMetrics"
_EXCEPTIONS = {400: "Validation", 401: "UnrecognizedClient", 403: "AccessDenied", 404: "ResourceNotFound"}
_EXCEPTIONS |= {408: "ModelTimeout", 424: "ModelError", 429: "Throttling", 503: "ServiceUnavailable"}

# Where Llama, Titan, Mistral, DeepSeek, Cohere and the older Claude put their text, and say why they stopped.
_LISTS = ("results", "outputs", "choices", "generations")
_TEXTS = ("generation", "outputText", "text", "completion")
_REASONS = ("stop_reason", "completionReason", "finish_reason")
_ORDINARY_STOPS = (None, "stop", "stop_sequence", "FINISH", "FINISHED", "COMPLETE", "STOP_CRITERIA_MET")


def _error(status: int, message: str) -> Failure:
    name = _EXCEPTIONS.get(status, "InternalServer" if status >= 500 else "Validation")
    return {"message": message}, {"x-amzn-errortype": f"{name}Exception"}


def _reported_usage(headers: Mapping[str, str], body: Any) -> Usage:
    """The tokens that Bedrock has counted: in the headers of a whole reply, and in the last event of a stream."""

    def counted(header: str, metric: str) -> int | None:
        stated = count(headers, f"x-amzn-bedrock-{header}-token-count")
        return count(body, _METRICS, f"{metric}TokenCount") if stated is None else stated

    read, written = counted("cache-read-input", "cacheReadInput"), counted("cache-write-input", "cacheWriteInput")
    fresh = counted("input", "input")
    return Usage(None if fresh is None else total(fresh, read, written), counted("output", "output"), read, written)


def _completion(body: Any) -> tuple[Path, Body]:
    """The part of a reply or an event that holds its text, and the way to it."""
    if not isinstance(body, dict):
        return (), {}
    return next((((name, 0), listed[0]) for name in _LISTS if (listed := objects(body.get(name)))), ((), body))


def _text_at(event: Body) -> Path | None:
    path, part = _completion(event)
    return next(((*path, name) for name in _TEXTS if isinstance(part.get(name), str)), None)


def _reply(response: Any) -> Turn:
    part = _completion(response)[1]
    text = next((part[name] for name in _TEXTS if isinstance(part.get(name), str)), None)
    asked = objects(part.get("tool_calls"))  # Only Cohere's has any.
    ids = numbered([call.get("name") for call in asked])
    calls = [
        Requested(one, str(call.get("name")), call.get("parameters")) for one, call in zip(ids, asked, strict=True)
    ]
    if text is None and not calls:  # An image, an embedding, or a family that is not known.
        return Turn("assistant", other=[] if response is None else [response])
    reason = next(filter(None, map(part.get, _REASONS)), None)
    return Turn("assistant", text or "", calls, cut_off=None if reason in _ORDINARY_STOPS else str(reason))


def _assemble(events: list[Body]) -> Body:
    """One flat object, since a family's events need not have the shape of its whole replies."""
    response: Body = {}
    pieces: dict[str, list[str]] = {}
    for event in events:
        for name, value in (event | _completion(event)[1]).items():
            if name in _TEXTS and isinstance(value, str):
                pieces.setdefault(name, []).append(value)
            elif name not in _LISTS and value is not None:
                response[name] = value
    return response | {name: "".join(texts) for name, texts in pieces.items()}


def _is_last(event: Body) -> bool:
    return _METRICS in event or "error" in event or any(map(_completion(event)[1].get, _REASONS))


def _as_chat_event(event: Body) -> Body:
    """Mistral streams each piece as a `message`, and ends with a `stop_reason`."""
    choices = [
        {"index": 0, "delta": choice.get("message"), "finish_reason": choice.get("stop_reason")} | choice
        for choice in objects(event.get("choices"))
    ]
    return event | {"choices": choices}


def _chat_text_at(event: Body) -> Path | None:
    is_message = any(dig(choice, "message", "content") is not None for choice in objects(event.get("choices"))[:1])
    return ("choices", 0, "message", "content") if is_message else chat.DIALECT.streaming.text_at(event)


_PROMPTED = prompts.dialect(
    "invoke", reply=_reply, usage=lambda response: Usage(), streaming=Streaming(_assemble, _is_last, _text_at)
)
_TITAN = _PROMPTED._replace(
    name="invoke_titan",
    conversation="inputText",
    sampling={"temperature": ("textGenerationConfig", "temperature"), "top_p": ("textGenerationConfig", "topP")},
)
_COMMAND = _PROMPTED._replace(
    name="invoke_command",
    conversation="message",
    instructions="preamble",
    sampling={"top_p": ("p",)},
    offering=Offering(("tools",)),
)
_CHAT = chat.DIALECT._replace(
    name="invoke_chat",
    recognises=_PROMPTED.recognises,
    streaming=Streaming(
        lambda events: chat.DIALECT.streaming.assemble(list(map(_as_chat_event, events))), _is_last, _chat_text_at
    ),
)


def _at(operation: str, dialect: Dialect, accepts: Callable[[Body], bool] | None) -> Endpoint:
    # An ARN has slashes, which not every client encodes.
    path = rf"/model/(?P<model>.+)/{operation}"
    return Endpoint(dialect, path, accepts, (EVENT_STREAM,), _error, _reported_usage, revision=2)


_INVOKE = "invoke(?P<stream>-with-response-stream)?"

ENDPOINTS = (
    _at("converse(?P<stream>-stream)?", converse.DIALECT, lambda body: True),  # A stored prompt needs no messages.
    _at(_INVOKE, anthropic.DIALECT, lambda body: "anthropic_version" in body and "messages" in body),
    _at(_INVOKE, converse.DIALECT, lambda body: converse.DIALECT.recognises(body, {})),
    _at(_INVOKE, _CHAT, None),
    _at(_INVOKE, _TITAN, lambda body: "inputText" in body),
    _at(_INVOKE, _COMMAND, lambda body: "message" in body),
    _at(_INVOKE, _PROMPTED, lambda body: True),
)
