"""Public names that load on first use, so that start-up pays only for what a program touches."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from itertools import pairwise


def exports(package: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """Return `__getattr__` and `__dir__` for a package whose `__init__.pyi` lists its public names."""
    module = sys.modules[package]

    def load(name: str) -> object:
        homes = _homes(package)
        if name == "__all__":
            return sorted(homes)
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(homes[name]), name)
        setattr(module, name, value)
        return value

    return load, lambda: sorted({*vars(module), *_homes(package), "__all__"})


@cache
def _homes(package: str) -> dict[str, str]:
    """Return the module of each name in the stub, which holds only comments and `from MODULE import NAME as NAME`.

    Every recorded process reads the stub, so it is split into words rather than parsed.
    """
    module = sys.modules[package]
    stub = module.__spec__.loader.get_data(f"{module.__path__[0]}/__init__.pyi")  # type: ignore[union-attr]
    words = [word for line in stub.decode().splitlines() for word in line.partition("#")[0].split()]
    homes, home = {}, ""
    for keyword, word in pairwise(words):
        if keyword == "from":
            home = word
        elif keyword == "as":
            homes[word.rstrip(",")] = home
    return homes
