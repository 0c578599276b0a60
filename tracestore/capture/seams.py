"""A safe way to wrap another library's function, which acts only where a run captures."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from tracestore.events import Gap
from tracestore.recording.readings import read
from tracestore.recording.scope import Scope, active, current, is_joined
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
            self._token = active.set(self._here.cleared())

    def __exit__(self, *exception: object) -> None:
        if self._here is not None:
            with contextlib.suppress(ValueError):  # An abandoned coroutine is finalised in some other context.
                active.reset(self._token)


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


def seam_subclasses(
    base: Any, name: str, when: Callable[[], object] = capturing
) -> Callable[[Callable[..., Replacement]], None]:
    """As `seam`, for a method that each subclass of `base` may define for itself, now or later."""

    def wrap(make_plan: Callable[..., Replacement]) -> None:
        def cover(kind: type) -> None:
            definer = next((one for one in kind.__mro__ if name in vars(one)), base)
            is_new = definer is kind or not issubclass(definer, base)  # A mixin has no seam of its own.
            if is_new and definer is not base and not isinstance(vars(definer)[name], staticmethod | classmethod):
                seam(kind, name, when)(make_plan)

        def init_subclass(kind: Any, /, **options: Any) -> None:
            (own.__get__(None, kind) if own else super(base, kind).__init_subclass__)(**options)
            cover(kind)

        own = vars(base).get("__init_subclass__")
        base.__init_subclass__ = classmethod(init_subclass)
        kinds = base.__subclasses__()
        for kind in kinds:
            kinds += [one for one in kind.__subclasses__() if one not in kinds]
            cover(kind)

    return wrap


def as_reading(owner: Any, name: str, reading: str) -> None:
    """Log what a library's function makes up for the model to see, such as an id, so that a replay gets the same."""

    @seam(owner, name)
    def _(original: Any, *args: Any, **kwargs: Any) -> Replacement:
        scope = capturing()
        return (lambda: read(scope, reading, {}, lambda: original(*args, **kwargs))) if scope else None


def is_from(thing: object, *modules: str) -> bool:
    """Whether a function or a class was defined in one of these modules, or further inside one."""
    return f"{getattr(thing, '__module__', '')}.".startswith(tuple(f"{module}." for module in modules))


class Overlay:
    """Stands in for an object in one call, with some attributes replaced. Unlike a copy, it shares all the rest."""

    def __init__(self, real: Any, **replaced: Any) -> None:
        vars(self).update(replaced, _real=real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)
