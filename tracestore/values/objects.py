"""What is kept of an object that has no codec: its type's name, and its fields or its repr."""

import dataclasses
import re
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, TypeVar

import msgspec

from tracestore.errors import LimitError
from tracestore.limits import ITEMS_MAX
from tracestore.values import laziness
from tracestore.values.plain import Object, printable

T = TypeVar("T")

# An address differs from run to run, and would make equal runs look different.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")

USER_CODECS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {}

FACTORIES: dict[str, type] = {kind.__name__: kind for kind in (list, set, dict, int, float, str, bool, tuple)}

NOT_READ = "<not read>"
"""Stands for the repr of an object that reading might change, such as a mapping that fetches its items."""


def _items(mapping: Any) -> dict[Any, Any]:
    if isinstance(mapping, dict):
        return dict(OrderedDict.items(mapping) if isinstance(mapping, OrderedDict) else dict.items(mapping))
    return dict(mapping)


# Each goes round a subclass's own methods, which may count, fetch or reorder.
BASE_VALUES: dict[type, Callable[[Any], Any]] = {
    Mapping: _items,
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes: bytes,
    list: list.copy,
    tuple: lambda value: tuple(tuple.__iter__(value)),
    set: set,
    frozenset: frozenset,
    deque: lambda value: list(deque.__iter__(value)),
    PurePath: str,
}


def register_codec(kind: type[T], to_value: Callable[[T], Any], from_value: Callable[[Any], T]) -> None:
    """Log objects of exactly this class as `to_value(object)`, and let replay make them again with `from_value`."""
    USER_CODECS[kind] = (to_value, from_value)


def describe(value: Any, *, look_inside: bool) -> Object:
    """Describe `value`. With `look_inside`, an object with no repr of its own gives its public attributes."""
    kind: type = type(value)
    name = type_name(kind)
    try:
        if kind not in USER_CODECS and (laziness.is_proxy(kind) or _fetches_items(value)):
            return Object(name, repr=NOT_READ, inexact=True)
        if (fields := _declared_fields(value)) is not None:
            if _lacks_unloaded(kind, fields):
                return Object(name, fields, repr=None if fields else NOT_READ, inexact=True)
            return Object(name, fields, unset=_unset_fields(value))
        is_harmless = laziness.has_harmless_repr(kind)
        if not is_harmless and (hasattr(kind, "__iter__") or _is_unloaded_row(value)):
            return Object(name, repr=NOT_READ, inexact=True)
        has_repr = is_harmless and any("__repr__" in vars(base) for base in kind.__mro__[:-1])
        if look_inside and not has_repr and kind.__dictoffset__:
            return Object(name, _public_attributes(value), inexact=True)
        text = repr(value) if is_harmless else object.__repr__(value)
        return Object(name, repr=_ADDRESS.sub("", printable(text)), inexact=True)
    except LimitError:
        raise
    except Exception as error:  # A broken repr or property must not stop the agent.
        return Object(name, repr=f"<unreadable: {type(error).__name__}>", inexact=True)


def _is_unloaded_row(value: Any) -> bool:
    """Whether it is an ORM's, and holds nothing that would tell it from another."""
    return bool(laziness.mapped_attributes(type(value))) and not _public_attributes(value)  # type: ignore[arg-type]


def _lacks_unloaded(kind: type, fields: dict[str, Any]) -> bool:
    if kind in USER_CODECS or not (mapped := laziness.mapped_attributes(kind)):
        return False
    return any(name in mapped and name not in fields for name in field_names(kind) or ())


def _fetches_items(value: Any) -> bool:
    if not isinstance(value, Mapping) or isinstance(value, dict) or _is_pydantic(value):
        return False
    return field_names(type(value)) is None and not laziness.holds_its_items(value)


def type_name(kind: type) -> str:
    prefix = "" if kind.__module__ == "builtins" else f"{kind.__module__}."
    return printable(prefix + kind.__qualname__)


def wire_body(value: Any) -> Any:
    """The JSON that an SDK's pydantic object stands for, or None."""
    try:
        if not _is_pydantic(value):
            return None
        model: Any = type(value)
        if not laziness.has_harmless_dump(model):
            declared, unset = model.__pydantic_fields__, _unset_fields(value)
            aliases = {name: field.serialization_alias or name for name, field in declared.items()}
            hidden = {*unset, *(name for name, field in declared.items() if field.exclude)}
            return {aliases.get(name, name): item for name, item in _model_fields(value).items() if name not in hidden}
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    except (ValueError, TypeError):  # It holds something that JSON cannot.
        return None


def _is_pydantic(value: Any) -> bool:
    return hasattr(type(value), "__pydantic_fields__") and hasattr(type(value), "model_dump")


def _model_fields(model: Any) -> dict[str, Any]:
    """Not by iterating, which has an SDK's page of results fetch all the later pages."""
    return _public_attributes(model) | (getattr(model, "__pydantic_extra__", None) or {})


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
        return {**vars(value), **dict(value.items())} if is_keyed(kind) else _model_fields(value)
    if (names := field_names(kind)) is not None:
        stored = {name: getattr(value, name) for name in names if not laziness.is_computed(kind, name)}
        return stored | _public_attributes(value)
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
        if value.size > ITEMS_MAX:  # It may be mapped from a file, and far larger than memory.
            raise LimitError(f"the value holds more than about {ITEMS_MAX:,} items")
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
