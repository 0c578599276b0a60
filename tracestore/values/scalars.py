"""One named codec for each standard type that JSON lacks and that holds no other value."""

import base64
import datetime as dt
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from tracestore.values.plain import TAG, Plain

Form = dict[str, Plain]

_SURROGATE = re.compile("([\ud800-\udfff])")


class Codec(NamedTuple):
    """How one type is written in tagged form, and read back."""

    type: type
    write: Callable[[Any], Form]
    read: Callable[[Form], Any]


def _write_str(text: str) -> Form:
    pieces = _SURROGATE.split(text)
    return {"value": [ord(piece) if index % 2 else piece for index, piece in enumerate(pieces) if piece]}


def _read_str(form: Form) -> str:
    return "".join(chr(piece) if isinstance(piece, int) else piece for piece in form["value"])


def write_bytes(data: bytes | bytearray) -> Form:
    try:
        return {"text": data.decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def read_bytes(form: Form) -> bytes:
    return base64.b64decode(form["base64"]) if "base64" in form else str.encode(form["text"])


def _write_moment(moment: dt.datetime | dt.time) -> Form:
    form: Form = {"value": moment.isoformat()}
    if isinstance(zone := getattr(moment.tzinfo, "key", None), str):
        form["zone"] = zone
    if moment.fold:
        form["fold"] = 1
    return form


def _read_moment(kind: type[dt.datetime] | type[dt.time], form: Form) -> dt.datetime | dt.time:
    moment = kind.fromisoformat(form["value"]).replace(fold=form.get("fold", 0))
    if "zone" not in form:
        return moment
    from zoneinfo import ZoneInfo

    try:
        zoned = moment.replace(tzinfo=ZoneInfo(form["zone"]))
    except (KeyError, ValueError, OSError):
        return moment
    # Zone rules change, and the recorded offset is the fact.
    return zoned if zoned.utcoffset() == moment.utcoffset() else moment


def _by_text(kind: type, write: Callable[[Any], str], read: Callable[[str], Any]) -> Codec:
    return Codec(kind, lambda value: {"value": write(value)}, lambda form: read(form["value"]))


CODECS = {
    "str": Codec(str, _write_str, _read_str),
    "int": _by_text(int, hex, lambda text: int(text, 16)),
    "float": _by_text(float, repr, float),
    "complex": _by_text(complex, repr, complex),
    "decimal": _by_text(Decimal, str, Decimal),
    "uuid": _by_text(UUID, str, UUID),
    "date": _by_text(dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "bytes": Codec(bytes, write_bytes, read_bytes),
    "bytearray": Codec(bytearray, write_bytes, lambda form: bytearray(read_bytes(form))),
    "datetime": Codec(dt.datetime, _write_moment, lambda form: _read_moment(dt.datetime, form)),
    "time": Codec(dt.time, _write_moment, lambda form: _read_moment(dt.time, form)),
    "timedelta": Codec(
        dt.timedelta,
        lambda span: {"value": [span.days, span.seconds, span.microseconds]},
        lambda form: dt.timedelta(*form["value"]),
    ),
}

TAGS = {codec.type: tag for tag, codec in CODECS.items()}


def tagged(value: Any) -> Form:
    """The tagged form of a value whose exact type is in `TAGS`."""
    tag = TAGS[type(value)]
    return {TAG: tag, **CODECS[tag].write(value)}
