"""Call users' functions without knowing whether they are sync or async."""

import contextvars
import inspect
from collections.abc import Awaitable, Callable
from typing import Any


async def awaiting(result: Awaitable[Any] | Any) -> Any:
    while inspect.isawaitable(result):  # An async agent may return another's coroutine without awaiting it.
        result = await result
    return result


def waited(result: Any) -> Any:
    """`result`, or what it comes to if it is awaitable."""
    if not hasattr(result, "__await__"):
        return result
    import asyncio

    return asyncio.run(awaiting(result))


class EventLoop:
    """One loop for many calls, which is made only if one of them is async."""

    def __init__(self) -> None:
        self._runner: Any = None

    def wait(self, result: Any) -> Any:
        if not hasattr(result, "__await__"):
            return result
        import asyncio

        if self._runner and self._runner.get_loop().is_running():  # The agent hangs in it, in another thread.
            return asyncio.run(awaiting(result))
        self._runner = self._runner or asyncio.Runner()
        return self._runner.run(awaiting(result), context=contextvars.copy_context())

    def close(self) -> None:
        if self._runner and not self._runner.get_loop().is_running():
            self._runner.close()


def call_tool(function: Callable[..., Any], args: dict[str, Any]) -> Any:
    """The result of a tool, whether it is sync or async."""
    return waited(function(**args))
