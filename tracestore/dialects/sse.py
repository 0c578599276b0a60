"""Server-sent events as values, and back.

An event whose data is a JSON object becomes `{"event": name, "data": object}`. Any other keeps its text.
"""

import re
from typing import Any

from tracestore.dialects import framing
from tracestore.dialects.framing import data_of as data_of
from tracestore.dialects.json_text import read_json as read_json
from tracestore.dialects.json_text import write_json as write_json

MEDIA_TYPE = "text/event-stream"

_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_LINE_END = re.compile(r"\r\n|\n|\r")
_FIELDS = ("event", "id", "retry", "data")


class Splitter(framing.Splitter):
    """An event ends at a blank line."""

    def _ends(self, searched: int) -> list[int]:
        return [match.end() for match in _END.finditer(self._buffer, max(searched - 3, 0))]

    def _event(self, data: bytes) -> Any:
        text = framing.as_text(data)
        fields: dict[str, Any] = {}
        for line in filter(None, _LINE_END.split(text)):
            name, _, value = line.partition(":")
            if name in _FIELDS:
                value = value.removeprefix(" ")
                fields[name] = f"{fields[name]}\n{value}" if name == "data" and name in fields else value
        return text if (said := framing.json_object(fields.get("data", ""))) is None else fields | {"data": said}


def _write(event: dict[str, Any]) -> bytes:
    head = "".join(f"{name}: {value}\n" for name, value in event.items() if name != "data")
    return head.encode(errors="surrogateescape") + b"data: " + write_json(event["data"]) + b"\n\n"


SSE = framing.Framing(MEDIA_TYPE, Splitter, _write)
to_bytes = SSE.to_bytes
