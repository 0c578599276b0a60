"""What is wrong with something that a person wrote, and in which field.

Spaces, scenarios, policies, prices and claims are msgspec Structs, since workers and recorded processes load them,
and importing pydantic would cost each of those about 90 ms and 10 MB. Scored scenarios are pydantic models, for their
short forms. Either kind of check ends in a `Mistake`, which `DataFile` and `UserFile` trace back to a line.
"""

import contextlib
import re
import reprlib
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from tracestore.engine.support.text import did_you_mean
from tracestore.errors import InputError

S = TypeVar("S", bound=msgspec.Struct)

Place = Sequence[str | int]
"""The keys and list positions that lead to a field."""

_MISSING = "it is missing"
_FIELDS_LISTED_MAX = 10
_QUOTED = re.compile(r"`([^`]+)`|(?<!\w)'([^']+)'")


class Written(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What people write, either as this class or as a plain dict."""

    @classmethod
    def spelt_out(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields with any short form replaced by the declared one."""
        return fields


class Mistake(InputError):
    """A `problem` with the field at `place`."""

    def __init__(self, problem: str, place: Place = ()) -> None:
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in place).removeprefix(".")
        super().__init__(f"in {path}, {problem}" if path else problem)
        self.problem, self.place = problem, place

    @property
    def word(self) -> str | None:
        """The first thing that the problem quotes, which is what to look for at that place."""
        quoted = _QUOTED.search(self.problem)
        return quoted and (quoted[1] or quoted[2])


def as_mistake(error: BaseException) -> Mistake | None:
    """The mistake behind an `InputError`, or the first that pydantic found. None for any other error."""
    if isinstance(error, Mistake):
        return error
    if isinstance(error, InputError):
        return Mistake(str(error))
    if not (type(error).__module__.startswith("pydantic") and hasattr(error, "errors")):
        return None
    first = error.errors()[0]
    if first["type"] == "missing":
        return Mistake(_MISSING, first["loc"])
    if first["type"] == "model_type":  # pydantic would name a class, which means nothing in a YAML file.
        return Mistake(f"it must have fields, and {reprlib.repr(first['input'])} has none", first["loc"])
    return Mistake(first["msg"].removeprefix("Value error, ").replace("Input should", "it should"), first["loc"])


@contextlib.contextmanager
def within(*place: str | int, subject: str | None = None) -> Iterator[None]:
    """Put what the block finds wrong inside this field. With `subject`, the message calls the field that."""
    try:
        yield
    except (InputError, ValueError) as error:
        if (inner := as_mistake(error)) is None:
            raise
        outer = Mistake(inner.problem, [*place, *inner.place])
        if subject:
            outer.cause = f"{subject}: {inner.cause}"
        raise outer from None


def unknown_field(name: object, known: Collection[str]) -> str:
    """What to say of a field that does not exist."""
    choices = f": choose from {', '.join(known)}" if len(known) <= _FIELDS_LISTED_MAX else ""
    return f"there is no field `{name}`{did_you_mean(str(name), known) or choices}"


def converted(written: Any, kind: type[S]) -> S:
    """A checked `kind`, from a dict or from one that was built by hand."""
    plain = _as_dicts(written, kind)
    try:
        return msgspec.convert(plain, kind)
    except msgspec.ValidationError as error:
        raise _innermost(error, plain, kind, []) from None


def _as_dicts(written: Any, kind: type[msgspec.Struct]) -> Any:
    """The dicts that Structs might have been written as, since a Struct's constructor checks no types."""
    if isinstance(written, list | tuple):
        return [_as_dicts(one, kind) for one in written]
    if isinstance(written, Written):
        written = msgspec.structs.asdict(written)
    if not isinstance(written, dict):
        return written
    fields = written | {name: _as_dicts(written[name], inner) for name, inner in _nested(kind) if name in written}
    return kind.spelt_out(fields) if issubclass(kind, Written) else fields


@cache
def _nested(kind: type[msgspec.Struct]) -> list[tuple[str, type[Written]]]:
    """The fields that hold a `Written` or a list of them, each with that class."""
    return [
        (field.name, inner)
        for field in msgspec.structs.fields(kind)
        for inner in (field.type, *get_args(field.type))
        if isinstance(inner, type) and issubclass(inner, Written)
    ]


def _innermost(error: msgspec.ValidationError, value: Any, kind: Any, place: Place) -> Mistake:
    """The smallest part of a refused value that is wrong. msgspec gives a place only in prose, and no dict's key."""
    for option in _options(kind):
        parts: list[tuple[str | int, Any, Any]] = []
        if isinstance(option, type) and issubclass(option, msgspec.Struct):
            if not isinstance(value, dict):
                return Mistake(f"a {option.__name__} must have fields, and {reprlib.repr(value)} has none", place)
            fields = {field.name: field for field in msgspec.structs.fields(option)}
            if unknown := [name for name in value if name not in fields]:
                return Mistake(unknown_field(unknown[0], fields), place)
            if missing := [name for name, field in fields.items() if field.required and name not in value]:
                return Mistake(_MISSING, [*place, missing[0]])
            parts = [(name, part, fields[name].type) for name, part in value.items()]
        elif isinstance(value, dict) and get_origin(option) is dict:
            if odd := [key for key in value if not isinstance(key, str)]:
                return Mistake(f"the key `{odd[0]}` must be text", place)
            parts = [(key, part, get_args(option)[1]) for key, part in value.items()]
        elif isinstance(value, list | tuple) and get_origin(option) is list:
            parts = [(number, part, get_args(option)[0]) for number, part in enumerate(value)]
        elif isinstance(value, str) and get_origin(option) is Literal:
            return Mistake(f"{value!r} is none of {', '.join(get_args(option))}", place)
        for key, part, part_kind in parts:
            try:
                msgspec.convert(part, part_kind)
            except msgspec.ValidationError as inner:
                return _innermost(inner, part, part_kind, [*place, key])
    return Mistake(str(error).replace("`", "").replace("Expected", "expected"), place)


def _options(kind: Any) -> list[Any]:
    """The members of a union, or else the type itself, without constraints."""
    if get_origin(kind) is Annotated:
        return _options(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [option for member in get_args(kind) for option in _options(member)]
    return [kind]
