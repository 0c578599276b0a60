"""The types of the files' members: how each is decoded, checked alone, encoded, and described in a schema."""

import binascii
import hashlib
import re
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, ValidationInfo, WithJsonSchema

from tracestore.engine.bundles.fields import limits
from tracestore.engine.bundles.fields.flaws import PATTERNS, Refused, shown

T = TypeVar("T")

FROM_JSON = "json"
"""The validation context of what was read from a file. Without it, members may be given decoded."""

REF_PREFIX = "sha256:"

_MODE = re.compile("0?[0-7]{3}")
_BASE64 = {
    "type": "string",
    "contentEncoding": "base64",
    # The last character before the padding has no stray bits, so that it survives a round trip.
    "pattern": "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?$",
}


def schema_id(name: str) -> str:
    return f"agent-software-testing/{name}@0.1"


def ref_of(content: bytes) -> str:
    """The name by which a case refers to a blob."""
    return REF_PREFIX + hashlib.sha256(content).hexdigest()


def to_base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def _matching(pattern: str, in_words: str) -> Any:
    PATTERNS[f"^{pattern}$"] = in_words
    return Field(pattern=f"^{pattern}$")


def _decoded(value: object) -> bytes:
    data = value
    if isinstance(value, str):
        try:
            data = binascii.a2b_base64(value)
        except ValueError:
            data = None
    if not isinstance(data, bytes) or (data is not value and to_base64(data) != value):
        # The value is not shown: it may be a secret that was meant for a variable.
        cause = "is not standard, padded base64" if isinstance(value, str) else f"is {shown(value)}"
        raise Refused(cause, 'Write the bytes as base64.b64encode does: "-d" becomes "LWQ="')
    if 0 in data:
        raise Refused("holds a NUL byte, which cannot be passed to a program", "Cut it there")
    return data


def _path(value: object) -> bytes:
    path = _decoded(value)
    parts = path.split(b"/")
    if path.startswith(b"/"):
        raise Refused(f"is the absolute path {shown(path)}", "Make it relative to the case's root")
    if b"" in parts or b"." in parts or b".." in parts:
        raise Refused(f"is {shown(path)}, with an empty, `.` or `..` component", "Write it plainly, as in a/b")
    if len(path) > limits.PATH_BYTES_MAX:
        raise Refused(f"has {len(path):,} bytes", f"The most allowed is {limits.PATH_BYTES_MAX:,}")
    if len(parts) > limits.COMPONENTS_MAX:
        raise Refused(f"has {len(parts):,} components", f"The most allowed is {limits.COMPONENTS_MAX}")
    if (longest := max(map(len, parts))) > limits.COMPONENT_BYTES_MAX:
        raise Refused(f"has a component of {longest:,} bytes", f"The most allowed is {limits.COMPONENT_BYTES_MAX}")
    return path


def _cwd(value: object) -> bytes:
    return b"." if value in ("Lg==", b".") else _path(value)


def _mode(value: object, info: ValidationInfo) -> int:
    if isinstance(value, str) and _MODE.fullmatch(value):
        return int(value, 8)
    if type(value) is int and 0 <= value <= 0o777 and info.context != FROM_JSON:
        return value
    raise Refused(f"is {shown(value)}", 'Write a string of three octal digits, as in "0644" or "644"')


def _not_null(value: object, info: ValidationInfo) -> object:
    if value is None and info.context == FROM_JSON:
        raise Refused("is null", "Give it a value, or leave it out")
    return value


def _without_null(schema: dict[str, Any]) -> None:
    schema.update(schema.pop("anyOf")[0])
    schema.pop("default", None)


Omittable = Annotated[T | None, BeforeValidator(_not_null), Field(json_schema_extra=_without_null)]
"""A member that is None when it is left out. The file may not say null."""

Text = Annotated[str, Field(min_length=0)]  # With any constraint, pydantic refuses lone surrogates.
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
Seconds = Annotated[int, Field(ge=-(2**63), le=2**63 - 1)]

Digest = Annotated[str, _matching("[0-9a-f]{64}", "a SHA-256 digest as 64 lowercase hex digits")]
Ref = Annotated[str, _matching(REF_PREFIX + "[0-9a-f]{64}", '"sha256:" and 64 lowercase hex digits')]
ProgramId = Annotated[str, _matching("[a-z0-9][a-z0-9_-]*", "a lowercase letter or a digit, then those, _ or -")]
CaseId = Annotated[
    str, _matching("[A-Za-z0-9][A-Za-z0-9._-]{0,63}", "a letter or a digit, then up to 63 of those, dots, _ or -")
]
VariableName = Annotated[str, _matching("[A-Za-z_][A-Za-z0-9_]*", "a letter or _, then those or digits")]

_as_base64 = PlainSerializer(to_base64, when_used="json")
Bytes = Annotated[bytes, PlainValidator(_decoded), _as_base64, WithJsonSchema(_BASE64)]
CasePath = Annotated[bytes, PlainValidator(_path), _as_base64, WithJsonSchema(_BASE64 | {"minLength": 4})]
Cwd = Annotated[bytes, PlainValidator(_cwd), _as_base64, WithJsonSchema(_BASE64 | {"minLength": 4})]
Mode = Annotated[
    int,
    PlainValidator(_mode),
    PlainSerializer(lambda mode: f"{mode:04o}", when_used="json"),
    WithJsonSchema({"type": "string", "pattern": f"^{_MODE.pattern}$"}),
]
