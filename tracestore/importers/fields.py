"""Read the fields of a foreign record. A field of the wrong type is an error where it is relied on, and else absent."""

import math
from datetime import datetime
from typing import Any, TypeVar

import msgspec

from tracestore.dialects.neutral import dig
from tracestore.errors import InputError
from tracestore.values import Plain, to_text

S = TypeVar("S", bound=msgspec.Struct)

Measure = float | dict[str, Any] | None
"""A number of a record. NaN and infinity are tagged in plain form, and say no more than an absent number does."""


def measured(value: Measure) -> float | None:
    """The number that a `Measure` holds, if it is finite."""
    return value if isinstance(value, float) and math.isfinite(value) else None


def number(value: Plain, scale: float = 1) -> float | None:
    """A value as a finite number, times `scale`. None if it is not one."""
    try:
        return measured(float(value) * scale)
    except (TypeError, ValueError):
        return None


def time_us(text: Plain) -> int | None:
    """An ISO 8601 time in microseconds since 1970. One without a zone could be any of a day's worth, and gives None."""
    try:
        moment = datetime.fromisoformat(text)
        return round(moment.timestamp() * 1e6) if moment.tzinfo else None
    except (TypeError, ValueError, OverflowError):
        return None


def parse(record: Plain, shape: type[S], what: str) -> tuple[S, Plain]:
    """Check a plain record against the fields that an importer relies on. Also returns the other fields, or None."""
    try:
        parsed = msgspec.convert(record, shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"this is not {what}: {str(error).replace('`$.', '`')}") from None
    return parsed, rest(record, *shape.__struct_fields__)


def rest(record: dict[str, Any], *known: str) -> Plain:
    """A record's fields that are set and not `known`, for an event's `extra`. None if there are none."""
    return {key: value for key, value in record.items() if key not in known and value is not None} or None


def string_at(record: Plain, *keys: str) -> str | None:
    """The string at a path of keys, or None if anything else is there."""
    value = dig(record, *keys)
    return value if isinstance(value, str) else None


def text_at(record: Plain, *keys: str) -> str | None:
    """The value at a path of keys as text, whatever its type. None if it is absent or empty."""
    value = dig(record, *keys)
    return to_text(value) if value else None
