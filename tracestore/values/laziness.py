"""Tell, without running any of an object's own code, whether looking at it might change the agent.

A mapping may fetch each item from a server, and a `repr` may run a query. So a method that is written in Python is
called only if its bytecode shows that it does nothing but read what the object holds.
"""

import builtins
import dis
import functools
import gc
import inspect
import io
import sys
from collections import ChainMap, UserDict
from collections.abc import Iterator
from types import CodeType, FunctionType, MappingProxyType
from typing import Any

_CLASSES_REMEMBERED = 1024
_ITEM_METHODS = ("__iter__", "__getitem__", "__len__")
_HELD = (dict, list, tuple, set, frozenset)
_SCALARS = (str, bytes, int, float, type(None))

# The collections of these packages are in memory, though their code is too involved to show it.
_IN_MEMORY = frozenset(
    "bidict configparser email frozendict httpx httpx2 immutables ipaddress multidict os pandas polars pyrsistent "  # noqa: SIM905
    "requests scipy starlette torch urllib3 weakref werkzeug xarray".split()
)
_ACTING_BUILTINS = frozenset(["delattr", "eval", "exec", "input", "next", "open", "print", "setattr", "__import__"])
_CALLED_BY_BUILTIN = {"len": "__len__", "list": "__getitem__", "str": "__str__"}
_READING_METHODS = frozenset([*dir(str), "get", "items", "keys", "values", "isoformat", "strftime", "hex", "decode"])
_WRITING = frozenset(f"{verb}_{what}" for verb in ("STORE", "DELETE") for what in ("ATTR", "GLOBAL", "SUBSCR"))


@functools.lru_cache(_CLASSES_REMEMBERED)
def is_installed(kind: type) -> bool:
    """Whether a class is from the standard library or an installed package, and so not the agent's own."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return _package(kind) in sys.stdlib_module_names or "site-packages" in file or "dist-packages" in file


@functools.lru_cache(_CLASSES_REMEMBERED)
def is_iterator(kind: type) -> bool:
    """Whether reading one uses it up. An open file is left aside, since it stands for a place and not for items."""
    is_advanced = hasattr(kind, "__next__") or hasattr(kind, "__anext__")
    return is_advanced and not issubclass(kind, io.IOBase) and not _is_mock(kind)


@functools.lru_cache(_CLASSES_REMEMBERED)
def is_proxy(kind: type) -> bool:
    """Whether one may load what it stands for as soon as it is asked its class, as `isinstance` does."""
    return _owner(kind, "__class__") is not object and not _is_mock(kind)


def _is_mock(kind: type) -> bool:
    return any(_package(base) == "unittest" for base in kind.__mro__)


def holds_its_items(mapping: Any) -> bool:
    """Whether a mapping that is no dict can be read whole at no cost but that of a copy."""
    kind: type = type(mapping)
    if (owner := _owner(kind, "__getitem__")) is ChainMap or kind is MappingProxyType:
        inner = gc.get_referents(mapping) if kind is MappingProxyType else mapping.maps
        return all(issubclass(type(each), dict) or holds_its_items(each) for each in inner)
    if _package(owner) in _IN_MEMORY:
        return True
    if owner is UserDict:
        return isinstance(mapping.data, dict) and _owner(kind, "__iter__") is UserDict
    if (names := _attributes_read(kind, _ITEM_METHODS)) is None:
        return False
    kinds = [type(_stored(mapping, name)) for name in names]
    return any(issubclass(each, _HELD) for each in kinds) and all(issubclass(each, _HELD + _SCALARS) for each in kinds)


@functools.lru_cache(_CLASSES_REMEMBERED)
def has_harmless_repr(kind: type) -> bool:
    """Whether `repr` only reads. A library's is taken to, unless it may go through items that are fetched."""
    owner = _owner(kind, "__repr__")
    if not isinstance(vars(owner)["__repr__"], FunctionType) or _package(owner) in _IN_MEMORY:
        return True
    if _package(owner) in sys.stdlib_module_names:
        return True
    own = [name for name in ("__repr__", "__str__") if not is_installed(_owner(kind, name))]  # Django's calls `str`.
    return _attributes_read(kind, ("__iter__", *own)) is not None


@functools.lru_cache(_CLASSES_REMEMBERED)
def mapped_attributes(kind: type) -> frozenset[str]:
    """The attributes that a library stands behind, as an ORM does, and so may load when they are asked for."""
    members = {name: type(member) for base in reversed(kind.__mro__) for name, member in vars(base).items()}
    return frozenset(name for name, member in members.items() if _is_library_descriptor(member))


def _is_library_descriptor(kind: type) -> bool:
    is_python = isinstance(inspect.getattr_static(kind, "__get__", None), FunctionType)
    return is_python and is_installed(kind) and _package(kind) not in sys.stdlib_module_names


def is_computed(kind: type, name: str) -> bool:
    """Whether asking for an attribute may do more than read it."""
    if name in mapped_attributes(kind):
        return True
    return isinstance(getattr(kind, name, None), property) and _attributes_read(kind, (name,)) is None


@functools.lru_cache(_CLASSES_REMEMBERED)
def has_harmless_dump(model: Any) -> bool:
    """Whether dumping a pydantic model runs none of the agent's own code, and uses up no iterator."""
    waiting = [] if is_installed(model) else [dict(model.__pydantic_core_schema__)]
    while waiting:
        if isinstance(part := waiting.pop(), list | tuple):
            waiting += part
        elif isinstance(part, dict):
            if part.get("type") in ("generator", "computed-field") or _has_own_serializer(part):
                return False
            waiting += [value for key, value in part.items() if key != "default"]
    return True


def _has_own_serializer(schema: dict[str, Any]) -> bool:
    function = schema["serialization"].get("function") if isinstance(schema.get("serialization"), dict) else None
    return isinstance(function, FunctionType) and not is_installed(function)


@functools.lru_cache(_CLASSES_REMEMBERED)
def _attributes_read(kind: type, methods: tuple[str, ...]) -> frozenset[str] | None:
    """The names of the data that these methods read, and those that they call. None if they may do anything more."""
    waiting, names = list(methods), set(methods)
    while waiting:
        member = inspect.getattr_static(kind, waiting.pop(), None)
        if isinstance(member, functools.cached_property) or _is_library_descriptor(type(member)):
            return None
        if not isinstance(function := member.fget if isinstance(member, property) else member, FunctionType):
            continue
        for step in _steps(inspect.unwrap(function).__code__):
            name = step.argval
            if step.opname in _WRITING or step.opname == "IMPORT_NAME":
                return None
            if step.opname == "LOAD_GLOBAL" and (name in _ACTING_BUILTINS or not hasattr(builtins, name)):
                return None
            if step.opname == "LOAD_GLOBAL" and (called := _CALLED_BY_BUILTIN.get(name)) and called not in names:
                names.add(called)
                waiting.append(called)
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and name not in names:
                is_called = step.opname == "LOAD_METHOD" or "NULL" in step.argrepr  # The latter since Python 3.12.
                if is_called and name not in _READING_METHODS and not hasattr(kind, name):
                    return None
                names.add(name)
                waiting.append(name)
    return frozenset(names)


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps(constant)


def _stored(value: Any, name: str) -> Any:
    """What an object itself holds under a name, or None."""
    found = inspect.getattr_static(value, name, None)
    if inspect.ismemberdescriptor(found):
        return getattr(value, name, None)
    return None if found is inspect.getattr_static(type(value), name, None) else found


def _owner(kind: type, name: str) -> type:
    return next((base for base in kind.__mro__ if name in vars(base)), object)


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]
