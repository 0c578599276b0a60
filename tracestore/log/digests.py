"""A run's digest. It depends on the run's lines alone, and not on the segments that hold them."""

import hashlib
from collections.abc import Iterable, Iterator

import msgspec

from tracestore.log.runs import StoredLine


class RunDigest(msgspec.Struct, frozen=True, omit_defaults=True):
    events: int
    digest: str
    """The SHA-256 of the run's lines in order, up to and including its end."""
    annotations: str | None = None
    """The SHA-256 of the lines after its end, such as labels."""


class Digester:
    """Works out a run's digest from its lines as they pass."""

    def __init__(self) -> None:
        self._events = 0
        self._run = self._current = hashlib.sha256()
        self._has_annotations = False

    def passing(self, lines: Iterable[StoredLine]) -> Iterator[bytes]:
        for line in lines:
            self._events += 1
            self._current.update(line.text)
            if self._current is not self._run:
                self._has_annotations = True
            elif line.type == "run_end":
                self._current = hashlib.sha256()
            yield line.text

    @property
    def result(self) -> RunDigest:
        annotations = self._current.hexdigest() if self._has_annotations else None
        return RunDigest(self._events, self._run.hexdigest(), annotations)


def digest_of(lines: Iterable[StoredLine]) -> RunDigest:
    digester = Digester()
    for _ in digester.passing(lines):
        pass
    return digester.result
