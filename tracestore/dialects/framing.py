"""How the bytes of a stream are cut into events, and put together again.

In every framing an event is a dict whose `data` is a JSON object. Whatever cannot be read so stays a string, which
spells its bytes. `sse` and `event_stream` have the other two framings.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from tracestore.dialects.json_text import read_json, write_json

_STRING_OR_BRACE = re.compile(rb'"(?:[^"\\]++|\\.)*+(")?|[{}]', re.DOTALL)
_PUNCTUATION = b"[, \t\r\n"


class Splitter:
    """Splits a stream into events. It takes the bytes as they arrive, however they are cut."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def add(self, data: bytes) -> list[Any]:
        searched, start, events = len(self._buffer), 0, []
        self._buffer += data
        for end in self._ends(searched):
            events.append(self._event(bytes(self._buffer[start:end])))
            start = end
        del self._buffer[:start]
        return events

    def rest(self) -> list[Any]:
        """The event that the stream stopped in the middle of, if any."""
        return [as_text(self._buffer)] if self._buffer else []

    def _ends(self, searched: int) -> list[int]:
        """Where the buffer's whole events end. None ends within its first `searched` bytes."""
        raise NotImplementedError

    def _event(self, data: bytes) -> Any:
        raise NotImplementedError


class Framing(NamedTuple):
    """One way to send a stream of JSON objects."""

    media_type: str
    splitter: Callable[[], Splitter]
    write: Callable[[dict[str, Any]], bytes]

    def to_bytes(self, event: Any) -> bytes:
        return event.encode(errors="surrogateescape") if isinstance(event, str) else self.write(event)

    def events(self, stream: bytes) -> list[Any]:
        splitter = self.splitter()
        return splitter.add(stream) + splitter.rest()


def data_of(events: list[Any]) -> list[dict[str, Any]]:
    return [event["data"] for event in events if isinstance(event, dict)]


def as_text(data: bytes | bytearray) -> str:
    return data.decode(errors="surrogateescape")


def json_object(data: bytes | str) -> dict[str, Any] | None:
    try:
        value = read_json(data)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


class _Lines(Splitter):
    def _ends(self, searched: int) -> list[int]:
        ends = []
        while searched := self._buffer.find(b"\n", searched) + 1:
            ends.append(searched)
        return ends

    def _event(self, data: bytes) -> Any:
        return as_text(data) if (value := json_object(data)) is None else {"data": value}

    def rest(self) -> list[Any]:
        return [self._event(bytes(self._buffer))] if self._buffer else []  # The last line need not be ended.


class _Array(Splitter):
    """Each object is an event, with the bracket or comma `before` it. The closing bracket is left over."""

    _depth = _scanned = 0

    def _ends(self, searched: int) -> list[int]:
        ends, scanned = [], len(self._buffer)
        for found in _STRING_OR_BRACE.finditer(self._buffer, self._scanned):
            if found[0] == b"{":
                self._depth += 1
            elif found[0] == b"}" and self._depth:
                self._depth -= 1
                if not self._depth:
                    ends.append(found.end())
            elif found[0] != b"}" and not found[1]:  # The rest of this string has yet to come.
                scanned = found.start()
                break
        self._scanned = scanned - max(ends, default=0)
        return ends

    def _event(self, data: bytes) -> Any:
        text = data.lstrip(_PUNCTUATION)
        value = json_object(text)
        return as_text(data) if value is None else {"before": as_text(data[: -len(text)]), "data": value}


JSON_LINES = Framing("application/x-ndjson", _Lines, lambda event: write_json(event["data"]) + b"\n")
JSON_ARRAY = Framing("application/json", _Array, lambda event: event["before"].encode() + write_json(event["data"]))
