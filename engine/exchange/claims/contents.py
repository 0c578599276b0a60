"""Which runs an archive takes, and their lines as it will hold them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tracestore.arguments import as_list
from tracestore.errors import RunNotFound
from tracestore.housekeeping.redaction import redacted
from tracestore.index.kin import ANCESTORS, INNER, LABELLED_REVISIONS, with_kin
from tracestore.index.stored import StoredRun
from tracestore.log.runs import StoredLine
from tracestore.store import Patterns, Store, compiled
from tracestore.traces.stream import BUNDLE
from tracestore.values.personal import PersonalDataRedactor
from tracestore.values.redaction import Redactor


class RunLines(NamedTuple):
    """A run, and its lines as the archive will hold them."""

    run: StoredRun
    lines: Iterable[StoredLine]
    changed: list[tuple[StoredLine, StoredLine]]
    """Each line that was redacted, before and after."""


class Contents:
    """The selected runs with their inner runs, ancestors and revisions, less those that are private."""

    def __init__(self, store: Store, run_ids: Iterable[str] | None, private: bool) -> None:
        chosen = set(store.select() if run_ids is None else run_ids)
        self._stored = stored = store.stored()
        if unknown := chosen - {run.run_id for run in stored.runs(chosen)}:
            raise RunNotFound(f"no run has the id {min(unknown)!r}")
        query = "SELECT run_id FROM cache.runs WHERE private"
        withheld = set() if private else {run_id for (run_id,) in stored.snapshot.fetch(query)}
        # In two steps, so that a selected inner run does not bring its siblings.
        family = with_kin(stored.snapshot, chosen - withheld, [INNER])
        family = with_kin(stored.snapshot, family, [ANCESTORS, LABELLED_REVISIONS])
        self.selected = chosen - withheld
        self.run_ids = family - withheld
        self.private = len((chosen | family) & withheld)
        self.is_bundle = stored.is_bundle

    @property
    def bundles(self) -> int:
        """How many of the runs cannot be redacted, since a test case that is changed is another case."""
        return sum(run.origin == BUNDLE for run in self._stored.runs(self.run_ids))

    def runs(self, redactor: Redactor | None) -> Iterator[RunLines]:
        for run in self._stored.runs(self.run_ids):
            lines = self._stored.lines(run)
            if redactor is None or self.is_bundle(run):
                yield RunLines(run, lines, [])
                continue
            before = list(lines)
            after = redacted(before, redactor)
            yield RunLines(run, after, [pair for pair in zip(before, after, strict=True) if pair[0] is not pair[1]])


def screen_for(patterns: Patterns, kinds: Iterable[str]) -> PersonalDataRedactor | None:
    """Return the redactor that the user asked for, or None if they asked for none."""
    compiled_patterns = compiled(patterns)
    kinds = as_list(kinds)
    return PersonalDataRedactor(compiled_patterns, kinds) if compiled_patterns or kinds else None
