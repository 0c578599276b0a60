"""What a model is asked besides a turn of a conversation: embeddings, compaction, token counts and the like.

None changes anything at the provider, so a fork may send them live. Each is a dialect with an `operation`. Its reply
has no text and no calls, and says in `Turn.other` briefly what came.
"""

from collections.abc import Callable
from typing import Any

from tracestore.dialects import anthropic, bedrock, chat, gemini, ollama, prompts, responses, vectors
from tracestore.dialects.endpoint import Endpoint
from tracestore.dialects.neutral import (
    Body,
    Dialect,
    Offering,
    Streaming,
    Turn,
    Usage,
    count,
    dig,
    object_at,
    objects,
    total,
)
from tracestore.dialects.openai_usage import read_usage

EMBEDDING = "embedding"
TOKEN_COUNT = "token_count"

_NOT_SAID = ("id", "object", "model", "created", "created_at", "usage", "usageMetadata", "meta", "error")
_CHARS_MAX = 2000
_DEPTH_MAX = 8
_INPUT_COUNTS = (
    ("usage", "prompt_tokens"),
    ("usage", "input_tokens"),
    ("usage", "total_tokens"),
    ("usageMetadata", "promptTokenCount"),
    ("meta", "billed_units", "input_tokens"),
    ("prompt_eval_count",),
    ("inputTextTokenCount",),
)


def _abridged(value: Any, depth: int = 0) -> Any:
    """The value with only the length of each long text, such as a picture."""
    if isinstance(value, str | bytes):
        return value if len(value) <= _CHARS_MAX else f"({len(value):,} bytes)"
    if isinstance(value, dict) and depth < _DEPTH_MAX:
        return {key: _abridged(one, depth + 1) for key, one in value.items()}
    return [_abridged(one, depth + 1) for one in value] if isinstance(value, list) and depth < _DEPTH_MAX else value


def _said(response: Any) -> Turn:
    said = {key: _abridged(value) for key, value in object_at(response).items() if key not in _NOT_SAID}
    return Turn("assistant", other=[said] if said else [])


def _embedded(response: Any) -> Turn:
    """Only their number, since a provider's vectors for one text differ a little each time."""
    lengths = vectors.lengths(response)
    return Turn("assistant", other=[{"vectors": len(lengths), "dimensions": max(lengths)}] if lengths else [])


def _compacted(response: Any) -> Turn:
    """The summary, without the items of the conversation that were kept."""
    items = [item for item in objects(dig(response, "output")) if str(item.get("type")).startswith("compaction")]
    return Turn("assistant", other=_abridged(items))


def _input_usage(response: Any) -> Usage:
    """The tokens of a call in which the model writes none."""
    each = (count(one, "embeddings", "statistics", "token_count") for one in objects(dig(response, "predictions")))
    counts = (*(count(response, *path) for path in _INPUT_COUNTS), total(*each))
    given = next((number for number in counts if number is not None), None)
    return Usage(given, None if response is None else 0)


def _free(response: Any) -> Usage:
    return Usage() if response is None else Usage(0, 0)


def _of_conversation(of: Dialect, operation: str, reply: Callable[[Any], Turn], usage: Any) -> Dialect:
    """An operation whose request holds a conversation, which is matched and changed as that of a turn is."""
    changes: Body = {"name": f"{of.name}_{operation}", "operation": operation, "reply": reply, "usage": usage}
    return of._replace(recognises=lambda request, response: False, hosting=None, **changes)


_LAST_EVENT = Streaming(
    lambda events: events[-1] if events else {},
    lambda event: str(event.get("type")).endswith("completed"),
    lambda event: None,
)
_ALONE = chat.DIALECT._replace(
    conversation="", recognises=lambda request, response: False, streaming=_LAST_EVENT, offering=Offering(), reply=_said
)


def _alone(operation: str, usage: Callable[[Any], Usage]) -> Dialect:
    return _ALONE._replace(name=operation, operation=operation, usage=usage)


_EMBEDDING = _alone(EMBEDDING, _input_usage)._replace(reply=_embedded, logged=vectors.packed, sent=vectors.unpacked)
_RERANK = _alone("rerank", _input_usage)
_IMAGE = _alone("image", lambda response: read_usage(dig(response, "usage"), "input_tokens", "output_tokens"))
_COMPACTION = _of_conversation(responses.DIALECT, "compaction", _compacted, responses.DIALECT.usage)
_COMPLETIONS = prompts.dialect("completions", chat.DIALECT.reply, chat.DIALECT.usage, chat.DIALECT.streaming)
"""The Completions API, whose calls are turns."""


def _counting(of: Dialect) -> Dialect:
    return _of_conversation(of, TOKEN_COUNT, _said, _free)


def _has(*fields: str) -> Callable[[Body], bool]:
    return lambda body: any(field in body for field in fields)


def _names_model(*fields: str) -> Callable[[Body], bool]:
    """Whether a body has a model and one of these fields. Other services have paths like these too."""
    return lambda body: "model" in body and any(field in body for field in fields)


def _at(path: str, dialect: Dialect, accepts: Callable[[Body], bool], like: Endpoint | None = None) -> Endpoint:
    """An endpoint whose host has the errors and the framing of `like`."""
    own = like._replace(dialect=dialect, path=path, streams_by_default=False) if like else Endpoint(dialect, path)
    return own._replace(accepts=accepts, revision=2)


_AZURE = r"/deployments/(?P<deployment>[^/]+)"
_GOOGLE, _AWS, _OLLAMA = gemini.ENDPOINTS[0], bedrock.ENDPOINTS[0], ollama.ENDPOINTS[0]
_COUNTS = {dialect.name: _counting(dialect) for dialect in (responses.DIALECT, anthropic.DIALECT, gemini.DIALECT)}
_TO_EMBED = ("input", "inputs", "inputText", "inputImage", "texts", "images", "singleEmbeddingParams")

ENDPOINTS = (
    _at(f"{_AZURE}/embeddings", _EMBEDDING, _has("input")),
    _at("/api/embed(?:dings)?", _EMBEDDING, _names_model("input", "prompt"), _OLLAMA),
    _at(r"/embeddings|/v\d/embed", _EMBEDDING, _names_model(*_TO_EMBED)),
    _at("/(?P<model>[^/]+):(?:embedContent|batchEmbedContents)", _EMBEDDING, _has("content", "requests"), _GOOGLE),
    _at("/models/(?P<model>[^/]*embed[^/]*):predict", _EMBEDDING, _has("instances"), _GOOGLE),
    _at("/model/(?P<model>.*embed.*)/invoke", _EMBEDDING, _has(*_TO_EMBED), _AWS),
    _at("/responses/compact", _COMPACTION, _has("model")),
    _at("/responses/input_tokens", _COUNTS["responses"], lambda body: True),
    _at("/messages/count_tokens|/count-tokens:rawPredict", _COUNTS["anthropic"], _has("messages")),
    _at("/(?P<model>[^/]+):(?:count|compute)Tokens", _COUNTS["gemini"], lambda body: True, _GOOGLE),
    _at("/model/(?P<model>.+)/count-tokens", _alone(TOKEN_COUNT, _free), _has("input"), _AWS),
    _at("/moderations", _alone("moderation", _free), _has("input")),
    _at("/rerank", _RERANK, _names_model("documents")),
    _at("/model/(?P<model>.*rerank.*)/invoke", _RERANK, _has("documents"), _AWS),
    _at(f"(?:{_AZURE})?/images/generations", _IMAGE, _has("prompt")),
    _at(f"{_AZURE}/completions", _COMPLETIONS, _has("prompt")),
    _at("(?<!/chat)/completions", _COMPLETIONS, _names_model("prompt")),
)
