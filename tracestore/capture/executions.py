"""The way from a framework's adapter to the boundary: one execution of a tool, logged once."""

import contextlib
import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Container, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from tracestore.capture.seams import Args, capturing
from tracestore.errors import ToolError
from tracestore.recording.tool import is_replayed, marked_name
from tracestore.recording.tool_calls import FlowOf, ToolCrossing
from tracestore.values import printable

if TYPE_CHECKING:
    from tracestore.capture.context_writes import ContextWrites

_offered_id: ContextVar[list[object] | None] = ContextVar("tracestore.offered_id", default=None)
_running: dict[ToolCrossing, "ToolExecution"] = {}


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
