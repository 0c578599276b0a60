"""Capture a Python value in plain form. The result shares nothing mutable with the value."""

from math import isfinite
from typing import Any

from tracestore.errors import LimitError
from tracestore.limits import DEPTH_MAX, ITEMS_MAX
from tracestore.values.laziness import is_installed, is_iterator
from tracestore.values.objects import NOT_READ, describe, type_name, wire_body
from tracestore.values.plain import TAG, Object, Plain, canonical, printable
from tracestore.values.scalars import TAGS, tagged

# Beyond a double's range, JSON readers give up on integers.
_INT_BITS_MAX = 1023

# An ordinary object may lead to a whole application (a client, its pool, its sockets), so stop early.
_ORDINARY_OBJECTS_DEEP_MAX = 2


def encode(value: Any, *, wire: bool = False, unread: list[str] | None = None) -> Plain:
    """The plain form of `value`. With `wire`, an SDK's pydantic objects become the JSON that they stand for.

    `unread` is given the types of the iterators and lazy collections in it, whose items are left out.
    """
    if value is None or (type(value) is str and value.isascii()):
        return value
    if type(value) is dict and (flat := _if_flat(value.copy())) is not None:
        return flat
    try:
        return _Encoder(wire, unread).encode(value)
    except RecursionError:
        raise LimitError("the value is nested too deeply for the stack that is left") from None
    except (MemoryError, TypeError) as error:  # The latter from a class that cannot be hashed.
        raise LimitError(f"the value could not be read: {error!r}") from None


def _if_flat(fields: dict[Any, Any]) -> Plain:
    """The fields, if they are all ASCII strings. Most arguments are, and are not worth setting up an encoder for."""
    for key, item in fields.items():
        if not (type(key) is str and type(item) is str and key.isascii() and item.isascii()) or key == TAG:
            return None
    return fields


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


class _Encoder:
    __slots__ = ("ancestors", "cycles", "depth", "items", "ordinary_objects_deep", "unread", "wire")

    def __init__(self, wire: bool, unread: list[str] | None) -> None:
        self.unread = unread
        self.wire = wire
        self.ancestors: dict[int, object] = {}
        self.cycles = 0
        self.depth = 0
        self.items = 0
        self.ordinary_objects_deep = 0

    def encode(self, value: Any) -> Plain:
        kind = type(value)
        if kind is str:
            return value if value.isascii() or _is_unicode(value) else tagged(value)
        if value is None or kind is bool:
            return value
        if kind is int:
            return value if value.bit_length() <= _INT_BITS_MAX else tagged(value)
        if kind is float:
            return value if isfinite(value) else tagged(value)
        if kind in TAGS:
            return tagged(value)

        ancestors, identity = self.ancestors, id(value)
        if identity in ancestors:
            self.cycles += 1
            return self._object(Object(type_name(kind), repr="<cycle>", inexact=True))
        depth, cycles = self.depth, self.cycles
        self._descend(1 if kind is dict or kind is list else 2)
        ancestors[identity] = value
        if kind is dict:
            plain: Plain = self._dict(value)
        elif kind is list:
            plain = self._list(value)
        elif kind is tuple:
            plain = {TAG: "tuple", "value": self._list(value)}
        elif kind is set or kind is frozenset:
            plain = {TAG: kind.__name__, "value": sorted(self._list(value), key=canonical)}
        elif self.wire and (body := wire_body(value)) is not None:
            plain = self.encode(body)
        elif kind is Object:
            plain = self._object(value)
        else:
            plain = self._described(value)
        # What is part of a cycle is written once. Following every path through it would take factorial time.
        if self.cycles == cycles:
            del ancestors[identity]
        self.depth = depth
        return plain

    def _described(self, value: Any) -> Plain:
        described = describe(value, look_inside=self.ordinary_objects_deep < _ORDINARY_OBJECTS_DEEP_MAX)
        if (unread := self.unread) is None:
            return self._object(described)
        kind: type = type(value)
        if described.inexact and (described.repr == NOT_READ or is_iterator(kind)):
            unread.append(described.type)
        if described.inexact or is_installed(kind):  # What a client or a framework's context holds is no data.
            self.unread = None
        plain = self._object(described)
        self.unread = unread
        return plain

    def _descend(self, levels: int) -> None:
        """Go deeper. Depth is counted in levels of the JSON that is written, since that is what every reader walks."""
        self.depth += levels
        if self.depth > DEPTH_MAX:
            raise LimitError(f"the value is nested more than {DEPTH_MAX} levels deep")

    def _count(self, items: int) -> None:
        self.items += items + 8  # A container costs about as much as eight scalars.
        if self.items > ITEMS_MAX:
            raise LimitError(f"the value holds more than about {ITEMS_MAX:,} items")

    def _list(self, items: Any) -> list[Plain]:
        self._count(len(items))
        return list(map(self.encode, tuple(items)))

    def _dict(self, mapping: dict[Any, Any]) -> Plain:
        self._count(len(mapping))
        plain = mapping.copy()  # Another thread may be changing the original.
        for key in plain:
            if type(key) is not str or key == TAG or not (key.isascii() or _is_unicode(key)):
                self._descend(2)
                return {TAG: "dict", "value": [self._list(pair) for pair in plain.items()]}
        for key, item in plain.items():
            if type(item) is not str or not item.isascii():
                plain[key] = self.encode(item)
        return plain

    def _object(self, described: Object) -> Plain:
        form: dict[str, Plain] = {TAG: "object", "type": printable(described.type)}
        if described.fields:
            self.ordinary_objects_deep += described.inexact
            form["fields"] = self._dict(described.fields)
            self.ordinary_objects_deep -= described.inexact
        if described.repr is not None:
            form["repr"] = printable(described.repr)
        if described.inexact:
            form["inexact"] = True
        if described.unset:
            form["unset"] = list(described.unset)
        return form
