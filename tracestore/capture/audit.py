"""The process's one audit hook, and a look at who has caused an event.

Python calls the hook for every audited event, `id()` included, and it cannot be removed. So it does one look-up.
"""

import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, TypeVar

Handler = TypeVar("Handler", bound=Callable[..., None])

_handlers: dict[str, tuple[Callable[..., None], ...]] = {}

# These wrap the agent's own calls, so what happens beneath them is the agent's doing.
_WRAPPERS = ("tracestore.capture.", "tracestore.recording.")


def on(*events: str) -> Callable[[Handler], Handler]:
    """Call the decorated function with each such event's arguments. What it raises stops the operation."""

    def register(handler: Handler) -> Handler:
        if not _handlers:
            sys.addaudithook(_hook)
        _handlers.update({event: (*_handlers.get(event, ()), handler) for event in events})
        return handler

    return register


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _handlers:
        for handler in _handlers[event]:
            handler(*arguments)


def callers() -> Iterator[str]:
    """The modules of the running functions, innermost first and without our wrappers. Each name ends with a dot."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if not (module := f"{frame.f_globals.get('__name__')}.").startswith(_WRAPPERS):
            yield module
        frame = frame.f_back


def is_called_from(*packages: str) -> bool:
    prefixes = tuple(f"{package}." for package in packages)
    return any(module.startswith(prefixes) for module in callers())


def is_our_doing() -> bool:
    """Whether the innermost caller outside the standard library is tracestore itself."""
    outside = (module for module in callers() if module.partition(".")[0] not in sys.stdlib_module_names)
    return next(outside, "").startswith("tracestore.")
