"""A smaller bundle with the same coverage, chosen without running a case."""

import heapq
from itertools import accumulate
from operator import or_
from typing import NamedTuple

from tracestore.arguments import StrPath
from tracestore.engine.bundles.format.writer import write_bundle
from tracestore.engine.bundles.results.inputs import logged_blobs, logged_cases
from tracestore.engine.bundles.results.measurement import Measurement
from tracestore.events import CaseRan
from tracestore.events.branch_sets import unpacked
from tracestore.store import Store


class Minimised(NamedTuple):
    """The cases that `minimise_bundle` kept, and what they cover."""

    run_id: str
    cases_before: int
    case_ids: list[str]
    branch_covered: int
    flaky: int | None
    """How many of those branches the flake check missed, which a replay may miss too. None if there was no check."""


class _CoverCandidate(NamedTuple):
    """A case that may be chosen. The best sorts first: by what it adds, then one that exits, then the earlier."""

    loss: int
    is_abnormal: bool
    ordinal: int
    case_id: str
    base: int
    flips: str | None

    @property
    def bits(self) -> int:
        return self.base ^ unpacked(self.flips)


class _CoverCandidates(Measurement):
    def __init__(self) -> None:
        super().__init__()
        self.by_set: dict[tuple[str | None, str | None], _CoverCandidate] = {}
        """The best case for each set of branches. Sets stay packed."""

    def _add_set(self, case: CaseRan, base: int, bits: int) -> None:
        is_abnormal = case.status not in ("ok", "nonzero_exit")
        candidate = _CoverCandidate(-bits.bit_count(), is_abnormal, case.ordinal, case.case_id, base, case.flips)
        self.by_set[case.base, case.flips] = min(self.by_set.get((case.base, case.flips), candidate), candidate)


def minimise_bundle(store: Store, run: str, out: StrPath) -> Minimised:
    """Write a bundle of cases that cover all that the replay did, none of which could be left out."""
    measured = _CoverCandidates.read(store, run)
    case_ids = {chosen.case_id for chosen in _without_redundant(_greedy_cover(list(measured.by_set.values())))}
    cases, tool_json = logged_cases(store, measured.run_id, case_ids), measured.given.tool
    note = f"Minimised from {measured.replayed:,} cases. Its final coverage is the campaign's, but its timeline is not."
    tool_json = tool_json | {"notes": " ".join(filter(None, [tool_json.get("notes"), note]))}
    with logged_blobs(store, measured.run_id, cases) as blob:
        write_bundle(out, tool_json, cases, blob)
    flaky = measured.flaky and len(measured.flaky[0])
    return Minimised(measured.run_id, measured.replayed, [case.id for case in cases], measured.branch_covered, flaky)


def _greedy_cover(candidates: list[_CoverCandidate]) -> list[_CoverCandidate]:
    """Cases that cover everything, each chosen for adding the most.

    What a case adds can only fall, so only the one in front has to be looked at again.
    """
    heapq.heapify(candidates)
    chosen, covered = [], 0
    while candidates:
        best = heapq.heappop(candidates)
        bits = best.bits
        if gain := (bits & ~covered).bit_count():
            if gain == -best.loss:
                chosen.append(best)
                covered |= bits
            else:
                heapq.heappush(candidates, best._replace(loss=-gain))
    return chosen


def _without_redundant(chosen: list[_CoverCandidate]) -> list[_CoverCandidate]:
    """The chosen cases, less any that the others cover together."""
    sets = [candidate.bits for candidate in chosen]
    from_the_end = list(accumulate(reversed(sets), or_, initial=0))
    later = reversed(from_the_end[:-1])
    kept, earlier = [], 0
    for candidate, bits, after in zip(chosen, sets, later, strict=True):
        if bits & ~(earlier | after):
            kept.append(candidate)
            earlier |= bits
    return kept
