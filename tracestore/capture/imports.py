"""Act on a module as soon as it has been imported, without importing it.

A process that has put off joining its run loads this file alone, so it imports nothing of ours.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

TYPE_CHECKING = False  # Importing `typing` would add a quarter to the start of such a process.
if TYPE_CHECKING:
    from typing import Any

Action = Callable[[ModuleType], None]

_waiting: dict[str, Action] = {}


def when_imported(name: str, action: Action) -> None:
    """A later action takes the place of one that still waits, also while the module is half imported."""
    if name not in _waiting and (module := sys.modules.get(name)) is not None:
        action(module)
        return
    _waiting[name] = action
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    """An import finder that gives an `_ActingLoader` to each module that an action is waiting for."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        # Only those behind us, since another hook of this kind may be the one that is asking.
        finders = [
            finder for finder in sys.meta_path[sys.meta_path.index(_Finder) + 1 :] if hasattr(finder, "find_spec")
        ]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _ActingLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _ActingLoader:
    """Wraps a module's own loader, to run the waiting action once the module has been executed."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if action := _waiting.pop(module.__spec__.name, None):
            action(module)
