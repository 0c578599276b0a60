"""What to capture."""

from collections.abc import Sequence

import msgspec

from tracestore.errors import InputError
from tracestore.values import Plain


class Capture(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What to capture beside model calls and frameworks' tools, which always are."""

    http: Sequence[str] = ()
    """Other HTTP requests to log as calls of the tool `http`: patterns with `*`, for a host or a host and a path."""
    clock: bool = False
    random: bool = False
    uuid: bool = False
    _revision: int = msgspec.field(default=2, name="revision")

    @property
    def revision(self) -> int:
        """It goes up when more is captured unasked, so that a replay sees no more than its recording did."""
        return self._revision

    def __post_init__(self) -> None:
        if isinstance(self.http, str):
            raise InputError(f"http takes a list of patterns, such as [{self.http!r}]")

    def to_plain(self) -> Plain:
        plain = msgspec.to_builtins(msgspec.structs.replace(self, http=tuple(map(str, self.http)) or ()))
        return plain | {"revision": self.revision}

    @classmethod
    def from_plain(cls, plain: Plain) -> "Capture":
        """The settings that a run logged. Release 0.1 logged no revision."""
        return msgspec.convert({"revision": 1} | (plain or {}), cls)
