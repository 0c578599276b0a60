"""One replay's coverage. The first case to reach each branch is all that a timeline at any interval needs."""

from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from tracestore.engine.bundles.format.profiles import counts_from_ms, snapshot_times_ms
from tracestore.engine.bundles.results.logged import CaseTally, LoggedCases, tally_warning
from tracestore.engine.bundles.sanitisers import crash_of
from tracestore.errors import InputError
from tracestore.events import BranchSet, CaseRan, Event, Universe
from tracestore.events.branch_sets import RecentSets, members, unpacked
from tracestore.store import Store


class FirstReach(NamedTuple):
    """The first case, in the bundle's order, to cover a branch."""

    branch: str
    case_id: str
    t_ms: int


class TimelinePoint(NamedTuple):
    """How many cases had been found by a time, and how many branches they cover."""

    t_s: float
    cases: int
    covered: int


class Measurement(LoggedCases):
    """The coverage of one replay. Get one from `replay_bundle` or `read_measurement`."""

    command = "tracestore bundle replay"

    def __init__(self) -> None:
        super().__init__()
        self.branches: list[str] = []
        """The universe, in code-point order."""
        self.crashes = Counter[str]()
        """How many cases crashed with each signal."""
        self._silent = CaseTally()
        self.with_counters = self.snapshots_logged = 0
        self._sets = RecentSets()
        self._unions = [0, 0]
        self._first: dict[int, tuple[int, str, int]] = {}
        self._latest_first = -1
        self._negative, self._partial = CaseTally(), CaseTally()

    def add(self, event: Event) -> None:
        if type(event) is BranchSet:
            self._sets.add(event)
        elif type(event) is Universe:
            self.branches = event.branches
        elif type(event) is CaseRan:
            self._base = self._sets.base_of(event)  # Even for a repeat, to keep the window as its writer had it.
        self.snapshots_logged += event.type == "snapshot"
        super().add(event)

    def _add_given(self, given: Any) -> None:
        super()._add_given(given)
        self._times_ms = array("i", [0]) * (given.cases - given.skipped)
        self._schedule = (self.budget_s, self.profile)

    def _add_case(self, case: CaseRan) -> None:
        super()._add_case(case)
        bits = self._base ^ unpacked(case.flips)
        if not case.rerun:
            self._times_ms[case.ordinal] = counts_from_ms(case.t_ms, *self._schedule) or 0
            self.with_counters += case.covered is not None
            if case.covered is None and case.status in ("ok", "nonzero_exit"):
                self._silent.add(case)
            if crash := crash_of(case):
                self.crashes[crash] += 1
            self._add_firsts(case, bits)
            self._add_set(case, self._base, bits)
            if case.negative:
                self._negative.add(case)
            if case.error and case.status != "setup_error":
                self._partial.add(case)
        self._unions[case.rerun] |= bits

    def _add_firsts(self, case: CaseRan, bits: int) -> None:
        # Cases arrive nearly in order, so nearly all can be first only where nobody has been.
        contested = bits if case.ordinal < self._latest_first else bits & ~self._unions[0]
        if contested:
            mine = (case.ordinal, case.case_id, case.t_ms)
            for place in members(contested):
                if self._first.setdefault(place, mine) >= mine:
                    self._first[place], self._latest_first = mine, max(self._latest_first, case.ordinal)

    def _add_set(self, case: CaseRan, base: int, bits: int) -> None:
        """A hook for subclasses that need each case's set of branches."""

    @property
    def has_begun(self) -> bool:
        return bool(self.branches)

    @property
    def profile(self) -> str:
        return str(self.given.setting["profile"])

    @property
    def interval_s(self) -> int:
        return int(self.given.setting["interval_s"])

    @property
    def branch_total(self) -> int:
        return len(self.branches)

    @property
    def branch_covered(self) -> int:
        return len(self._first)

    def covered(self, t_s: float | None = None) -> list[str]:
        """The branches that the cases up to `t_s`, or all of them, covered."""
        places = sorted(self._first)
        if t_s is not None:
            places = [place for place in places if self._times_ms[self._first[place][0]] <= round(1000 * t_s)]
        return self._keys(places)

    def _keys(self, places: Iterable[int]) -> list[str]:
        return [self.branches[place] for place in places]

    def first_reached(self) -> list[FirstReach]:
        """Each covered branch with its first case, in the order in which they were reached."""
        ordered = sorted(self._first.items(), key=lambda item: (item[1], item[0]))
        return [FirstReach(self.branches[place], case_id, t_ms) for place, (_, case_id, t_ms) in ordered]

    def first_reached_at(self, places: Iterable[str]) -> list[tuple[str, str | None, int | None]]:
        """`first_reached` for the branches at these places, followed by those of them that no case reached.

        A place is a file, `file:line` or a whole key, and may leave out the file's folders.
        """
        wanted = set[str]()
        for place in places:
            keys = [key for key in self.branches if f"/{place.lstrip('/')}:" in f"/{key}:"]
            if not keys:
                raise InputError(f"{self.program} has no branch at {place!r}")
            wanted.update(keys)
        reached = [first for first in self.first_reached() if first.branch in wanted]
        missed = sorted(wanted - {first.branch for first in reached})
        return [*reached, *((key, None, None) for key in missed)]

    def timeline(self, interval_s: float | None = None) -> list[TimelinePoint]:
        reached_ms = sorted(self._times_ms[ordinal] for ordinal, _, _ in self._first.values())
        return [
            TimelinePoint(
                t_ms / 1000 if t_ms % 1000 else t_ms // 1000,
                bisect_right(self._times_ms, t_ms),
                bisect_right(reached_ms, t_ms),
            )
            for t_ms in snapshot_times_ms(self.budget_s, self.interval_s if interval_s is None else interval_s)
        ]

    @property
    def flaky(self) -> tuple[list[str], list[str]] | None:
        """The branches that only the first pass covered, and only the second. None if there was no second."""
        if not self.passes[1].count:
            return None
        first, second = self._unions
        return self._keys(members(first & ~second)), self._keys(members(second & ~first))

    @property
    def warnings(self) -> list[str]:
        return [
            *super().warnings,
            *tally_warning(self._silent, "exited and wrote no counters, as after `_exit`, and so covered nothing"),
            *tally_warning(self._partial, "got killed while writing counters, so only whole files count"),
            *tally_warning(self._negative, "had negative branch counts, so a summed lcov capture may differ"),
        ]


def read_measurement(store: Store, run: str = "last") -> Measurement:
    """A completed replay of a bundle, from the log alone."""
    return Measurement.read(store, run)
