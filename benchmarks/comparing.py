"""How often `compare` finds a regression, on simulated agents: `python -m benchmarks.comparing`."""

import random
from collections.abc import Callable

from tracestore.engine.analysis.comparison.decision import decide
from tracestore.engine.support.statistics import PassCount

TRIALS = 2000
RUNS = (1, 3, 5, 10, 30)

Rates = list[tuple[float, float]]
"""Each scenario's true pass rate, for the baseline and for the candidate."""


def _equal(rate: float, scenarios: int) -> Callable[[random.Random], Rates]:
    return lambda rng: [(rate, rate)] * scenarios


CASES: dict[str, Callable[[random.Random], Rates]] = {
    **{f"Equal: {count} at {rate:.0%}": _equal(rate, count) for count in (1, 20) for rate in (0.5, 0.7, 0.9)},
    "Equal: 20 at random rates": lambda rng: [(rate := rng.random(), rate) for _ in range(20)],
    "90% to 50%: 1": lambda rng: [(0.9, 0.5)],
    "90% to 50%: all of 20": lambda rng: [(0.9, 0.5)] * 20,
    "90% to 50%: 1, beside 19 at 100%": lambda rng: [(0.9, 0.5), *[(1, 1)] * 19],
    "90% to 50%: 1, beside 19 at 90%": lambda rng: [(0.9, 0.5), *[(0.9, 0.9)] * 19],
    "100% to 0%: 1, beside 20 at 100%": lambda rng: [(1, 0), *[(1, 1)] * 20],
    "100% to 0%: 1, beside 20 at 90%": lambda rng: [(1, 0), *[(0.9, 0.9)] * 20],
    "100% to 0%: 1, beside 20 at 50%": lambda rng: [(1, 0), *[(0.5, 0.5)] * 20],
}


def shares(case: str, runs: int, trials: int = TRIALS) -> tuple[float, float]:
    """Of the trials that find a regression, and of those that have too few runs to tell."""
    rng = random.Random(f"{case} {runs}")

    def draw(rate: float) -> PassCount:
        return PassCount(sum(rng.random() < rate for _ in range(runs)), runs)

    found = [decide([(draw(base), draw(candidate)) for base, candidate in CASES[case](rng)]) for _ in range(trials)]
    return sum(one.regression for one in found) / trials, sum(bool(one.undecided) for one in found) / trials


if __name__ == "__main__":
    print("| True pass rates, and scenarios |", " | ".join(map(str, RUNS)), "|\n|---|" + "--:|" * len(RUNS))
    for case in CASES:
        cells = [shares(case, runs) for runs in RUNS]
        texts = (f"{100 * found:.1f}" + f" ({100 * untold:.1f})" * bool(untold) for found, untold in cells)
        print(f"| {case} | {' | '.join(texts)} |", flush=True)
