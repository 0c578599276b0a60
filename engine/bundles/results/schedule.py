"""When snapshots fall, and from when a case counts."""

import math

from tracestore.errors import InputError

STANDARD, CANONICAL = PROFILES = ("standard", "canonical-2026")

INTERVAL_S = 900
"""The interval for publication."""

_OUTPUT_INTERVALS_MAX = 1000
_INTERVALS_MAX = 1_000_000


def snapshot_times_ms(budget_s: int, interval_s: float, *, for_outputs: bool = False) -> list[int]:
    """At 0 and at each interval below the budget, and then at the budget."""
    if for_outputs and (type(interval_s) is not int or interval_s < 1):
        raise InputError(f"the interval of the output files is a whole number of seconds, and not {interval_s}")
    if not 0.001 <= interval_s < math.inf:
        raise InputError(f"an interval is a millisecond at least, and not {interval_s} s")
    if budget_s > interval_s * (most := _OUTPUT_INTERVALS_MAX if for_outputs else _INTERVALS_MAX):
        shortest = math.ceil(budget_s / most) if for_outputs else math.ceil(1000 * budget_s / most) / 1000
        raise InputError(
            f"a budget of {budget_s:,} s has over {most:,} intervals of {interval_s:g} s: take {shortest:g} s or more"
        )
    return [*range(0, 1000 * budget_s, round(1000 * interval_s)), 1000 * budget_s]


def counts_from_ms(t_ms: int, budget_s: int, profile: str) -> int | None:
    """None if the case is skipped for being past the budget."""
    if profile == CANONICAL:
        return 1000 * min(t_ms // 1000, budget_s)
    return t_ms if t_ms <= 1000 * budget_s else None
