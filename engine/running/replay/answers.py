"""Give the agent what a recorded call gave it: a value, a reply, an exception, or a stream of any of these."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

from tracestore.engine.running.replay.entries import CallEntry
from tracestore.errors import ToolError
from tracestore.events import Reading
from tracestore.recording.boundary import RemoteCaller
from tracestore.recording.model_calls import body_bytes
from tracestore.recording.sources import Reply
from tracestore.values import Plain, decode
from tracestore.values.rebuild import Inexact, rebuild, rebuild_exception, rebuild_loosely
from tracestore.values.redaction import restored

_CANCELLATIONS = ("asyncio.exceptions.CancelledError", "trio.Cancelled")
_CANCELLATION_WAIT_S = 5.0
_CANCELLATION_POLL_S = 0.02
_HTTP_ERROR_MIN = 400
# OpenAI's and Anthropic's SDKs read the second first, and take a zero to mean that they should back off by themselves.
_NO_WAIT = {"retry-after": "0", "retry-after-ms": "1"}


def _unexpected() -> NoReturn:
    raise AssertionError("a source must say what happens when its answer runs out")


class Cue(Protocol):
    """Says when an answer may end, among those of concurrent calls."""

    def pauses(self, *, in_loop: bool) -> Iterable[float]: ...

    def ended(self) -> None: ...


@dataclass(slots=True)
class RecordedAnswer:
    """How a recorded call ended, ready to be given again."""

    value: Any = None
    items: list[Any] | None = None
    """A stream's items. They come before the value or the error."""
    error: BaseException | None = None
    head: Reply | None = None
    is_partial: bool = False
    """The recording stops before the call's end."""
    cancelled_after_s: float | None = None
    is_awaited: bool = False
    cue: Cue | None = None
    caller: RemoteCaller | None = None
    ran_out: Callable[[], NoReturn] = _unexpected
    """Stops an agent that waits for more than a partial answer holds."""

    @classmethod
    def of(cls, entry: CallEntry, *, loosely: bool = False) -> "RecordedAnswer":
        """The answer that `entry` got. Raises `Inexact` for a value that cannot be rebuilt, unless `loosely`."""

        def make(plain: Plain) -> Any:
            return (rebuild_loosely if loosely else rebuild)(restored(plain))

        if isinstance(entry.called, Reading):
            return cls(make(entry.called.value))
        if (returned := entry.returned) is None:
            return cls(items=[] if entry.kind == "model" else make(entry.chunks) or None, is_partial=True)
        answer = _model_answer(entry) if entry.kind == "model" else cls(make(returned.result))
        if entry.kind == "tool":
            answer.items = make(entry.chunks) if returned.streamed else None
            answer.is_partial, answer.is_awaited = returned.ok is None and returned.streamed, returned.awaited
        if (returned.exception or {}).get("type") in _CANCELLATIONS:
            answer.is_partial, answer.cancelled_after_s = True, (returned.latency_ms or 0) / 1000
        elif returned.exception is not None or (entry.kind == "tool" and returned.ok is False):
            answer.error = _error(returned.exception, returned.error or "", loosely)
        return answer

    def give(self) -> Any:
        if self.is_awaited:
            return self.give_async()
        if self.items is not None and (self.head or self.items or not self.is_partial):
            return self._around(self._stream())
        with self._ending_on_cue():
            self._wait()
        self._wait_for_cancellation()
        return self._ending()

    async def give_async(self) -> Any:
        if self.items is not None and (self.head or self.items or not self.is_partial):
            return self._around(self._stream_async())
        with self._ending_on_cue():
            await self._wait_async()
        await self._await_cancellation()
        return self._ending()

    def hurry_retry(self) -> None:
        """Make an HTTP error ask for no wait before the next attempt. What it did ask for stays, under another name."""
        if isinstance(self.value, Reply) and self.value.status >= _HTTP_ERROR_MIN:
            self.value.headers = list(_without_wait(dict(self.value.headers)).items())
        elif isinstance(self.value, dict) and isinstance(headers := self.value.get("headers"), dict):
            self.value["headers"] = _without_wait(headers) if not headers.keys().isdisjoint(_NO_WAIT) else headers

    @contextlib.contextmanager
    def _ending_on_cue(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self.cue:
                self.cue.ended()

    def _wait(self) -> None:
        # Sleeping in an event loop's thread would hold up the very calls that are waited for.
        for pause in self.cue.pauses(in_loop=False) if self.cue and not asyncio._get_running_loop() else ():
            time.sleep(pause)

    async def _wait_async(self) -> None:
        for pause in self.cue.pauses(in_loop=True) if self.cue and asyncio._get_running_loop() else ():
            await asyncio.sleep(pause)

    def _around(self, stream: Any) -> Any:
        return stream if self.head is None else Reply(self.head.status, self.head.headers, stream=stream)

    def _ending(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.ran_out() if self.is_partial else self.value

    def _stream(self) -> Generator[Any, Any, Any]:
        with self._ending_on_cue():
            for item in self.items or ():  # noqa: UP028  What the agent sends in has no generator to go to.
                yield item
            self._wait()
        return self._ending()

    async def _stream_async(self) -> AsyncIterator[Any]:
        with self._ending_on_cue():
            for item in self.items or ():
                yield item
            await self._wait_async()
        await self._await_cancellation()
        self._ending()

    def _wait_for_cancellation(self) -> None:
        if self.cancelled_after_s is None or self.caller is None:
            return
        self.caller.on_hold()
        deadline = time.monotonic() + self.cancelled_after_s + _CANCELLATION_WAIT_S
        while time.monotonic() < deadline:
            if self.caller.has_left():
                raise asyncio.CancelledError
            time.sleep(_CANCELLATION_POLL_S)

    async def _await_cancellation(self) -> None:
        # The agent gave up on this call, as with a timeout of its own. It has to do so again.
        if self.cancelled_after_s is not None:
            await asyncio.sleep(self.cancelled_after_s + _CANCELLATION_WAIT_S)


def _model_answer(entry: CallEntry) -> RecordedAnswer:
    returned = entry.returned
    headers = list((returned.headers or {"content-type": "application/json"}).items())
    if not returned.streamed:
        assert entry.model_call is not None
        body = entry.model_call.dialect.sent(decode(restored(returned.response)))
        return RecordedAnswer(Reply(returned.status or 200, headers, body_bytes(body), cost=returned.cost))
    assert entry.model_call is not None
    head = Reply(returned.status or 200, headers, cost=returned.cost)
    framing = entry.model_call.endpoint.framing((returned.headers or {}).get("content-type", ""))
    items = list(map(framing.to_bytes, decode(restored(entry.chunks))))
    return RecordedAnswer(items=items, head=head, is_partial=returned.unfinished in ("left", "unread"))


def _without_wait(headers: dict[str, str]) -> dict[str, str]:
    """The headers, asking for no wait. Those that a replay logged are like that already, and stay the same."""
    recorded = {
        f"{name}-recorded": headers[name] for name in _NO_WAIT if headers.get(name) not in (None, _NO_WAIT[name])
    }
    return headers | recorded | _NO_WAIT


def _error(exception: Plain, line: str, loosely: bool) -> BaseException:
    message = restored(line).partition(": ")[2]
    if exception is None:  # An imported run may have only the text.
        return ToolError(line)
    try:
        return rebuild_exception(restored(exception), message)
    except Inexact:
        if not loosely:
            raise
        return ToolError(message)
