"""pass^k, the chance that k trials of a scenario all succeed, with a 95% interval."""

from collections.abc import Sequence
from math import comb, fsum, sqrt
from typing import NamedTuple

_Z = 1.959964

# Student's t at 97.5% for 1 to 4 degrees of freedom. From 5 on, the series below is within 0.1%.
_T_FEW = (12.706, 4.303, 3.182, 2.776)


class Trials(NamedTuple):
    successes: int
    total: int


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    scenarios: int


def pass_hat_k(scenarios: Sequence[Trials], k: int) -> Estimate:
    """The unbiased estimate, the mean of C(successes, k) / C(trials, k), over the scenarios with k trials or more.

    Trials of one scenario are not independent evidence about the next scenario. So the interval is Wilson's on an
    effective sample size, taken from the variance between scenarios as Korn and Graubard (1998) do for clustered
    samples. With one scenario it is Wilson's interval for that scenario's rate, raised to the power k.
    """
    eligible = [trials for trials in scenarios if trials.total >= k]
    values = [comb(successes, k) / comb(total, k) for successes, total in eligible]
    count = len(values)
    mean = fsum(values) / count
    if count == 1:
        low, high = _wilson(eligible[0].successes / eligible[0].total, eligible[0].total)
        return Estimate(mean, min(low**k, mean), max(high**k, mean), 1)
    size = float(count)  # A value between 0 and 1 varies no more than a coin does, so this much is always safe.
    if variance := fsum((value - mean) ** 2 for value in values) / (count - 1) / count:
        effective = min(mean * (1 - mean) / variance, sum(total // k for _, total in eligible))
        size = max(size, effective * (_Z / _student_t(count - 1)) ** 2)
    return Estimate(mean, *_wilson(mean, size), count)


def _wilson(rate: float, size: float) -> tuple[float, float]:
    weight = _Z**2 / size
    centre = (rate + weight / 2) / (1 + weight)
    margin = sqrt(weight * (rate * (1 - rate) + weight / 4)) / (1 + weight)
    return max(min(centre - margin, rate), 0.0), min(max(centre + margin, rate), 1.0)


def _student_t(freedom: int) -> float:
    if freedom <= len(_T_FEW):
        return _T_FEW[freedom - 1]
    return _Z + 2.3723 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3
