"""AWS event streams as values, and back.

A message is a prelude with two lengths and a checksum, headers, a payload and another checksum. As an event it is
readable, so that it can be searched and redacted:

    {"event": KIND, "data": {KIND: payload}}     as boto3 yields it
    {"event": "chunk", "data": object}           the object that the payload holds in base64
    {"event": "exception" or "error", "data": {"type": "error", "error": {"type": CODE, "message": ...}}}
"""

import binascii
import struct
from functools import lru_cache
from typing import Any
from zlib import crc32

from tracestore.dialects.framing import Framing, Splitter, as_text, json_object
from tracestore.dialects.json_text import write_json

_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
_STRING = 7
_PADDING = "p"  # Letters that hide the length of a token.


class _Messages(Splitter):
    def _ends(self, searched: int) -> list[int]:
        ends, start, buffer = [], 0, self._buffer
        while start + _PRELUDE.size <= len(buffer):
            length, _, checksum = _PRELUDE.unpack_from(buffer, start)
            if checksum != crc32(buffer[start : start + 8]) or not _PRELUDE.size < length <= len(buffer) - start:
                break
            ends.append(start := start + length)
        return ends

    def _event(self, data: bytes) -> Any:
        start = _PRELUDE.size + _PRELUDE.unpack_from(data)[1]
        is_whole = crc32(data[:-_CHECKSUM_BYTES]) == int.from_bytes(data[-_CHECKSUM_BYTES:])
        event = is_whole and _read(_headers(data[_PRELUDE.size : start]), data[start:-_CHECKSUM_BYTES])
        return event or as_text(data)


@lru_cache(64)
def _headers(data: bytes) -> dict[str, str]:
    """A message's headers. There are none if one is not a string, which is all that Bedrock sends."""
    headers, place = {}, 0
    while place < len(data):
        name_end = place + 1 + data[place]
        if data[name_end : name_end + 1] != bytes([_STRING]):
            return {}
        end = name_end + 3 + int.from_bytes(data[name_end + 1 : name_end + 3])
        headers[as_text(data[place + 1 : name_end])], place = as_text(data[name_end + 3 : end]), end
    return headers


def _read(headers: dict[str, str], payload: bytes) -> dict[str, Any] | None:
    if (kind := headers.get(":message-type")) == "error":
        error = {"type": headers.get(":error-code", ""), "message": headers.get(":error-message", "")}
        return {"event": kind, "data": {"type": "error", "error": error}}
    if (said := json_object(payload)) is None:
        return None
    said.pop(_PADDING, None)
    if kind == "exception":
        return {"event": kind, "data": {"type": "error", "error": said | {"type": headers.get(":exception-type", "")}}}
    if (name := headers.get(":event-type")) != "chunk":
        return {"event": name, "data": {name: said}} if name and name not in ("error", "exception") else None
    try:
        inner = json_object(binascii.a2b_base64(said["bytes"]))
    except (KeyError, TypeError, ValueError):
        return None
    return None if inner is None else {"event": name, "data": inner}


def _write(event: dict[str, Any]) -> bytes:
    name, data = event["event"], event["data"]
    if name == "error":
        error = data["error"]
        return _message({":message-type": name, ":error-code": error["type"], ":error-message": error["message"]}, b"")
    if name == "exception":
        said = dict(data["error"])
        headers = {":message-type": name, ":exception-type": said.pop("type")}
    else:
        headers = {":message-type": "event", ":event-type": name}
        said = (
            {"bytes": binascii.b2a_base64(write_json(data), newline=False).decode()} if name == "chunk" else data[name]
        )
    return _message(headers | {":content-type": "application/json"}, write_json(said))


def _message(headers: dict[str, str], payload: bytes) -> bytes:
    fields = [(name.encode(), value.encode(errors="surrogateescape")) for name, value in headers.items()]
    head = b"".join(b"%c%s%c%s%s" % (len(name), name, _STRING, len(value).to_bytes(2), value) for name, value in fields)
    lengths = struct.pack(">II", _PRELUDE.size + len(head) + len(payload) + _CHECKSUM_BYTES, len(head))
    message = lengths + crc32(lengths).to_bytes(_CHECKSUM_BYTES) + head + payload
    return message + crc32(message).to_bytes(_CHECKSUM_BYTES)


EVENT_STREAM = Framing("application/vnd.amazon.eventstream", _Messages, _write)
