"""A tool call at the boundary."""

import contextlib
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from functools import partial
from types import CoroutineType, GeneratorType
from typing import Any

from tracestore.errors import LimitError, TracestoreError
from tracestore.events import ToolCalled, ToolReturned
from tracestore.recording import pauses
from tracestore.recording.boundary import LIVE, Crossing, Execute, PausedCall, RemoteCaller
from tracestore.recording.chunks import Chunker
from tracestore.recording.failures import exception_fields
from tracestore.recording.scope import Scope
from tracestore.values import canonical, decode, encode

FlowOf = Callable[[Any], str | None]
"""Says of a result whether it is control flow, such as `pauses.PAUSED`."""


class ToolCrossing(Crossing):
    """A tool call's crossing, whether the tool returns, is awaited or yields."""

    kind = "tool"

    flow_of: FlowOf | None = None

    _chunker: Chunker | None = None
    _awaited = False

    def __init__(
        self,
        scope: Scope,
        tool: str,
        args: dict[str, Any],
        execute: Execute,
        provider_id: str | None = None,
        replayed: bool = True,
        owner: str | None = None,
        caller: RemoteCaller | None = None,
    ) -> None:
        self.replayed, self.owner, self.provider_id = replayed, owner, provider_id
        if scope.run.paused:
            self.resumes = scope.run.paused.pop(_identity(tool, provider_id, args), None)
        Crossing.__init__(self, scope, tool, args, execute, caller)
        self.logged_args = logged = self.plain(args)
        called = ToolCalled(
            call_id=self.call_id,
            parent=scope.parent,
            tool=tool,
            args=logged,
            provider_id=provider_id,
            owner=owner,
            resumes=self.resumes.call_id if self.resumes else None,
            strand=scope.strand,
        )
        self.run.journal.write(called, scope.lane)
        self._started = time.perf_counter_ns()

    def own_inner_seams(self, name: str | None = None) -> None:
        """Tell a decorator or an MCP client further in, which will see this same execution, to let it pass."""
        self._inner.owned = name or self.target

    def encloses(self, scope: Scope) -> bool:
        """Whether the scope is inside this call, at any depth and on any thread."""
        own = self._inner.within[-1]  # Every scope further in holds this very tuple.
        return any(outer is own for outer in scope.within)

    def call(self) -> Any:
        try:
            result = self.inside(self._first_source)
            if type(result) is CoroutineType:  # An async tool behind a plain decorator: its work is still to come.
                self._awaited = True
                return self._await(lambda: result)
            if type(result) is GeneratorType:
                return self.stream(lambda: result)
            logged = self.plain(result)
        except BaseException as error:
            self.failed(error)
            raise
        self._returned(logged, result)
        return result

    def call_async(self) -> Awaitable[Any]:
        return self._await(self._first_source_async)

    async def _await(self, answer: Callable[[], Awaitable[Any]]) -> Any:
        try:
            result = await self.inside_async(answer)
            logged = self.plain(result)
        except BaseException as error:
            self.failed(error)
            raise
        self._returned(logged, result)
        return result

    def stream(self, answer: Callable[[], Any] | None = None) -> Generator[Any, Any, Any]:
        self.streams, self._chunker = True, Chunker(self.call_id, self.run.journal.redactor)
        return _relay(self, answer or self._first_source)

    def stream_async(self) -> AsyncGenerator[Any, Any]:
        self.streams, self._chunker = True, Chunker(self.call_id, self.run.journal.redactor)
        return _relay_async(self, self._first_source_async)

    def yielded(self, item: Any) -> None:
        if type(item) not in (str, bytes):  # Its plain form is taken first, since that is what may leave a gap.
            item = decode(self.plain(item))
        for chunk in self._chunker.add(item) if self._chunker else ():
            self.log(chunk)

    def failed(self, error: BaseException) -> None:
        if (flow := pauses.flow_of_raised(error)) and pauses.are_logged(self.run):
            with contextlib.suppress(TracestoreError):  # The journal has counted the event as lost.
                self._flowed(flow, exception=exception_fields(error)["exception"])
        else:
            super().failed(error)

    def _flowed(self, flow: str, **outcome: Any) -> None:
        if flow == pauses.PAUSED:
            first = self.resumes.call_id if self.resumes else self.call_id
            paused = PausedCall(first, self.number, self._served_from == LIVE, self._sent)
            self.run.paused[_identity(self.target, self.provider_id, self.made)] = paused
        self.end(True if flow == pauses.RETURNED else None, flow=flow, **outcome)

    def _returned(self, logged: Any, result: Any = None) -> None:
        if self.flow_of and pauses.are_logged(self.run) and (flow := self.flow_of(result)):
            self._flowed(flow, result=logged)
        else:
            self.end(True, logged)

    def end(self, ok: bool | None = None, result: Any = None, flow: str | None = None, **failure: Any) -> None:
        for chunk in self._chunker.flush() if self._chunker else ():
            self.log(chunk)
        latency_ms = self._latency_ms()
        if self.run.surroundings is not None:
            self.run.surroundings.look_at_files(after_tool=True)
        returned = ToolReturned(
            call_id=self.call_id,
            ok=False if failure and not flow else ok,
            result=result,
            streamed=self.streams,
            latency_ms=latency_ms,
            served_from=self._served_from,
            sent=self._sent,
            awaited=self._awaited,
            flow=flow,
            replays=self._replays,
            **failure,
        )
        self.run.journal.write(returned, self.scope.lane)


def _identity(tool: str, provider_id: str | None, args: dict[str, Any]) -> bytes:
    """What the attempts of one call have in common."""
    try:
        return canonical([tool, provider_id, encode(args)])
    except LimitError:
        return canonical([tool, provider_id])


def _relay(crossing: ToolCrossing, answer: Callable[[], Any]) -> Generator[Any, Any, Any]:
    """Pass a generator through. Each item reaches the caller as it comes, and so does what the caller sends back."""
    try:
        items = iter(crossing.inside(answer))
        advance = items.__next__
        while True:
            try:
                item = crossing.inside(advance)
            except StopIteration as stop:
                returned = stop.value
                crossing.end(ok=True, result=crossing.plain(returned))
                break
            crossing.yielded(item)
            try:
                sent = yield item
                advance = items.__next__ if sent is None else partial(items.send, sent)
            except GeneratorExit:
                crossing.inside(getattr(items, "close", lambda: None))
                raise
            except BaseException as thrown:
                advance = partial(getattr(items, "throw", _throw), thrown)
    except BaseException as error:
        crossing.failed(error)
        raise
    return returned


async def _relay_async(crossing: ToolCrossing, answer: Callable[[], Any]) -> AsyncGenerator[Any, Any]:
    try:
        items = aiter(await crossing.inside_async(answer))
        advance = items.__anext__
        while True:
            try:
                item = await crossing.inside_async(advance)
            except StopAsyncIteration:
                break
            crossing.yielded(item)
            try:
                sent = yield item
                advance = items.__anext__ if sent is None else partial(items.asend, sent)
            except GeneratorExit:
                if hasattr(items, "aclose"):
                    await crossing.inside_async(items.aclose)
                raise
            except BaseException as thrown:
                advance = partial(getattr(items, "athrow", _throw), thrown)
    except BaseException as error:
        crossing.failed(error)
        raise
    crossing.end(ok=True)


def _throw(error: BaseException) -> Any:
    raise error
