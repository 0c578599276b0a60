"""Give one file's runs their ids, and write what the store lacks of them as lines."""

import hashlib
import os
from array import array
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tracestore.errors import InputError
from tracestore.events import Event, RunStarted
from tracestore.events.lines import to_line
from tracestore.importers.protocol import Imported, Importer
from tracestore.importers.trace_file import TraceFile
from tracestore.recording.journal import now_us
from tracestore.values import Plain, canonical, printable
from tracestore.values.redaction import Redactor

# The same for every import, so that readers drop the repeats if two commands import one file at once.
_WRITER = "import"

Marks = Sequence[int]
"""A hash of the writer and the count of each event that a run has. At 8 bytes each, millions fit in memory."""


class KnownRuns:
    """What the store holds, with the files that this import has already read."""

    def __init__(
        self,
        run_ids: set[str],
        identities: set[str],
        events_of: Callable[[str], Iterator[Event]],
        pruned_at: Mapping[str, int],
    ) -> None:
        self.run_ids = run_ids
        self.identities = identities
        self.events_of = events_of
        self.pruned_at = pruned_at
        self.marks: dict[str, Marks] = {}
        self.imported_at = 0


class Conversion:
    """One file's runs on their way into the store."""

    def __init__(self, file: TraceFile, importer: Importer, known: KnownRuns, overrides: Mapping[str, Any]) -> None:
        """`overrides` replace fields of each run's start."""
        self._file = file
        self._importer = importer
        self._known = known
        self._overrides = overrides
        self._marks = ChainMap[str, Marks]({}, known.marks)
        self._records = Counter[str]()
        self._identities = Counter[str]()
        named = Path(file.name)
        source_id = hashlib.sha256(os.fsencode(named.absolute())).hexdigest()[:8]
        self._origin = {"source": named.name, "source_id": source_id, "format": printable(importer.name), **overrides}
        self._first_steps = Counter[str]()
        self._new_identities: list[str] = []
        self._revised = 0
        self.in_parts: set[str] = set()
        self.runs = 0
        """How many runs the file holds."""
        self.added: set[str] = set()
        """The runs that gain events."""
        self.refused: set[str] = set()
        """The runs that were pruned. Their lines would put back on disk what the user wanted gone."""

    def lines(self, redactor: Redactor | None) -> Iterator[bytes]:
        with self._file.blamed():
            for run in self._importer.read(self._file):
                if run.copy_of in self._known.run_ids:
                    self._count_copy(run)
                    continue
                events = self._whole(run) if run.run_id is None else self._part(run.run_id, run.events)
                yield b"".join(to_line(event, redactor) for event in events)
            if not self.runs and not self._file.notes:
                raise InputError("the file holds no runs", line=1)

    def commit(self) -> int:
        """Make the file's runs known. Returns how many of `added` are more of a run that was there already."""
        known = self._known
        grown = len(self.added & known.run_ids) + self._revised
        known.run_ids |= self.added
        known.identities.update(self._new_identities)
        known.marks |= self._marks.maps[0]
        return grown

    def _count_copy(self, run: Imported) -> None:
        self._file.note("some runs were exported from runs that this store has, and count as duplicates")
        self.runs += run.run_id not in self.in_parts
        if run.run_id:
            self.in_parts.add(run.run_id)

    def _whole(self, run: Imported) -> list[Event]:
        self.runs += 1
        record = canonical(run.record)
        run_id = _counted_id(hashlib.sha256(record).digest(), self._records)
        fields: dict[str, Any] = {}
        if run.outer is not None:
            digest = self._digest(run.outer.identity)
            fields["outer_identity"] = _id(digest, max(self._identities[_id(digest, 0)] - 1, 0))
            fields["outer_provider_id"] = run.outer.call
        if run.identity is not None:
            name = _counted_id(self._digest(run.identity), self._identities)
            fields["identity"] = name if run.beginning is None else f"{name}/{self._digest(run.beginning).hex()[:16]}"
            fields["progress"] = len(record) if run.progress is None else run.progress
        if run.steps:
            fields["prefixes"] = _prefixes(_counted_id(self._digest(run.steps[0]), self._first_steps), run.steps[1:])
        if run_id in self._known.run_ids:
            return []
        if not run.events or not isinstance(run.events[0], RunStarted):
            raise InputError(f"the importer {self._importer.name} gave a run that does not begin with RunStarted")
        self.added.add(run_id)
        names = fields.get("prefixes") or ([] if run.identity is None else [fields["identity"]])
        self._revised += not self._known.identities.isdisjoint(names[:-1] if run.steps else names)
        self._new_identities += names[-1:]
        events = [self._start(run.events[0], **fields), *run.events[1:]]
        return [replace(event, run_id=run_id, writer=_WRITER, n=n, clock=n) for n, event in enumerate(events)]

    def _part(self, run_id: str, events: list[Event]) -> list[Event]:
        self.runs += run_id not in self.in_parts
        self.in_parts.add(run_id)
        if self._stays_pruned(run_id, events):
            self.refused.add(run_id)
            return []
        if (marks := self._marks.get(run_id)) is None:
            logged = self._known.events_of(run_id) if run_id in self._known.run_ids else iter(())
            marks = list(map(_mark, logged))
        new = {_mark(event): event for event in events}
        for mark in new.keys() & marks:
            del new[mark]
        self._marks[run_id] = array("q", marks) + array("q", new)
        if new:
            self.added.add(run_id)
        stamped = (self._adopted(event) if isinstance(event, RunStarted) else event for event in new.values())
        return [replace(event, run_id=run_id) for event in stamped]

    def _stays_pruned(self, run_id: str, events: list[Event]) -> bool:
        """Whether a pruned run stays out.

        Only one that is imported from its source, after the tombstone, comes back.
        """
        if (pruned_at := self._known.pruned_at.get(run_id)) is None:
            return False
        start = next((event for event in events if isinstance(event, RunStarted)), None)
        if start is not None and _is_foreign(start):
            return False
        if start is not None and (start.imported_at or start.ts or 0) <= pruned_at:
            return True
        if run_id in self._marks:
            return False
        # The store also knows a pruned run whose lines could not all be erased, so look at its own start.
        own = next(self._known.events_of(run_id), None) if run_id in self._known.run_ids else None
        return not isinstance(own, RunStarted) or (own.imported_at or 0) <= pruned_at

    def _adopted(self, start: RunStarted) -> Event:
        """A run's start as this store logs it.

        One from another store stays as it was, so that its digest does too, unless the user asks otherwise.
        """
        return self._start(start) if _is_foreign(start) else replace(start, **self._overrides)

    def _start(self, start: Event, **fields: Any) -> Event:
        self._known.imported_at = max(self._known.imported_at + 1, now_us())
        return replace(start, ordinal=self.runs - 1, imported_at=self._known.imported_at, **self._origin, **fields)

    def _digest(self, identity: Plain) -> bytes:
        return hashlib.sha256(canonical([self._importer.name, identity])).digest()


def _is_foreign(start: RunStarted) -> bool:
    return start.origin == "imported" and start.imported_at is None


def _mark(event: Event) -> int:
    return hash(f"{event.n} {event.writer}")


def _id(digest: bytes, count: int) -> str:
    return hashlib.sha256(b"%s%d" % (digest, count)).hexdigest()[:24]


def _prefixes(first: str, later: list[Plain]) -> list[str]:
    digest = hashlib.sha256(first.encode())
    prefixes = [digest.hexdigest()[:16]]
    for step in later:
        digest.update(canonical(step) + b"\n")
        prefixes.append(digest.hexdigest()[:16])
    return prefixes


def _counted_id(digest: bytes, seen: Counter[str]) -> str:
    """An id for a digest. Equal things in one file stay apart, by how many came before."""
    first = _id(digest, 0)
    seen[first] += 1
    return first if seen[first] == 1 else _id(digest, seen[first] - 1)
