"""A reading at the boundary: one event, since it has no effect and takes no time."""

from collections.abc import Awaitable, Callable
from typing import Any

from tracestore.events import Reading
from tracestore.recording.boundary import Crossing
from tracestore.recording.scope import Scope


class _ReadingCrossing(Crossing):
    """A reading's crossing, which is logged only once it has its value."""

    kind = "reading"

    def __init__(self, scope: Scope, name: str, args: dict[str, Any], live: Callable[[], Any], replayed: bool) -> None:
        self.replayed = replayed
        Crossing.__init__(self, scope, name, args, lambda changed: live())
        self.logged_args = self.plain(args)

    def read(self) -> Any:
        return self._logged(self._first_source())

    async def read_async(self) -> Any:
        return self._logged(await self._first_source_async())

    def _logged(self, value: Any) -> Any:
        self.log(
            Reading(
                name=self.target,
                args=self.logged_args,
                value=self.plain(value),
                strand=self.scope.strand,
                served_from=self._served_from,
            )
        )
        return value


def read(scope: Scope, name: str, args: dict[str, Any], live: Callable[[], Any], *, replayed: bool = True) -> Any:
    """The value of a reading. Unless it is `replayed`, a replay reads it anew."""
    return _ReadingCrossing(scope, name, args, live, replayed).read()


async def read_async(
    scope: Scope, name: str, args: dict[str, Any], live: Callable[[], Awaitable[Any]], *, replayed: bool = True
) -> Any:
    return await _ReadingCrossing(scope, name, args, live, replayed).read_async()
