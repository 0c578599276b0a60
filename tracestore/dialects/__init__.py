"""Providers' wire formats, read as `Turn`s so that analyses need not know one.

`neutral` defines `Turn` and `Dialect`. `chat`, `responses`, `anthropic` and `gemini` each fill in a `DIALECT`, and this
module picks among them. `sse` frames their streams. `incidental`, `parts`, `pseudo_tools` and `exit_codes` answer one
question each across all providers. `otel` reads OpenTelemetry's conventions.
"""

from typing import Any

from tracestore.dialects import anthropic, chat, gemini, responses
from tracestore.dialects.gemini import addressed, in_path
from tracestore.dialects.neutral import Dialect, Requested, Turn, Usage, dig

__all__ = [
    "CHAT",
    "Dialect",
    "Requested",
    "Turn",
    "Usage",
    "addressed",
    "at_endpoint",
    "detect",
    "error_text",
    "in_path",
    "is_request",
    "named",
]

CHAT = chat.DIALECT
_DIALECTS = {dialect.name: dialect for dialect in (responses.DIALECT, anthropic.DIALECT, gemini.DIALECT, CHAT)}


def detect(request: Any, response: Any) -> Dialect:
    """The dialect of a call's bodies.

    Chat Completions is the fallback: it reads any roles and contents, and bare text.
    """
    bodies = [body if isinstance(body, dict) else {} for body in (request, response)]
    return next((dialect for dialect in _DIALECTS.values() if dialect.recognises(*bodies)), CHAT)


def at_endpoint(path: str) -> Dialect | None:
    return next((dialect for dialect in _DIALECTS.values() if path.rstrip("/").endswith(dialect.endpoints)), None)


def is_request(dialect: Dialect, body: Any) -> bool:
    """Whether a body at a dialect's endpoint asks a model. Chat services and surveys have `/messages` too."""
    if not isinstance(body, dict):
        return False
    names_a_model = dialect is CHAT or not body.keys().isdisjoint(("model", "anthropic_version", "prompt"))
    return names_a_model and (dialect is responses.DIALECT or isinstance(body.get(dialect.conversation), list))


def error_text(body: Any) -> str | None:
    """What a provider's error says, if the body is one."""
    error = dig(body, "error")
    return str(dig(error, "message") or error) if error else None


def named(name: str | None) -> Dialect:
    """The dialect with this name, or else Chat Completions."""
    return _DIALECTS.get(name or "", CHAT)
