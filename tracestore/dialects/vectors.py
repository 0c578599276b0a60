"""Embeddings as they are logged: each vector is one string, which gives back the very numbers that came.

A list would cost an object for each number, whenever the run is written or read. Base64 sooner or later spells
something that redaction takes for a key, which hexadecimal never does.
"""

import base64
import contextlib
import struct
from collections.abc import Callable
from typing import Any

import msgspec

_LENGTH_MIN = 8
_DEPTH_MAX = 6
_NUMBERS, _FLOATS, _ENCODED = "vector_json", "vector_f32", "vector_encoded"


def packed(body: Any) -> Any:
    return _mapped(body, _packed)


def unpacked(body: Any) -> Any:
    return _mapped(body, _unpacked)


def lengths(body: Any) -> list[int]:
    """How many numbers each vector has, whether or not the body is packed."""
    found: list[int] = []

    def note(key: str, value: Any) -> Any:
        form = _packed(key, value) or value
        if _is_packed(form):
            found.append(form[_NUMBERS].count(",") + 1 if _NUMBERS in form else len(next(iter(form.values()))) // 8)
            return form
        return None

    _mapped(body, note)
    return found


def _mapped(value: Any, change: Callable[[str, Any], Any], key: str = "", depth: int = 0) -> Any:
    """A copy in which `change` has replaced each value for which it gives one."""
    if (changed := change(key, value)) is not None or depth > _DEPTH_MAX:
        return value if changed is None else changed
    if type(value) is dict:
        return {name: _mapped(one, change, name, depth + 1) for name, one in value.items()}
    return [_mapped(one, change, key, depth + 1) for one in value] if type(value) is list else value


def _packed(key: str, value: Any) -> dict[str, str] | None:
    if type(value) is str and key == "embedding":
        with contextlib.suppress(ValueError):
            if base64.b64encode(data := base64.b64decode(value)).decode() == value:
                return {_ENCODED: data.hex()}
    if type(value) is not list or len(value) < _LENGTH_MIN or not (kinds := set(map(type, value))) <= {float, int}:
        return None
    with contextlib.suppress(OverflowError, struct.error):
        layout = struct.Struct(f"<{len(value)}f")
        if kinds == {float} and list(layout.unpack(data := layout.pack(*value))) == value:
            return {_FLOATS: data.hex()}
    text = msgspec.json.encode(value).decode()
    return None if "null" in text else {_NUMBERS: text}  # That stands for NaN.


def _is_packed(value: Any) -> bool:
    is_single = type(value) is dict and len(value) == 1
    return is_single and any(type(value.get(form)) is str for form in (_NUMBERS, _FLOATS, _ENCODED))


def _unpacked(key: str, value: Any) -> Any:
    # A user's pattern may have redacted some of it.
    with contextlib.suppress(ValueError, msgspec.DecodeError, struct.error):
        if not _is_packed(value):
            return None
        if _NUMBERS in value:
            return msgspec.json.decode(value[_NUMBERS])
        if _ENCODED in value:
            return base64.b64encode(bytes.fromhex(value[_ENCODED])).decode()
        data = bytes.fromhex(value[_FLOATS])
        return list(struct.unpack(f"<{len(data) // 4}f", data))
    return None
