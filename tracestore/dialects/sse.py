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
_PLAIN_END = re.compile(rb"\n\n")  # A pattern with no alternatives is found many times faster.
_USUAL = re.compile(rb"(?:event: ([\w.]+)\r?\n)?data: ([^\r\n]*)[\r\n]+")
_LINE_END = re.compile(r"\r\n|\n|\r")
_FIELDS = ("event", "id", "retry", "data")


class Splitter(framing.Splitter):
    """An event ends at a blank line."""

    def _ends(self, searched: int) -> list[int]:
        start = max(searched - 3, 0)
        blank_line = _END if self._buffer.find(b"\r", start) >= 0 else _PLAIN_END
        return [match.end() for match in blank_line.finditer(self._buffer, start)]

    def _event(self, data: bytes) -> Any:
        if (usual := _USUAL.fullmatch(data)) and (said := framing.json_object(usual[2])) is not None:
            return {"event": usual[1].decode(), "data": said} if usual[1] else {"data": said}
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
