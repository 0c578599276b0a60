"""Whether an archive holds the members and the runs that its manifest lists, and nothing else."""

import warnings
from collections import Counter
from collections.abc import Iterator

import msgspec

from tracestore.archive.container import Unpacked
from tracestore.errors import DamageWarning, FormatError, StoreError
from tracestore.index.catalog import Catalog
from tracestore.index.stored import StoredRuns
from tracestore.log.digests import digest_of


class Discrepancy(msgspec.Struct, frozen=True):
    """A way in which an archive is not as its manifest says."""

    kind: str
    """What it is in: a `member`, a `run`, a `claim` or the `signature`."""
    name: str
    cause: str


def discrepancies(unpacked: Unpacked) -> Iterator[Discrepancy]:
    yield from (Discrepancy("member", name, cause) for name, cause in unpacked.problems.items())
    yield from _run_problems(unpacked)


def _run_problems(unpacked: Unpacked) -> Iterator[Discrepancy]:
    listed = {run.run_id: run for run in unpacked.manifest.runs}
    for run_id, times in Counter(run.run_id for run in unpacked.manifest.runs).items():
        if times > 1:
            yield Discrepancy("run", run_id, "the manifest lists it more than once")
    try:
        with warnings.catch_warnings(action="ignore", category=DamageWarning):
            stored = StoredRuns(Catalog(unpacked.folder).current())
    except FormatError:
        raise
    except StoreError as error:
        yield Discrepancy("member", "segments", str(error))
        return
    for run in stored.runs():
        found = digest_of(stored.lines(run))
        if (entry := listed.pop(run.run_id, None)) is None:
            yield Discrepancy("run", run.run_id, "the manifest does not list it")
        elif (found.digest, found.annotations, found.events) != (entry.digest, entry.annotations, entry.events):
            part = "its events" if found.digest != entry.digest else "the labels and scores after its end"
            cause = f"{part} do not match the manifest's digest"
            if found.events != entry.events:
                cause += f": it has {found.events:,} events, and not {entry.events:,}"
            yield Discrepancy("run", run.run_id, cause)
    for run_id in stored.tombstones():
        listed.pop(run_id, None)
        yield Discrepancy("run", run_id, "it has a tombstone, which can hide a run and has no place in an archive")
    yield from (Discrepancy("run", run_id, "it is missing") for run_id in listed)
    for problem in stored.snapshot.problems:
        place, _, cause = str(problem).partition(", ")
        yield Discrepancy("member", place, cause)
