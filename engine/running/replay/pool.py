"""Hand out a recorded run's calls, each once, among all the threads and processes of a replay."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from tracestore.engine.running.replay.entries import CallEntry, can_answer, entries_of
from tracestore.engine.running.replay.keys import Key, Keys
from tracestore.engine.running.session import Session
from tracestore.errors import Unknown
from tracestore.events.vocabulary import Strand
from tracestore.traces import Trace

_NEAREST_CANDIDATES_MAX = 64


class CallPool:
    """The calls of one recorded run, by key, and which of them have been taken."""

    def __init__(self, session: Session, trace: Trace | None, keys: Keys) -> None:
        self.entries = list(filter(can_answer, entries_of(trace))) if trace else []
        self._session = session
        self._keys: dict[CallEntry, Key] = {}
        self._equal: defaultdict[Key, list[CallEntry]] = defaultdict(list)
        for entry in self.entries:
            with contextlib.suppress(Unknown):  # Its history was lost.
                key = self._keys[entry] = keys.of_entry(entry)
                self._equal[key].append(entry)
        self._free = {key: _Free(entries) for key, entries in self._equal.items()}
        self._taken: set[CallEntry] = set()

    def take(self, key: Key, strand: Strand) -> CallEntry | None:
        """The first equal call that is left, of the same strand if there is one."""
        return next(filter(self.claim, self._free[key].drain(strand)), None) if key in self._free else None

    def last_equal(self, key: Key) -> CallEntry | None:
        return self._equal[key][-1] if key in self._equal else None

    def all_equal(self, key: Key) -> list[CallEntry]:
        return self._equal.get(key, [])

    def is_made_again(self, entry: CallEntry) -> bool:
        return entry in self._keys and self.last_equal(self._keys[entry]) is not entry

    def nearest(self, key: Key, strand: Strand) -> CallEntry | None:
        """The call of this target that differs least: one that is left, or else one of the last."""
        alike = [entry for entry, other in self._keys.items() if other[:2] == key[:2]]
        left = (entry for entry in alike if not self.is_taken(entry))
        own = (entry for entry in alike if entry.strand == strand and not self.is_taken(entry))
        candidates = [*islice(own, _NEAREST_CANDIDATES_MAX), *islice(left, _NEAREST_CANDIDATES_MAX)]
        candidates = candidates or alike[: -_NEAREST_CANDIDATES_MAX - 1 : -1]
        return min(dict.fromkeys(candidates), key=lambda entry: key.distance(self._keys[entry]), default=None)

    def claim(self, entry: CallEntry) -> bool:
        is_first = entry not in self._taken and self._session.claim(taken_flag(entry))
        self._taken.add(entry)
        return is_first

    def is_taken(self, entry: CallEntry) -> bool:
        return entry in self._taken or self._session.has(taken_flag(entry))


def taken_flag(entry: CallEntry) -> str:
    return f"{entry.called.run_id}-{entry.seq}"


class _Free:
    """Equal calls that this process has not tried yet. A loop that polls may have made thousands."""

    def __init__(self, entries: list[CallEntry]) -> None:
        self._all = iter(entries)
        by_strand = defaultdict(list)
        for entry in entries:
            by_strand[entry.strand].append(entry)
        self._by_strand = {strand: iter(own) for strand, own in by_strand.items()}

    def drain(self, strand: Strand) -> Iterator[CallEntry]:
        yield from self._by_strand.get(strand, ())
        yield from self._all
