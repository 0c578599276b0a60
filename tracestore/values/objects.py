"""What is kept of an object that has no codec: its type's name, and its fields or its repr."""

import dataclasses
import re
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, TypeVar

import msgspec

from tracestore.values.plain import Object, printable

T = TypeVar("T")

# An address differs from run to run, and would make equal runs look different.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")

USER_CODECS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {}

FACTORIES: dict[str, type] = {kind.__name__: kind for kind in (list, set, dict, int, float, str, bool, tuple)}

BASE_VALUES: dict[type, Callable[[Any], Any]] = {
    Mapping: dict,
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes: bytes,
    list: list,
    tuple: tuple,
    set: set,
    frozenset: frozenset,
    deque: list,
    PurePath: str,
}


def register_codec(kind: type[T], to_value: Callable[[T], Any], from_value: Callable[[Any], T]) -> None:
    """Log objects of exactly this class as `to_value(object)`, and let replay make them again with `from_value`."""
    USER_CODECS[kind] = (to_value, from_value)


def describe(value: Any, *, look_inside: bool) -> Object:
    """Describe `value`. With `look_inside`, an object with no repr of its own gives its public attributes."""
    name = type_name(type(value))
    try:
        if (fields := _declared_fields(value)) is not None:
            return Object(name, fields, unset=_unset_fields(value))
        if (
            look_inside
            and hasattr(value, "__dict__")
            and not any("__repr__" in vars(kind) for kind in type(value).__mro__[:-1])
        ):
            return Object(name, _public_attributes(value), inexact=True)
        return Object(name, repr=_ADDRESS.sub("", printable(repr(value))), inexact=True)
    except Exception as error:  # A broken repr or property must not stop the agent.
        return Object(name, repr=f"<unreadable: {type(error).__name__}>", inexact=True)


def type_name(kind: type) -> str:
    prefix = "" if kind.__module__ == "builtins" else f"{kind.__module__}."
    return printable(prefix + kind.__qualname__)


def wire_body(value: Any) -> Any:
    """The JSON that an SDK's pydantic object stands for, or None."""
    try:
        if not _is_pydantic(value):
            return None
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    except (ValueError, TypeError):  # It holds something that JSON cannot.
        return None


def _is_pydantic(value: Any) -> bool:
    return hasattr(type(value), "__pydantic_fields__") and hasattr(type(value), "model_dump")


def is_keyed(model: type) -> bool:
    """Whether a pydantic class holds keys beside its fields."""
    return (
        hasattr(model, "__setitem__")
        and hasattr(model, "items")
        and not getattr(model, "__pydantic_root_model__", False)
    )


def _declared_fields(value: Any) -> dict[str, Any] | None:
    kind = type(value)
    if kind in USER_CODECS:
        return {"value": USER_CODECS[kind][0](value)}
    if isinstance(value, Enum):
        return {"name": value.name, "value": value.value}
    if isinstance(value, BaseException):
        files = {name: file for name in ("filename", "filename2") if (file := getattr(value, name, None)) is not None}
        return {**_public_attributes(value), **files, "args": value.args}
    if isinstance(value, SimpleNamespace):
        return dict(vars(value))
    if _is_pydantic(value):
        # One that is also used as a dict, as LlamaIndex's events are, iterates over its keys alone.
        return {**vars(value), **dict(value.items())} if is_keyed(kind) else dict(iter(value))
    if (names := field_names(kind)) is not None:
        return {name: getattr(value, name) for name in names} | _public_attributes(value)
    if kind.__module__.startswith("pydantic") and hasattr(value, "unicode_string"):  # One of its URLs.
        return {"value": str(value)}
    if isinstance(value, deque) and value.maxlen is not None:
        return {**_public_attributes(value), "value": list(value), "maxlen": value.maxlen}
    if isinstance(value, defaultdict) and (factory := value.default_factory) is not None:
        # The name of any other factory says nothing of what it makes.
        is_known = isinstance(factory, type) and FACTORIES.get(factory.__name__) is factory
        return {"value": dict(value), "default_factory": factory.__name__ if is_known else factory}
    for base, convert in BASE_VALUES.items():
        if isinstance(value, base):
            return {**_public_attributes(value), "value": convert(value)}
    if kind.__module__ == "numpy" and hasattr(value, "tolist"):
        return {"dtype": str(value.dtype), "value": value.tolist()}
    return None


def _unset_fields(value: Any) -> tuple[str, ...]:
    if isinstance(value, BaseException):
        return tuple(name for name in vars(value) if re.match("_[^_]", name) and name.isascii())
    if not _is_pydantic(value) or type(value) in USER_CODECS:
        return ()
    return tuple(name for name in type(value).__pydantic_fields__ if name not in value.model_fields_set)


def field_names(kind: Any) -> list[str] | None:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if issubclass(kind, msgspec.Struct):
        return list(kind.__struct_fields__)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return list(kind._fields)
    if hasattr(kind, "__attrs_attrs__"):
        return [attribute.name for attribute in kind.__attrs_attrs__]
    return None


def _public_attributes(value: Any) -> dict[str, Any]:
    return {name: item for name, item in getattr(value, "__dict__", {}).items() if not name.startswith("_")}
