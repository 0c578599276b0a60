"""A smaller bundle with the same coverage and the same crashes, chosen without running a case."""

import heapq
from functools import reduce
from itertools import accumulate
from operator import attrgetter, or_
from typing import NamedTuple

from tracestore.arguments import StrPath
from tracestore.engine.bundles.format.writer import write_bundle
from tracestore.engine.bundles.results.inputs import logged_blobs, logged_cases
from tracestore.engine.bundles.results.measurement import Measurement
from tracestore.engine.bundles.results.signatures import Signatures
from tracestore.engine.bundles.sanitisers import UNKNOWN, FaultSignature, crash_of
from tracestore.events import BundleGiven, CaseRan
from tracestore.events.branch_sets import unpacked
from tracestore.store import Store
from tracestore.traces.stream import BUNDLE
from tracestore.values import canonical


class Minimised(NamedTuple):
    """The cases that `minimise_bundle` kept, and what they cover."""

    run_id: str
    cases_before: int
    case_ids: list[str]
    branch_covered: int
    flaky: int | None
    """How many of those branches the flake check missed, which a replay may miss too. None if there was no check."""
    crashes: list[str]
    """The ids of those that were kept for a crash or a sanitiser's finding."""
    sanitiser_run_id: str | None
    """The pass over the same bundle that told crashes apart, if the store has one."""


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


class _Faults(Signatures):
    """What a sanitiser pass says about which cases to keep."""

    def __init__(self) -> None:
        super().__init__()
        self.located: set[str] = set()
        """The cases whose faults have a place, so that another case with their signatures stands for them."""

    def _add_signatures(self, case: CaseRan, found: set[FaultSignature]) -> None:
        super()._add_signatures(case, found)
        if all(signature.frame != UNKNOWN for signature in found):
            self.located.add(case.case_id)

    @property
    def first_cases(self) -> set[str]:
        return {cases.first[0].case_id for cases in self._cases.values()}


class _CoverCandidates(Measurement):
    def __init__(self, faults: _Faults) -> None:
        super().__init__()
        self._located, self._first_cases = faults.located, faults.first_cases
        self.to_keep: dict[bytes | str, _CoverCandidate] = {}
        """The cases to keep whatever they cover. Of those with one input, it is the earliest."""
        self.by_set: dict[tuple[str | None, str | None], _CoverCandidate] = {}
        """The best case for each set of branches. Sets stay packed."""

    def _add_set(self, case: CaseRan, base: int, bits: int) -> None:
        is_abnormal = case.status not in ("ok", "nonzero_exit")
        candidate = _CoverCandidate(-bits.bit_count(), is_abnormal, case.ordinal, case.case_id, base, case.flips)
        self.by_set[case.base, case.flips] = min(self.by_set.get((case.base, case.flips), candidate), candidate)
        if case.case_id in self._first_cases or (crash_of(case) and case.case_id not in self._located):
            key = canonical({**case.input, "origin": None}) if case.input else case.case_id
            self.to_keep[key] = min(self.to_keep.get(key, candidate), candidate)


def minimise_bundle(store: Store, run: str, out: StrPath) -> Minimised:
    """Write a bundle of cases that cover all that the replay did, with a case for each crash and none to spare.

    A coverage build cannot tell one crash from another, so every crashing input is kept, unless the store has a
    sanitiser pass over the same bundle. Then the first case of each signature is.
    """
    run_id = Measurement.find(store, run)
    pass_id = _sanitiser_pass(store, run_id)
    faults = _Faults.read(store, pass_id) if pass_id else _Faults()
    measured = _CoverCandidates(faults).filled(store, run_id)
    crashes = sorted(measured.to_keep.values(), key=attrgetter("ordinal"))
    covered = reduce(or_, (crash.bits for crash in crashes), 0)
    cover = _without_redundant(_greedy_cover(list(measured.by_set.values()), covered), covered)
    case_ids = {chosen.case_id for chosen in (*crashes, *cover)}
    cases, tool_json = logged_cases(store, measured.run_id, case_ids), measured.given.tool
    note = f"Minimised from {measured.replayed:,} cases. Its final coverage is the campaign's, but its timeline is not."
    tool_json = tool_json | {"notes": " ".join(filter(None, [tool_json.get("notes"), note]))}
    with logged_blobs(store, measured.run_id, cases) as blob:
        write_bundle(out, tool_json, cases, blob)
    flaky = measured.flaky and len(measured.flaky[0])
    kept, crash_ids = [case.id for case in cases], [crash.case_id for crash in crashes]
    return Minimised(run_id, measured.replayed, kept, measured.branch_covered, flaky, crash_ids, pass_id)


def _sanitiser_pass(store: Store, run_id: str) -> str | None:
    """The newest whole sanitiser pass over the very bundle of a replay."""

    def bundle_of(run_id: str) -> list[str]:
        given = (event for event in store.stream(run_id) if type(event) is BundleGiven)
        digests = next((event.digests for event in given), {})
        return [digests.get(name, run_id) for name in ("tool_json_sha256", "cases_jsonl_sha256")]

    whole = f"origin = '{BUNDLE}' AND private AND terminal_reason = 'completed' AND lost_events = 0"
    wanted, passes = bundle_of(run_id), store.select(where=whole, origins=[BUNDLE])
    return next((other for other in reversed(passes) if bundle_of(other) == wanted), None)


def _greedy_cover(candidates: list[_CoverCandidate], covered: int) -> list[_CoverCandidate]:
    """Cases that cover everything beyond `covered`, each chosen for adding the most.

    What a case adds can only fall, so only the one in front has to be looked at again.
    """
    heapq.heapify(candidates)
    chosen = []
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


def _without_redundant(chosen: list[_CoverCandidate], covered: int) -> list[_CoverCandidate]:
    """The chosen cases, less any that the others and `covered` cover together."""
    sets = [candidate.bits for candidate in chosen]
    from_the_end = list(accumulate(reversed(sets), or_, initial=0))
    later = reversed(from_the_end[:-1])
    kept, earlier = [], covered
    for candidate, bits, after in zip(chosen, sets, later, strict=True):
        if bits & ~(earlier | after):
            kept.append(candidate)
            earlier |= bits
    return kept
