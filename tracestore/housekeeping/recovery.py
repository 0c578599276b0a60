"""Copy what can be trusted of a damaged store into a new one."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tracestore.errors import DamageWarning
from tracestore.housekeeping.merge import Merged, merge
from tracestore.index.catalog import Catalog
from tracestore.log.reader import Problem, unverified_lines
from tracestore.log.runs import is_event


class Recovered(msgspec.Struct):
    """What a recovery saved, and what it could not."""

    runs: int
    events: int
    incomplete: list[str]
    """Runs that lack their start, their end or an event between."""
    problems: list[Problem]
    """The damage in the old store. A run that lay wholly inside it is in no list."""
    unverified: int
    """Events in damaged frames that can still be read. They may be wrong, so they are not in the new log."""


def recover(source: Path, target: Path, salvage: Path | None) -> Recovered:
    """Copy `source` to `target`. Unverified events go to the file `salvage`, in a form that `import` reads."""
    old, new, merged = Catalog(source), Catalog(target), Merged()
    with warnings.catch_warnings(action="ignore", category=DamageWarning):
        merge(target, new, old, merged, tombstones=True, redactor=None)
        problems = old.current().problems
    lines = (line for segment in dict.fromkeys(one.segment for one in problems) for line in _readable(source, segment))
    if salvage is None:
        unverified = sum(1 for _ in lines)
    else:
        with salvage.open("xb") as file:
            unverified = sum(1 for line in lines if file.write(line))
    query = """
        SELECT coalesce(sum(n_events), 0)::BIGINT, list(run_id ORDER BY run_id)
            FILTER (origin IS NULL OR terminal_reason = 'incomplete' OR lost_events > 0) FROM cache.runs"""
    [(events, incomplete)] = new.current().fetch(query)
    return Recovered(merged.runs, events, incomplete or [], problems, unverified)


def _readable(store: Path, segment_id: str) -> Iterator[bytes]:
    return filter(is_event, unverified_lines(store, segment_id))
