"""A tool that reports progress as a stream, but that the boundary sees as one call with one result."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from tracestore.capture.context_writes import notice


class Progress:
    """Carries a call's reports to its caller. As a target of the call's `ContextWrites`, it does so in a replay too."""

    def __init__(self) -> None:
        self._reports: asyncio.Queue[Any] = asyncio.Queue()

    async def report(self, item: Any) -> None:
        self._reports.put_nowait(item)
        await self._reports.join()  # As with a generator, the tool goes on only when the caller wants more.

    async def of(self, call: Callable[[], Coroutine[Any, Any, Any]]) -> AsyncIterator[Any]:
        """What the call reports, and then its result."""
        task = asyncio.create_task(call())
        task.add_done_callback(self._reports.put_nowait)
        try:
            while (item := await self._reports.get()) is not task:
                yield item
                self._reports.task_done()
        finally:
            if task.cancel():
                await asyncio.wait([task])
        yield task.result()


notice(Progress, "report")
