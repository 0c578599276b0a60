"""JSON as it travels."""

import json
from typing import Any

import msgspec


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
