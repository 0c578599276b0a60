"""Exact one-sided tests that a candidate fails more often than a baseline.

If the two are equally good, each scenario's failures are as likely to have fallen on any of its runs. So the
candidate's share of them is hypergeometric, whatever the scenario's own rate, and scenarios are independent.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import comb, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestore.engine.support.statistics import PassCount

Pair = tuple[PassCount, PassCount]
"""One scenario's runs in the baseline and in the candidate."""

_Chances = NDArray[np.float64]

# Three runs a side give exactly 1/20, and rounding must not decide which side of 5% that is on.
_SLACK = 1 + 1e-9


def at_most(chance: float, level: float) -> bool:
    return chance <= level * _SLACK


class _Margins(NamedTuple):
    base_runs: int
    candidate_runs: int
    failures: int


def _tails(chances: _Chances) -> _Chances:
    """The chance of each count or more."""
    return np.minimum(np.cumsum(chances[::-1])[::-1], 1)


@lru_cache(maxsize=4096)
def _shares(margins: _Margins) -> tuple[_Chances, list[float]]:
    """The chance that the candidate gets each number of the failures, and that it gets so many or more."""
    base_runs, candidate_runs, failures = margins
    ways, shares = comb(base_runs + candidate_runs, failures), range(min(failures, candidate_runs) + 1)
    chances = np.array([comb(candidate_runs, own) * comb(base_runs, failures - own) / ways for own in shares])
    return chances, _tails(chances).tolist()


def _of_sum(parts: Iterable[_Chances]) -> _Chances:
    chances = np.ones(1)
    for part in parts:
        chances = np.convolve(chances, part)
    return chances


class ExactTests:
    """Fisher's test of each scenario, the stratified test of all of them, and the chance that either kind alarms."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.each: list[float] = []
        """Each scenario's p-value, as if it were the only one."""
        self._varying = Counter[_Margins]()
        observed = 0
        for base, candidate in pairs:
            own = candidate.total - candidate.successes
            margins = _Margins(base.total, candidate.total, own + base.total - base.successes)
            self.each.append(_shares(margins)[1][own])
            if 0 < margins.failures < base.total + candidate.total:  # Any other could not have come out differently.
                self._varying[margins] += 1
                observed += own
        self._sum_tails = _tails(_of_sum(_shares(margins)[0] for margins in self._varying.elements()))
        self.pooled = float(self._sum_tails[observed])
        """The p-value of the candidate's total of failures."""

    def in_any_scenario(self, p: float) -> float:
        """The chance that some scenario gets a p-value this small, as in Westfall and Young's correction.

        Unlike Bonferroni's, it charges nothing for scenarios that could not get one, so steady ones hide nothing.
        """
        quiet = prod(
            (1 - next((tail for tail in _shares(margins)[1] if at_most(tail, p)), 0)) ** count
            for margins, count in self._varying.items()
        )
        return max(1 - quiet, p)

    def in_either_test(self, level: float) -> float:
        """The chance that the pooled p-value, or some scenario's corrected one, is at most `level`."""
        small = {tail for margins in self._varying for tail in _shares(margins)[1] if at_most(tail, level)}
        cut = -1.0
        for tail in sorted(small):
            if not at_most(self.in_any_scenario(tail), level):
                break
            cut = tail
        quiet_shares = {}
        for margins in self._varying:
            chances, tails = _shares(margins)
            quiet_shares[margins] = chances * [not at_most(tail, cut) for tail in tails]
        quiet_sums = _of_sum(quiet_shares[margins] for margins in self._varying.elements())
        quiet = float(quiet_sums[self._sum_tails > level * _SLACK].sum())
        return min(max(1 - quiet, level), 2 * level)  # It is always in this range, which keeps a tiny one precise.
