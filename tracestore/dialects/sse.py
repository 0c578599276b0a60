"""Server-sent events as values, and back.

An event whose data is a JSON object becomes `{"event": name, "data": object}`. Any other keeps its text.
"""

import json
import re
from typing import Any

import msgspec

MEDIA_TYPE = "text/event-stream"

_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_LINE_END = re.compile(r"\r\n|\n|\r")
_FIELDS = ("event", "id", "retry", "data")


def read_json(data: bytes | str) -> Any:
    """The value of some JSON. It raises ValueError for what is not JSON."""
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        try:
            return json.loads(data)  # Slower, but it takes NaN and lone surrogates.
        except RecursionError:
            raise ValueError("nested too deeply") from None


def write_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


class Splitter:
    """Splits a stream into events. It takes the bytes as they arrive, however they are cut."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def add(self, data: bytes) -> list[Any]:
        searched, start, events = max(len(self._buffer) - 3, 0), 0, []
        self._buffer += data
        for end in [match.end() for match in _END.finditer(self._buffer, searched)]:
            events.append(_parse(self._buffer[start:end].decode(errors="surrogateescape")))
            start = end
        del self._buffer[:start]
        return events

    def rest(self) -> list[Any]:
        """The event that the stream stopped in the middle of, if any."""
        return [self._buffer.decode(errors="surrogateescape")] if self._buffer else []


def _parse(text: str) -> Any:
    fields: dict[str, Any] = {}
    for line in filter(None, _LINE_END.split(text)):
        name, _, value = line.partition(":")
        if name in _FIELDS:
            value = value.removeprefix(" ")
            fields[name] = f"{fields[name]}\n{value}" if name == "data" and name in fields else value
    try:
        data = read_json(fields.get("data", ""))
    except ValueError:
        return text
    return fields | {"data": data} if isinstance(data, dict) else text


def data_of(events: list[Any]) -> list[dict[str, Any]]:
    return [event["data"] for event in events if isinstance(event, dict)]


def to_bytes(event: Any) -> bytes:
    if isinstance(event, str):
        return event.encode(errors="surrogateescape")
    head = "".join(f"{name}: {value}\n" for name, value in event.items() if name != "data")
    return head.encode(errors="surrogateescape") + b"data: " + write_json(event["data"]) + b"\n\n"
