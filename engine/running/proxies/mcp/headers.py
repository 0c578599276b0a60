"""The HTTP headers that mirror a request's body. A server refuses a request in which the two disagree."""

import base64
from collections.abc import Iterator
from typing import Any

from tracestore.capture.mcp_messages import Message
from tracestore.dialects.neutral import dig

Headers = list[tuple[bytes, bytes]]

METHOD = "mcp-method"
_PARAMETER = b"mcp-param-"


def for_method(headers: Headers, method: str) -> Headers:
    """A client's headers, for a request of another method that names nothing."""
    kept = [field for field in headers if not field[0].lower().startswith((_PARAMETER, b"mcp-name"))]
    return [(name, method.encode() if name.lower() == METHOD.encode() else value) for name, value in kept]


def for_arguments(headers: Headers, arguments: Message, input_schema: Any) -> Headers:
    """A client's headers, for a call of the same tool with other arguments."""
    mirrored = dict(_mirrored(arguments, input_schema))
    kept = [field for field in headers if field[0].lower() not in mirrored]
    return kept + [(name, value) for name, value in mirrored.items() if value is not None]


def _mirrored(arguments: Message, input_schema: Any) -> Iterator[tuple[bytes, bytes | None]]:
    """Each header that the schema declares, with its value if the argument has one."""
    places: list[tuple[Any, Any]] = [(input_schema, arguments)]
    for schema, value in places:
        if isinstance(name := dig(schema, "x-mcp-header"), str) and name.isascii():
            yield _PARAMETER + name.lower().encode(), _encoded(value)
        if isinstance(properties := dig(schema, "properties"), dict):
            places += [(inner, dig(value, key)) for key, inner in properties.items()]


def _encoded(value: Any) -> bytes | None:
    if not isinstance(value, str | int | float):
        return None
    text = str(value).lower() if isinstance(value, bool) else str(value)
    looks_encoded = text.startswith("=?base64?") and text.endswith("?=")
    if text.isascii() and text.isprintable() and text == text.strip() and not looks_encoded:
        return text.encode()
    return b"=?base64?%s?=" % base64.b64encode(text.encode(errors="replace"))
