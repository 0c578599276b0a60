"""The Vargha-Delaney effect size and the Mann-Whitney test, both by mid-ranks."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

_EXACT_N_MAX = 8


class RankTest(NamedTuple):
    a12: float
    """The chance that a campaign of A covers more than one of B, with a tie as half."""
    u: float
    p: float
    """Two-sided."""
    exact: bool


def rank_test(a: Sequence[float], b: Sequence[float]) -> RankTest:
    pooled, pairs = sorted([*a, *b]), len(a) * len(b)
    ranks = [(bisect_left(pooled, value) + bisect_right(pooled, value) + 1) / 2 for value in (*a, *b)]
    least = len(a) * (len(a) + 1) / 2
    u = sum(ranks[: len(a)]) - least
    distance = abs(u - pairs / 2)
    if max(len(a), len(b)) <= _EXACT_N_MAX:  # Over every split of these ranks, so ties are allowed for.
        as_far = sum(abs(sum(split) - least - pairs / 2) >= distance for split in combinations(ranks, len(a)))
        return RankTest(u / pairs, u, as_far / math.comb(len(ranks), len(a)), True)
    n, ties = len(ranks), sum(count**3 - count for count in Counter(pooled).values())
    variance = pairs / 12 * (n + 1 - ties / (n * (n - 1)))
    p = math.erfc(max(distance - 0.5, 0) / math.sqrt(2 * variance)) if variance > 0 else 1.0
    return RankTest(u / pairs, u, p, False)
