"""Check what users put into an event's typed fields, so that a mistake shows at their call and not in a reader."""

import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any

from tracestore.arguments import as_list
from tracestore.errors import InputError
from tracestore.values import Plain, encode, printable


def as_name(value: object) -> str | None:
    return None if value is None else printable(value)


def as_count(what: str, value: Any, default: int | None = None, *, bits: int = 62) -> int | None:
    if value is None:
        return default
    try:
        number = int(operator.index(value))
    except TypeError:
        raise InputError(f"{what} must be an integer, not {value!r}") from None
    if number.bit_length() > bits:
        raise InputError(f"{what} must fit in {bits} bits")
    return number


def as_number(what: str, value: Any) -> float | None:
    if value is None:
        return None
    try:
        if not isinstance(value, str) and math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{what} must be a finite number, not {value!r}")


def as_tags(tags: Mapping[str, Any] | Iterable[str] | None) -> Plain:
    """A mapping, or names, each of which becomes a tag that is true."""
    if not isinstance(tags, Mapping):
        tags = dict.fromkeys([] if tags is None else as_list(tags), True)
    return encode({printable(name): value for name, value in tags.items()}) or None
