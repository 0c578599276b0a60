"""The `@tracestore.tool` decorator."""

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Generator
from itertools import takewhile
from typing import Any, TypeVar, cast, overload

from tracestore.recording.scope import current, follow_concurrency, join_if_invited
from tracestore.recording.strays import admit_tool
from tracestore.recording.tool_calls import ToolCrossing
from tracestore.values import printable

F = TypeVar("F", bound=Callable[..., Any])

_REPLAY = "__tracestore_replay__"
_NAME = "__tracestore_name__"


@overload
def tool(function: F, /, *, name: str | None = None, replay: bool = True) -> F: ...
@overload
def tool(*, name: str | None = None, replay: bool = True) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, *, name: str | None = None, replay: bool = True) -> F | Callable[[F], F]:
    """Record every call of a function, a method or a generator, sync or async. With no run active it is a plain call.

    Arguments are logged by parameter name, defaults included. A method's `self` or `cls` is left out.
    With `replay=False` the body runs in a replay too, as a sub-agent or a tool that changes local state must.
    """
    if function is None:
        return lambda later: tool(later, name=name, replay=replay)
    if isinstance(function, staticmethod | classmethod):
        return cast(F, type(function)(tool(function.__func__, name=name, replay=replay)))
    if not callable(function):
        raise TypeError(f"tracestore.tool takes a function, not {function!r}. To rename a tool, pass name=...")
    decorated = _DecoratedTool(function, name, replay)
    wrapper = functools.wraps(function)(decorated.wrapper())
    vars(wrapper).update({_REPLAY: replay, _NAME: decorated.name})
    return cast(F, wrapper)


def is_replayed(function: object) -> bool:
    """Whether a replay answers this tool from the log. A framework's seam sees the call before the decorator."""
    return getattr(function, _REPLAY, True) is not False


def marked_name(function: object) -> str | None:
    """The name under which the decorator would log this function, which a framework may offer under another."""
    return getattr(function, _NAME, None)


def undecorated(function: Callable[..., Any]) -> Callable[..., Any]:
    """The body of a tool, for a source that answers a call by running it."""
    return inspect.unwrap(function, stop=lambda one: not hasattr(one, _REPLAY))  # type: ignore[no-any-return]


class _DecoratedTool:
    """A function that is marked `@tool`, and how its calls are brought to the boundary."""

    def __init__(self, function: Callable[..., Any], name: str | None, replay: bool) -> None:
        self._replay = replay
        self._function = function
        body = getattr(function, "func", function)  # Look through a functools.partial.
        self.name = printable(name or getattr(body, "__name__", type(body).__name__))
        self._parameters = _Parameters(function)
        join_if_invited()

    def wrapper(self) -> Callable[..., Any]:
        """A function of the same kind as the tool, since frameworks look at that to decide how to call it."""
        function, cross = self._function, self._cross

        def call(*args: Any, **kwargs: Any) -> Any:
            crossing = cross(args, kwargs)
            return crossing.call() if crossing else function(*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            crossing = cross(args, kwargs)
            return await (crossing.call_async() if crossing else function(*args, **kwargs))

        def stream(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            crossing = cross(args, kwargs)
            return (yield from crossing.stream() if crossing else function(*args, **kwargs))

        async def stream_async(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            crossing = cross(args, kwargs)
            items: Any = crossing.stream_async() if crossing else function(*args, **kwargs)
            advance = items.__anext__  # There is no `yield from` for these.
            while True:
                try:
                    item = await advance()
                except StopAsyncIteration:
                    return
                try:
                    advance = functools.partial(items.asend, (yield item))
                except GeneratorExit:
                    await items.aclose()
                    raise
                except BaseException as thrown:
                    advance = functools.partial(items.athrow, thrown)

        if inspect.isasyncgenfunction(function):
            return stream_async
        if inspect.isgeneratorfunction(function):
            return stream
        if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
            follow_concurrency()
            return call_async
        return call

    def _cross(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCrossing | None:
        if (scope := current()) is None:
            admit_tool(self.name)
            return None
        if scope.owned == self.name:
            scope.owned = None  # A call that the body makes to itself is another execution.
            return None

        def execute(changed: dict[str, Any] | None) -> Any:
            if changed is None:
                return self._function(*args, **kwargs)
            new_args, new_kwargs = self._parameters.unname(args, changed)
            return self._function(*new_args, **new_kwargs)

        named, owner = self._parameters.name(args, kwargs), self._parameters.owner(args)
        return ToolCrossing(scope, self.name, named, execute, replayed=self._replay, owner=owner)


class _Parameters:
    """Turns a call's arguments into a dict by parameter name, and back."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # Some functions written in C have no signature.
            parameters = []
        self._positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._more_args = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "*")
        self._more_kwargs = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), "**")
        in_class = "." in getattr(function, "__qualname__", "").rpartition("<locals>.")[2]
        self._receiver = next((first for first in self._positional[:1] if in_class and first in ("self", "cls")), None)

    def name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name. A wrong call is worth recording too, and the tool itself will raise the error."""
        named = dict(zip(self._positional, args)) if args else {}  # noqa: B905  The lengths may differ.
        if len(args) > len(self._positional):
            named[self._more_args] = args[len(self._positional) :]
        if kwargs:
            named.update(kwargs if named.keys().isdisjoint(kwargs) else {self._more_kwargs: kwargs})
        for name, default in self._defaults.items():
            named.setdefault(name, default)
        if self._receiver is not None:
            named.pop(self._receiver, None)
        return named

    def owner(self, args: tuple[Any, ...]) -> str | None:
        """The name of the class whose method is called."""
        if self._receiver is None or not args:
            return None
        return (args[0] if isinstance(args[0], type) else type(args[0])).__name__

    def unname(self, args: tuple[Any, ...], sent: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments for a call that was made with `args`, as a source has left them in `sent`."""
        rest = dict(sent)
        if self._receiver is not None and args:
            rest[self._receiver] = args[0]
        leading = [rest.pop(name) for name in takewhile(rest.__contains__, self._positional)]
        return (*leading, *rest.pop(self._more_args, ())), rest
