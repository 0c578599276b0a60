"""What adapters share: a safe way to wrap another library's function, and the way to the boundary."""

import contextlib
import functools
import inspect
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Container, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from tracestore.errors import ToolError
from tracestore.events import Gap
from tracestore.recording.readings import read
from tracestore.recording.scope import Scope, active, current, is_joined
from tracestore.recording.tool import is_replayed, marked_name
from tracestore.recording.tool_calls import FlowOf, ToolCrossing
from tracestore.values import printable

if TYPE_CHECKING:
    from tracestore.capture.context_writes import ContextWrites

Replacement = Callable[[], Any] | None
"""What to call in place of the library's function, or None to leave this call alone."""

Args = dict[str, Any]
T = TypeVar("T")

_passing: ContextVar[bool] = ContextVar("tracestore.passing", default=False)
_offered_id: ContextVar[list[object] | None] = ContextVar("tracestore.offered_id", default=None)
_running: dict[ToolCrossing, "ToolExecution"] = {}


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


@contextlib.contextmanager
def asked_as(provider_id: object) -> Iterator[None]:
    """Give the provider's id to the first tool that is executed in the block, where its own seam cannot see it."""
    _offered_id.set(offer := [provider_id])
    try:
        yield
    finally:
        offer.clear()


def executions_here() -> list["ToolExecution"]:
    """The executions that the running code is inside, outermost first."""
    if not _running or (scope := capturing()) is None:
        return []
    return [execution for crossing, execution in _running.copy().items() if crossing.encloses(scope)]


class ToolExecution:
    """One execution of a framework's tool."""

    def __init__(
        self,
        name: str,
        function: object = None,
        provider_id: object = None,
        *,
        replayed: bool = True,
        writes: "ContextWrites | None" = None,
        failure: Callable[[Any], str | None] | None = None,
        flow_of: FlowOf | None = None,
    ) -> None:
        """`function` is the user's, which may be marked `replay=False`. An agent that is a tool is not `replayed`.

        `failure` gives the message of a result that reports one, which the log and the sources then see as an error.
        """
        self._name = printable(name)
        self._function = function
        self._provider_id = None if provider_id is None else printable(provider_id)
        self._replayed = replayed and is_replayed(function)
        self._failure, self._flow_of = failure, flow_of
        self.writes = writes

    def call(self, args: Args, body: Callable[[Args], Any]) -> Any:
        def run(sent: Args) -> Any:
            with self._logging_writes():
                return self._checked(body(sent))

        if not self._cross(args, run):
            return body(args)
        try:
            return self._crossing.call()
        except ToolError as error:
            return self._reported(error)
        finally:
            del _running[self._crossing]

    async def call_async(self, args: Args, body: Callable[[Args], Awaitable[Any]]) -> Any:
        async def run(sent: Args) -> Any:
            with self._logging_writes():
                return self._checked(await body(sent))

        if not self._cross(args, run):
            return await body(args)
        try:
            return await self._crossing.call_async()
        except ToolError as error:
            return self._reported(error)
        finally:
            del _running[self._crossing]
            await self._redo_writes()

    async def stream_async(self, args: Args, body: Callable[[Args], Any]) -> AsyncGenerator[Any, None]:
        async def run(sent: Args) -> AsyncGenerator[Any, None]:
            with self._logging_writes():
                async with contextlib.aclosing(body(sent)) as items:
                    async for item in items:
                        yield item

        stream = self._crossing.stream_async() if (has_crossed := self._cross(args, run)) else body(args)
        try:
            async with contextlib.aclosing(stream) as items:
                async for item in items:
                    await self._redo_writes()
                    yield item
        finally:
            if has_crossed:
                del _running[self._crossing]
            await self._redo_writes()

    def wrap(self, function: Any, injected: Container[str] = (), names: Sequence[str] = ()) -> Any:
        """`function`, of the same kind, as this execution's body.

        Its `injected` arguments are the framework's, and are not logged. `names` are those of its positional ones.
        """

        def split(positional: tuple[Any, ...], given: Args) -> tuple[Args, Callable[[Args], Any]]:
            keys = [*names, *map(str, range(len(names), len(positional)))][: len(positional)]
            named = dict(zip(keys, positional, strict=True)) | given
            hidden = {name: value for name, value in named.items() if name in injected}

            def body(sent: Args) -> Any:
                rest = sent | hidden
                return function(*[rest.pop(key) for key in keys], **rest)

            return {name: value for name, value in named.items() if name not in hidden}, body

        def call(*positional: Any, **given: Any) -> Any:
            return self.call(*split(positional, given))

        async def call_async(*positional: Any, **given: Any) -> Any:
            return await self.call_async(*split(positional, given))

        async def stream_async(*positional: Any, **given: Any) -> AsyncGenerator[Any, None]:
            async with contextlib.aclosing(self.stream_async(*split(positional, given))) as items:
                async for item in items:
                    yield item

        if inspect.isasyncgenfunction(function):
            return functools.wraps(function)(stream_async)
        return functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)

    def wrap_parsed(self, function: Any, asked: Args, parse: Callable[[Args], Args]) -> Any:
        """As `wrap`, for a function whose arguments `parse` has made of the model's, which are the ones to log."""

        def body(parsed: Args, sent: Args) -> Any:
            return function(**(parsed if sent is asked else parse(sent)))

        def call(**parsed: Any) -> Any:
            return self.call(asked, functools.partial(body, parsed))

        async def call_async(**parsed: Any) -> Any:
            return await self.call_async(asked, functools.partial(body, parsed))

        return functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)

    def _cross(self, args: Args, body: Callable[[Args], Any]) -> bool:
        """Log the call, unless it is in no run or has been logged already."""
        if (scope := capturing()) is None:
            return False
        if (offered := _offered_id.get()) and (provider_id := offered.pop()) and self._provider_id is None:
            self._provider_id = printable(provider_id)
        if any(crossing.call_id == scope.parent and self._is_same(crossing, args) for crossing in _running.copy()):
            return False
        self._crossing = ToolCrossing(
            scope,
            self._name,
            args,
            lambda changed: body(args if changed is None else changed),
            provider_id=self._provider_id,
            replayed=self._replayed,
        )
        self._crossing.flow_of = self._flow_of
        self._crossing.own_inner_seams(marked_name(self._function))
        _running[self._crossing] = self
        return True

    def _is_same(self, outer: ToolCrossing, args: Args) -> bool:
        """Whether the call around this one is this very one, as when one framework wraps another's tool."""
        if (outer.target, outer.replayed) != (self._name, self._replayed):
            return False
        if self._provider_id is not None:
            return self._provider_id == outer.provider_id
        shared = args.keys() & outer.made.keys()
        return all(outer.plain(args[name]) == outer.plain(outer.made[name]) for name in shared)

    @contextlib.contextmanager
    def _logging_writes(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self.writes:
                self.writes.log()

    async def _redo_writes(self) -> None:
        if self.writes and self.writes.served:
            await self.writes.redo(self._crossing.run)

    def _checked(self, result: Any) -> Any:
        if self._failure is None or (message := self._failure(result)) is None:
            return result
        error = ToolError(message)
        vars(error)["result"] = result
        raise error

    def _reported(self, error: ToolError) -> Any:
        if self._failure is None or "result" not in vars(error):
            raise error
        return vars(error)["result"]
