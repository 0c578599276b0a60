"""The streamed body of an HTTP response, logged as the agent reads it."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any, Protocol

from tracestore.recording.failures import exception_fields


class StreamLog(Protocol):
    """The call that a stream belongs to. It ends once, and then hears no more."""

    def arrived(self, data: bytes) -> None: ...

    def left(self) -> None:
        """End the call, since the agent has closed the stream or the run has ended."""

    def stream_ended(self, unfinished: str | None = None, **failure: Any) -> None: ...


class LoggedStream:
    """Hands on each piece as it arrives. A class, since a generator that was never started cannot see its closing."""

    def __init__(self, crossing: StreamLog, pieces: Iterable[bytes] | AsyncIterable[bytes]) -> None:
        self._crossing = crossing
        self._pieces: Any = pieces

    def __iter__(self) -> Iterator[bytes]:
        try:
            for data in self._pieces:
                self._crossing.arrived(data)
                yield data
        except BaseException as error:
            self._stopped(error)
            raise
        self._crossing.stream_ended()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if not isinstance(self._pieces, AsyncIterable):
            for data in self:
                yield data
            return
        try:
            async for data in self._pieces:
                self._crossing.arrived(data)
                yield data
        except BaseException as error:
            self._stopped(error)
            raise
        self._crossing.stream_ended()

    def _stopped(self, error: BaseException) -> None:
        if isinstance(error, GeneratorExit):
            self._crossing.left()
        else:  # What is not an Exception came from the agent's side, as when its task is cancelled.
            self._crossing.stream_ended("cut" if isinstance(error, Exception) else "left", **exception_fields(error))

    def close(self) -> None:
        self._crossing.left()
        if hasattr(self._pieces, "close"):
            self._pieces.close()

    async def aclose(self) -> None:
        if not hasattr(self._pieces, "aclose"):
            return self.close()
        self._crossing.left()
        await self._pieces.aclose()
        return None
