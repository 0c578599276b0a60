"""Tell whether a value is as it was, at a cost that does not grow with the length of its texts.

An imprint is a copy of a value's containers that shares its strings. Python compares containers in C, and finds a
string equal to itself at once. So `imprint == value` visits each container, and reads no text that is the same object.
"""

from dataclasses import is_dataclass
from enum import Enum
from typing import Any

_UNLIKE_ANYTHING = object()


def imprint(value: Any) -> object:
    """Something that equals `value` only while that holds the same data. For most classes it never does."""
    try:
        return _imprint(value)
    except RecursionError:  # It holds itself.
        return _UNLIKE_ANYTHING


def _imprint(value: Any) -> object:
    kind = type(value)
    if kind is str or kind is bytes or value is None:
        return value
    if kind is list or kind is tuple:
        return kind(map(_imprint, tuple(value)))
    if kind is dict and all(type(key) is str for key in tuple(value)):
        return {key: _imprint(item) for key, item in tuple(value.items())}
    if kind is int or kind is bool or kind is float or issubclass(kind, Enum):
        return _Scalar(value)
    if hasattr(kind, "__pydantic_fields_set__"):
        return _Model(value)
    return _Record(value) if is_dataclass(kind) and not hasattr(kind, "__slots__") else _UNLIKE_ANYTHING


class _Scalar:
    """Unlike a number, it tells 1 from 1.0 and True, and 0.0 from -0.0."""

    __slots__ = ("_value",)

    def __init__(self, value: object) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return other is self._value or (type(other) is type(self._value) and repr(other) == repr(self._value))


class _Record:
    __slots__ = ("_fields", "_kind")

    def __init__(self, record: object) -> None:
        self._kind, self._fields = type(record), _imprint(vars(record))

    def __eq__(self, other: object) -> bool:
        return type(other) is self._kind and self._fields == other.__dict__


class _Model:
    """The imprint of a pydantic object, such as an SDK's message."""

    __slots__ = ("_given", "_kind", "_state")

    def __init__(self, model: Any) -> None:
        self._kind, self._given = type(model), set(model.__pydantic_fields_set__)
        self._state = _imprint(_state_of(model))

    def __eq__(self, other: Any) -> bool:
        return (
            type(other) is self._kind
            and self._given == other.__pydantic_fields_set__
            and self._state == _state_of(other)
        )


def _state_of(model: Any) -> tuple[object, ...]:
    return model.__dict__, getattr(model, "__pydantic_extra__", None), getattr(model, "__pydantic_private__", None)
