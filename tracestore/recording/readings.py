"""A reading at the boundary: one event, since it has no effect and takes no time."""

from collections.abc import Callable
from typing import Any

from tracestore.events import Reading
from tracestore.recording.boundary import Crossing
from tracestore.recording.scope import Scope


class _ReadingCrossing(Crossing):
    """A reading's crossing, which is logged only once it has its value."""

    kind = "reading"

    def read(self) -> Any:
        self.logged_args = self.plain(self.made)
        value = self._first_source()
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


def read(scope: Scope, name: str, args: dict[str, Any], live: Callable[[], Any]) -> Any:
    return _ReadingCrossing(scope, name, args, lambda changed: live()).read()
