"""Give one file's runs their ids, and encode them as redacted lines. This needs no store, so any process can do it."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from tracestore.errors import InputError
from tracestore.events import Event, RunStarted
from tracestore.events.lines import to_line
from tracestore.importers.ids import Inventory, RunIds, counted_id, nth_id
from tracestore.importers.prefixes import Prefixes
from tracestore.importers.protocol import Imported, Importer
from tracestore.importers.trace_file import TraceFile
from tracestore.values import Plain, canonical, printable
from tracestore.values.redaction import Redactor
from tracestore.version import __version__

# The same for every import, so that readers drop the repeats if two commands import one file at once.
WRITER = "import"

Cleared = Callable[[list[str]], Container[int]]
"""Takes what a run revises, and gives the hashes of the lines that need not be searched for credentials again."""


class WholeRun(NamedTuple):
    """A run whose id is a hash of its record. Its first line is its start, which still lacks its time of import."""

    run_id: str
    copy_of: str | None
    lines: list[bytes]
    revises: list[str]
    """The identities or prefixes that an earlier revision of it may have."""
    identities: list[str]
    """Those that a later revision would find it by."""
    rereads: str | None = None
    """The stored run that another release made of the same record."""


class RunPart(NamedTuple):
    """Some events of a run that has an id of its own."""

    run_id: str
    copy_of: str | None
    lines: list[bytes]
    places: list[str]
    """The `place` of each line's event."""
    untimed: list[int]
    """Which of the lines are starts that still lack their time of import."""
    start: RunStarted | None
    """The origin and the times of the run's start as the file has them, if that is in this part."""


class Conversion:
    """One file's runs as lines."""

    def __init__(
        self,
        file: TraceFile,
        importer: Importer,
        overrides: Mapping[str, Any],
        redactor: Redactor | None,
        inventory: Inventory | None = None,
        cleared: Cleared = lambda revises: (),
    ) -> None:
        """`overrides` replace fields of each run's start."""
        self._file = file
        self._importer = importer
        self._overrides = overrides
        self._cleared = cleared
        self._redactor = file.redactor = redactor
        self._inventory = inventory or Inventory()
        self._prefixes = Prefixes(self._inventory)
        named = Path(file.name)
        source_id = hashlib.sha256(os.fsencode(named.absolute())).hexdigest()[:8]
        self._origin = {"source": named.name, "source_id": source_id, "format": printable(importer.name), **overrides}
        self.runs = 0
        """How many runs the file holds."""

    def encoded(self) -> Iterator[WholeRun | RunPart]:
        """Each run or part. One that is certain to be a duplicate of a stored run is given no lines."""
        stored, self._ids, self.runs = self._inventory.run_ids, RunIds(self._inventory), 0
        self._identities, self._first_steps, self._in_parts = Counter[str](), Counter[str](), set[str]()
        self._file.unread.clear()
        with self._file.blamed():
            for run in self._importer.read(self._file):
                self._file.report_unread(run.events)
                if run.run_id is None:
                    yield self._whole(run)
                else:
                    yield self._part(run.run_id, run.copy_of, [] if run.copy_of in stored else run.events)
            if not self.runs and not self._file.notes:
                raise InputError("the file holds no runs", line=1)

    def must_repeat(self) -> bool:
        """Whether a run that `encoded` gave would be hidden by another of the file. If so, it now knows better."""

        def steps() -> Iterator[list[Plain] | None]:
            with self._file.blamed():
                yield from (run.steps for run in self._importer.read(self._file))

        unread = self._file.unread.copy()
        is_wrong = self.runs > 1 and self._prefixes.were_wrong(steps())
        self._file.unread = unread
        return is_wrong

    def _whole(self, run: Imported) -> WholeRun:
        record, stored = canonical(run.record), self._inventory.run_ids
        fields = self._kinship(run, len(record))
        prefixes, is_apart, position = list[str](), False, (self._origin["source_id"], self.runs)
        if run.steps:
            prefixes, is_apart = self._prefixes.of(counted_id(self._digest(run.steps[0]), self._first_steps), run.steps)
            fields["prefixes"] = prefixes
        run_id, rereads, grew_from = self._ids.named(record, position, prefixes, run.shorter, is_apart=is_apart)
        self.runs += 1
        if run_id in stored or run.copy_of in stored:
            return WholeRun(run_id, run.copy_of, [], [], [])
        if not run.events or not isinstance(run.events[0], RunStarted):
            raise InputError(f"the importer {self._importer.name} gave a run that does not begin with RunStarted")
        replaced = [*filter(None, [rereads]), *grew_from, *map(self._short, run.includes)]
        start = self._start(run.events[0], replaces=replaced or None, **fields)
        names = prefixes or ([] if run.identity is None else [fields["identity"]])
        revises, identities = [*(names[:-1] if prefixes else names), *replaced], [*names[-1:], fields.get("alias")]
        lines = self._lines(run_id, [start, *run.events[1:]], revises)
        return WholeRun(run_id, run.copy_of, lines, revises, list(filter(None, identities)), rereads)

    def _lines(self, run_id: str, events: list[Event], revises: list[str]) -> list[bytes]:
        if redactor := self._redactor.for_run(run_id) if self._redactor else None:
            redactor.cleared = self._cleared(revises)
        try:
            placed = (replace(event, run_id=run_id, writer=WRITER, n=n, clock=n) for n, event in enumerate(events))
            return [to_line(event, redactor) for event in placed]
        finally:
            if redactor:
                redactor.cleared = ()

    def _kinship(self, run: Imported, size: int) -> dict[str, Any]:
        """The fields of a run's start that tie it to its parent and to its revisions."""
        fields: dict[str, Any] = {}
        if run.outer is not None:
            digest = self._digest(run.outer.identity)
            fields["outer_identity"] = nth_id(digest, max(self._identities[nth_id(digest, 0)] - 1, 0))
            fields["outer_provider_id"] = run.outer.call
        if run.identity is not None:
            name = counted_id(self._digest(run.identity), self._identities)
            fields["identity"] = name if run.beginning is None else f"{name}/{self._short(run.beginning)}"
            fields["progress"] = size if run.progress is None else run.progress
        if run.alias is not None:
            fields["alias"] = self._short(run.alias)
        return fields

    def _part(self, run_id: str, copy_of: str | None, events: list[Event]) -> RunPart:
        self.runs += run_id not in self._in_parts
        self._in_parts.add(run_id)
        starts = {position: event for position, event in enumerate(events) if isinstance(event, RunStarted)}
        adopted = (self._adopted(event) if isinstance(event, RunStarted) else event for event in events)
        first = next(iter(starts.values()), None)
        redactor = self._redactor and self._redactor.for_run(run_id)
        return RunPart(
            run_id,
            copy_of,
            lines=[to_line(replace(event, run_id=run_id), redactor) for event in adopted],
            places=list(map(place, events)),
            untimed=[position for position, start in starts.items() if is_foreign(start)],
            start=first and RunStarted(origin=first.origin, imported_at=first.imported_at, ts=first.ts),
        )

    def _adopted(self, start: RunStarted) -> Event:
        """A run's start as this store logs it.

        One from another store stays as it was, so that its digest does too, unless the user asks otherwise.
        """
        return self._start(start) if is_foreign(start) else replace(start, **self._overrides)

    def _start(self, start: Event, **fields: Any) -> Event:
        return replace(start, ordinal=self.runs - 1, imported_at=0, imported_by=__version__, **self._origin, **fields)

    def _digest(self, identity: Plain) -> bytes:
        return hashlib.sha256(canonical([self._importer.revisions_of or self._importer.name, identity])).digest()

    def _short(self, name: Plain) -> str:
        return self._digest(name).hex()[:16]


def is_foreign(start: RunStarted) -> bool:
    """Whether a start comes from another tool's file, and has been in no store."""
    return start.origin == "imported" and start.imported_at is None


def place(event: Event) -> str:
    """What tells an event from the others of its run."""
    return f"{event.n} {event.writer}"
