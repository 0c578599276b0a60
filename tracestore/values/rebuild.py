"""Make real objects of recorded ones, for a replay.

Only classes that the process has already imported are used, and they are filled in without running their
constructors, so a recording cannot make a replay import or call anything.
"""

import contextlib
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from functools import cache, partial, reduce
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

import msgspec

from tracestore.values.decode import decode
from tracestore.values.objects import BASE_VALUES, FACTORIES, USER_CODECS, field_names, is_keyed, type_name
from tracestore.values.plain import Object, Plain, printable

Find = Callable[[str], type | None]


class Inexact(Exception):
    """Raised for a value that cannot be made again."""

    def __init__(self, type_: str, why: str) -> None:
        super().__init__(f"a {type_}, {why}")


def rebuild(plain: Plain) -> Any:
    """The value that was recorded, with real objects. It raises `Inexact` if one cannot be made."""
    return decode(plain, partial(_build, cache(_imported_class)))


def rebuild_loosely(plain: Plain) -> Any:
    """The value that was recorded. What cannot be made again stays an `Object`."""
    return decode(plain, partial(_build_or_keep, cache(_imported_class)))


def rebuild_exception(plain: Plain, message: str) -> BaseException:
    """The exception that was recorded, with `message` as its text.

    Exceptions often hold a response or a connection that handlers never look at, so those may stay `Object`s.
    """
    error = rebuild_loosely(plain)
    if isinstance(error, Object):
        error = _build(_imported_class, error)
    if not isinstance(error, BaseException):
        raise Inexact("exception", "which was not recorded whole")
    with contextlib.suppress(Exception):
        if printable(error) == message:
            return error
    # Its text comes from what the log does not keep, and the text is what agents pass on to their models.
    kind = type(error)
    members = {"__str__": lambda self: message, "__module__": kind.__module__, "__qualname__": kind.__qualname__}
    return _exception(type(kind.__name__, (kind,), members), {**vars(error), "args": error.args})


def _build_or_keep(find: Find, recorded: Object) -> Any:
    try:
        return _build(find, recorded)
    except Inexact:
        return recorded


def _build(find: Find, recorded: Object) -> Any:
    if recorded.inexact:
        raise Inexact(recorded.type, "of which the log has only a description")
    if (kind := find(recorded.type)) is None:
        raise Inexact(recorded.type, "a class that the agent has not imported")
    try:
        return _instance(kind, recorded)
    except Exception as error:
        raise Inexact(recorded.type, f"which cannot be made from its fields ({error})") from None


def _imported_class(name: str) -> type | None:
    parts = name.split(".")
    for cut in range(len(parts) - 1, -1, -1):
        module = sys.modules.get(".".join(parts[:cut]) or "builtins")
        # Through `vars`, since a module's `__getattr__` may import.
        found = reduce(lambda owner, part: getattr(owner, "__dict__", {}).get(part), parts[cut:], module)
        if isinstance(found, type):
            return found
    # One that was defined in a function, or made by a generic. If there are several, the newest is in use.
    return next(reversed([kind for kind in _all_classes() if _is_named(kind, name)]), None)


def _is_named(kind: type, name: str) -> bool:
    return name.endswith(kind.__qualname__) and type_name(kind) == name


def _all_classes() -> Iterator[type]:
    waiting, seen = deque[type]([object]), set()
    while waiting:
        subclasses: list[type] = type.__subclasses__(waiting.popleft())
        for kind in subclasses:
            if id(kind) not in seen:
                seen.add(id(kind))
                waiting.append(kind)
                yield kind


def _instance(kind: Any, recorded: Object) -> Any:
    fields = dict(recorded.fields)
    if kind in USER_CODECS:
        return USER_CODECS[kind][1](fields["value"])
    if issubclass(kind, Enum):
        return kind.__members__[fields["name"]] if fields["name"] in kind.__members__ else kind(fields["value"])
    if issubclass(kind, BaseException):
        return _exception(kind, dict.fromkeys(recorded.unset) | fields)
    if hasattr(kind, "__pydantic_fields__") and hasattr(kind, "model_construct"):
        return _model(kind, fields, recorded.unset)
    if (names := field_names(kind)) is not None and (missing := [name for name in names if name not in fields]):
        raise TypeError(f"it now has a field {missing[0]!r}")
    if issubclass(kind, msgspec.Struct):
        return _struct(kind, fields)
    if names is not None and issubclass(kind, tuple):
        return tuple.__new__(kind, [fields[name] for name in names])
    if names is not None or issubclass(kind, SimpleNamespace):
        return _filled((object if names is not None else SimpleNamespace).__new__(kind), fields)
    if kind.__module__ == "numpy":
        array = sys.modules["numpy"].array(fields["value"], fields["dtype"])
        return array if kind.__name__ == "ndarray" else array[()]
    if kind.__module__.startswith("pydantic") and hasattr(kind, "unicode_string"):
        return kind(fields["value"])
    if issubclass(kind, deque) and "maxlen" in fields:
        bounded = deque.__new__(kind)
        deque.__init__(bounded, fields.pop("value"), fields.pop("maxlen"))
        return _filled(bounded, fields)
    if issubclass(kind, defaultdict) and "default_factory" in fields:
        fields["default_factory"] = FACTORIES[fields["default_factory"]]
    return _filled(_collection(kind, fields.pop("value")), fields)


def _filled(instance: Any, fields: dict[str, Any]) -> Any:
    for name, value in fields.items():
        object.__setattr__(instance, name, value)  # It may be frozen.
    return instance


def _exception(kind: Any, fields: dict[str, Any]) -> BaseException:
    args = fields.pop("args")
    base: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error: BaseException = base.__new__(kind, *args)
    base.__init__(error, *args)  # This sets `errno`, `code` and the like.
    for name, value in fields.items():
        BaseException.__setattr__(error, name, value)
    return error


def _model(kind: Any, fields: dict[str, Any], unset: tuple[str, ...]) -> Any:
    if getattr(kind, "__pydantic_root_model__", False):
        return kind.model_construct(fields["root"])
    model = kind.model_construct()
    declared = {name: fields.pop(name) for name in kind.__pydantic_fields__ if name in fields}
    object.__setattr__(model, "__dict__", declared | {k: v for k, v in vars(model).items() if k not in declared})
    object.__setattr__(model, "__pydantic_fields_set__", {*declared, *fields} - set(unset))
    if model.__pydantic_extra__ is not None:
        model.__pydantic_extra__.update(fields)
    elif is_keyed(kind):
        for name, value in fields.items():
            model[name] = value
    return model


def _struct(kind: Any, fields: dict[str, Any]) -> Any:
    # A Struct can only be made by its constructor, whose `__post_init__` may change a field a second time.
    struct = kind(**{name: fields[name] for name in kind.__struct_fields__})
    for name in kind.__struct_fields__:
        msgspec.structs.force_setattr(struct, name, fields[name])
    return struct


def _collection(kind: Any, value: Any) -> Any:
    """An instance of a subclass of a built-in type."""
    base: Any = next(base for base in BASE_VALUES if issubclass(kind, base))
    if base is PurePath:
        return kind(value)
    if base is Mapping:
        if not issubclass(kind, dict):
            raise TypeError("it is a mapping, but no dict")
        base = next(base for base in kind.__mro__ if base.__module__ in ("builtins", "collections"))
    if base in (str, int, float, bytes, tuple, frozenset):
        return base.__new__(kind, value)
    instance = base.__new__(kind)
    (base.extend if base in (list, deque) else base.update)(instance, value)
    return instance
