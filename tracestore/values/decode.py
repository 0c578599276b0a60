"""Turn a plain form back into the Python value that it stands for."""

from collections.abc import Callable
from itertools import repeat
from typing import Any

from tracestore.values.plain import TAG, Object, Plain
from tracestore.values.scalars import CODECS

_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}


Build = Callable[[Object], Any] | None


def decode(plain: Plain, build: Build = None) -> Any:
    """The value that a plain form stands for. `build` is given each object, innermost first, and may make another of
    it.
    """
    if type(plain) is list:
        return list(map(decode, plain, repeat(build)))
    if type(plain) is not dict:
        return plain
    if TAG not in plain:
        return {key: item if type(item) is str else decode(item, build) for key, item in plain.items()}
    try:
        return _untag(plain[TAG], plain, build)
    except (KeyError, TypeError, ValueError, ArithmeticError):
        # A tag from a later release, or a value that redaction has changed: keep what is there.
        kept = Object(str(plain[TAG]), {key: item for key, item in plain.items() if key != TAG}, inexact=True)
        return build(kept) if build else kept


def _untag(tag: str, form: Plain, build: Build) -> Any:
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](map(decode, form["value"], repeat(build)))
    if tag == "dict":
        return {decode(key, build): decode(item, build) for key, item in form["value"]}
    if tag == "object":
        fields, unset = decode(form.get("fields", {}), build), tuple(form.get("unset", ()))
        described = Object(form["type"], fields, form.get("repr"), form.get("inexact", False), unset)
        return build(described) if build else described
    return CODECS[tag].read(form)
