"""What adapters share: a safe way to wrap another library's function, and the way to the boundary."""

import contextlib
import functools
import inspect
import os
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from tracestore.events import Gap
from tracestore.recording.scope import Scope, active, current, is_joined
from tracestore.recording.tool import is_replayed
from tracestore.recording.tool_calls import ToolCrossing
from tracestore.values import printable

Replacement = Callable[[], Any] | None
"""What to call in place of the library's function, or None to leave this call alone."""

Args = dict[str, Any]
T = TypeVar("T")

_passing: ContextVar[bool] = ContextVar("tracestore.passing", default=False)


def capturing() -> Scope | None:
    """The scope of the running code, if its run captures other libraries' calls."""
    scope = current()
    return scope if scope is not None and scope.run.capture is not None and not _passing.get() else None


def capturing_since(revision: int) -> Callable[[], bool]:
    """The `when` of a seam that is new in this revision of `Capture`. An older recording lacks its calls."""

    def is_capturing() -> bool:
        capture = scope.run.capture if (scope := capturing()) else None
        return capture is not None and capture.revision >= revision

    return is_capturing


def uncaptured(function: Callable[[], T]) -> T:
    """Call `function` with capture off. Our own proxies so send on what has crossed the boundary already."""
    token = _passing.set(True)
    try:
        with Clearance(current()):
            return function()
    finally:
        _passing.reset(token)


def is_passing() -> bool:
    return _passing.get()


class Clearance:
    """Lets a `with` block connect. The block sends one request, which has been logged or let through."""

    def __init__(self, here: Scope | None) -> None:
        self._here = here

    def __enter__(self) -> None:
        if self._here is not None:
            self._outer = active.get(None)
            active.set(self._here.cleared())

    def __exit__(self, *exception: object) -> None:
        if self._here is not None:
            active.set(self._outer)  # Not a reset: an abandoned coroutine is finalised in some other context.


@functools.cache
def warn_once(message: str) -> None:
    if is_joined():
        return
    # Not through `logging`, which is the agent's to configure and to silence.
    with contextlib.suppress(OSError):
        os.write(2, f"tracestore: warning: {message}\n".encode(errors="backslashreplace"))


def unsupported(module: str, error: Exception) -> Gap:
    """Report that an adapter does not fit its library: to the user, and as a gap in the run that is using it."""
    library = module.partition(".")[0]
    detail = printable(f"this version of {library} is not supported ({type(error).__name__}: {error})")
    warn_once(f"{detail}. Its calls are not captured, and a replay makes them again.")
    gap = Gap(kind="unsupported", detail=detail, hides=["tool_calls", "model_calls"])
    if (here := capturing()) is not None and here.run.claim(f"{here.run.id} unsupported {library}"):
        here.log(gap)
    return gap


def seam(owner: Any, name: str, when: Callable[[], object] = capturing) -> Callable[[Callable[..., Replacement]], None]:
    """Wrap `owner.name`. In a capturing run, the decorated function gets the original and its arguments, and plans.

    Planning is apart from calling so that an adapter which no longer fits its library fails before anything has run.
    """
    original = getattr(owner, name)

    def wrap(make_plan: Callable[..., Replacement]) -> None:
        def plan(args: tuple[Any, ...], kwargs: Args) -> Replacement:
            try:
                return make_plan(original, *args, **kwargs) if when() else None
            except Exception as error:
                unsupported(original.__module__, error)
                return None

        def call(*args: Any, **kwargs: Any) -> Any:
            return planned() if (planned := plan(args, kwargs)) else original(*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await call(*args, **kwargs)

        setattr(owner, name, functools.wraps(original)(call_async if inspect.iscoroutinefunction(original) else call))

    return wrap


class ToolExecution:
    """One execution of a framework's tool."""

    def __init__(self, name: str, function: object = None, provider_id: object = None) -> None:
        """`function` is the user's, which may be marked `replay=False`."""
        self._name = printable(name)
        self._function = function
        self._provider_id = None if provider_id is None else printable(provider_id)

    def call(self, args: Args, body: Callable[[Args], Any]) -> Any:
        crossing = self._cross(args, body)
        return crossing.call() if crossing else body(args)

    async def call_async(self, args: Args, body: Callable[[Args], Awaitable[Any]]) -> Any:
        crossing = self._cross(args, body)
        return await (crossing.call_async() if crossing else body(args))

    def _cross(self, args: Args, body: Callable[[Args], Any]) -> ToolCrossing | None:
        if (scope := capturing()) is None:
            return None
        crossing = ToolCrossing(
            scope,
            self._name,
            args,
            lambda changed: body(args if changed is None else changed),
            provider_id=self._provider_id,
            replayed=is_replayed(self._function),
        )
        crossing.own_inner_seams()
        return crossing
