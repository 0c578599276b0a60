"""How two runs of test bundles differ: in their cases, in how equal cases ended, and in the branches covered."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from tracestore.engine.diffs.volatile import Mask
from tracestore.errors import InputError, short_id
from tracestore.events import BranchSet, BundleGiven, CaseRan, Event, RunEnded, RunStarted, Universe
from tracestore.events.branch_sets import RecentSets, members, unpacked
from tracestore.traces import Trace
from tracestore.traces.stream import BUNDLE
from tracestore.values import Plain, canonical


class ChangedCase(msgspec.Struct, frozen=True):
    """A case that both runs have, with another result."""

    a: str
    b: str
    """Its id in each."""
    fields: dict[str, tuple[Plain, Plain]]
    """Those of `status`, `exit_status` and `t_ms` that differ, with each run's value."""
    branches_only_a: int
    branches_only_b: int


class CaseDifferences(msgspec.Struct, frozen=True):
    """The ids of the cases that only one run has, and the cases whose results differ."""

    only_a: list[str]
    only_b: list[str]
    changed: list[ChangedCase]
    same: int


class BranchDifferences(msgspec.Struct, frozen=True):
    """The branches that only one run covered."""

    only_a: list[str]
    only_b: list[str]
    shared: int
    same_universe: bool
    """Whether the two builds have the same branches."""


class _Case(NamedTuple):
    case_id: str
    input_digest: bytes | None
    t_ms: int
    status: str
    exit_status: int | None
    base: int
    flips: str | None
    """It stays packed, as a million cases may be held."""

    @property
    def bits(self) -> int:
        return self.base ^ unpacked(self.flips)


class BundleRun:
    """What a diff needs of a bundle's run, read from its events in one pass."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.start = RunStarted(origin=BUNDLE)
        self.end: RunEnded | None = None
        self.universe: list[str] = []
        self.cases_digest: str | None = None
        self.covered, self.has_reports = 0, False
        self._due = 0
        sets, by_ordinal = RecentSets(), dict[int, _Case]()
        for event in events:
            if type(event) is CaseRan:
                base = sets.base_of(event)  # Even for the flake check, to keep the window as its writer had it.
                if not event.rerun and event.ordinal not in by_ordinal:
                    by_ordinal[event.ordinal] = case = _case(event, base)
                    self.covered |= case.bits
                    self.has_reports |= bool(event.stderr or event.stack)
            elif type(event) is BranchSet:
                sets.add(event)
            elif type(event) is Universe:
                self.universe = event.branches
            elif type(event) is BundleGiven:
                self.cases_digest, self._due = event.digests.get("cases_jsonl_sha256"), event.cases - event.skipped
            elif type(event) is RunStarted:
                self.start = event
            elif type(event) is RunEnded:
                self.end = event
        self.cases = [by_ordinal[ordinal] for ordinal in sorted(by_ordinal)]

    @property
    def is_whole(self) -> bool:
        return self.end is not None and self.end.reason == "completed" and len(self.cases) == self._due

    @property
    def outline(self) -> Trace:
        """The run without its cases."""
        return Trace([self.start, self.end] if self.end else [self.start])

    def branches(self, bits: int) -> set[str]:
        return {self.universe[place] for place in members(bits)} if bits else set()


def _case(event: CaseRan, base: int) -> _Case:
    digest = None
    if isinstance(event.input, dict):  # Its `origin` says only how the generator found it.
        digest = hashlib.sha256(canonical({**event.input, "origin": None})).digest()
    return _Case(event.case_id, digest, event.t_ms, event.status, event.exit_status, base, event.flips)


def compare_cases(a: BundleRun, b: BundleRun, mask: Mask) -> tuple[CaseDifferences, BranchDifferences, list[str]]:
    """The differences, and why there may be more. Cases are paired by input, or by id if none was logged."""
    if a.start.private != b.start.private:
        private, other = (a, b) if a.start.private else (b, a)
        raise InputError(
            f"{short_id(private.start.run_id)} is a sanitiser pass and {short_id(other.start.run_id)} is a replay for "
            "coverage, so they cannot be compared"
        )
    unknown = [f"{name}: it did not run all its cases" for name, run in (("A", a), ("B", b)) if not run.is_whole]
    by_input = a.cases_digest != b.cases_digest and all(case.input_digest for case in (*a.cases, *b.cases))
    if a.cases_digest != b.cases_digest and not by_input:
        unknown.append("The bundles are not the same, and not all inputs were logged, so cases are paired by id")
    if a.has_reports or b.has_reports:
        unknown.append("Sanitisers' reports are not compared. `tracestore bundle signatures --run` shows each run's")
    waiting = defaultdict[bytes | str | None, list[_Case]](list)
    for case in reversed(b.cases):
        waiting[case.input_digest if by_input else case.case_id].append(case)
    only_a, changed, same_universe = [], [], a.universe == b.universe
    for case in a.cases:
        if not (twins := waiting.get(case.input_digest if by_input else case.case_id)):
            only_a.append(case.case_id)
            continue
        twin = twins.pop()
        if same_universe:
            a_bits, b_bits = case.bits, twin.bits
            counts = (a_bits & ~b_bits).bit_count(), (b_bits & ~a_bits).bit_count()
        else:
            ours, theirs = a.branches(case.bits), b.branches(twin.bits)
            counts = len(ours - theirs), len(theirs - ours)
        if (fields := _changed_fields(case, twin, mask)) or any(counts):
            changed.append(ChangedCase(case.case_id, twin.case_id, fields, *counts))
    unpaired = {case.case_id for twins in waiting.values() for case in twins}
    only_b = [case.case_id for case in b.cases if case.case_id in unpaired]
    ours, theirs = a.branches(a.covered), b.branches(b.covered)
    return (
        CaseDifferences(only_a, only_b, changed, same=len(a.cases) - len(only_a) - len(changed)),
        BranchDifferences(sorted(ours - theirs), sorted(theirs - ours), len(ours & theirs), same_universe),
        unknown,
    )


def _changed_fields(a: _Case, b: _Case, mask: Mask) -> dict[str, tuple[Plain, Plain]]:
    names = [name for name in ("status", "exit_status", "t_ms") if getattr(a, name) != getattr(b, name)]
    ours, theirs = (mask.apply({name: getattr(case, name) for name in names}) for case in (a, b))
    return {name: (ours[name], theirs[name]) for name in ours if ours[name] != theirs[name]}
