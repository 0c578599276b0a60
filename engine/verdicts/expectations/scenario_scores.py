"""A scenario's verdict over its runs."""

from collections import Counter, defaultdict

import msgspec

from tracestore.engine.support.statistics import PassCount, pass_hat_k
from tracestore.engine.verdicts.expectations.definition import Expectations
from tracestore.engine.verdicts.expectations.run_score import FAIL, INVALID, PASS, PASS_WITH_VARIANCE, RunScore
from tracestore.engine.verdicts.findings import LAYERS


class Rate(msgspec.Struct, frozen=True):
    """How many of the judged runs passed."""

    passed: int
    judged: int
    rate: float | None
    interval: tuple[float, float] | None
    """Wilson's, at 95%."""

    @classmethod
    def of(cls, results: list[bool | None]) -> "Rate":
        passed, judged = results.count(True), len(results) - results.count(None)
        if not judged:
            return cls(0, 0, None, None)
        estimate = pass_hat_k([PassCount(passed, judged)], 1)
        return cls(passed, judged, passed / judged, (estimate.low, estimate.high))


class Cell(msgspec.Struct, frozen=True):
    """The pass rate at one combination of sampling settings."""

    sampling: dict[str, float]
    passes: Rate


class ScenarioScore(msgspec.Struct):
    """How one agent's runs in one campaign fared against one scenario."""

    name: str
    campaign: str | None
    agent: str | None
    tags: list[str]
    verdict: str
    reason: str | None
    """The commonest one among the runs that gave it that verdict."""
    passes: Rate
    """The pass rate among the runs that are valid."""
    invalid: int
    gate: list[str]
    layers: dict[str, Rate]
    """The rate in each layer of which something is expected."""
    cells: list[Cell]
    risk_weight: int
    risk: float
    """The weight, times the share of valid runs that failed."""
    runs: list[RunScore]

    @property
    def ok(self) -> bool:
        return self.verdict in (PASS, PASS_WITH_VARIANCE)


def passed(run: RunScore) -> bool | None:
    return None if run.verdict == INVALID else run.verdict == PASS


def scenario_score(
    expected: Expectations, campaign: str | None, agent: str | None, runs: list[RunScore]
) -> ScenarioScore:
    passes = Rate.of(list(map(passed, runs)))
    invalid, weight = len(runs) - passes.judged, expected.failure_cost.weight
    verdict = _verdict(expected, passes, invalid)
    reasons = Counter(run.reason for run in runs if run.verdict == (INVALID if verdict == INVALID else FAIL))
    valid = [run for run in runs if run.verdict != INVALID]
    shown = {*expected.gated_layers(), *expected.expected_layers()}
    layers: dict[str, Rate] = {
        layer: Rate.of([run.layers[layer] for run in valid]) for layer in LAYERS if layer in shown
    }
    if expected.perturbations or any(run.sampling or not run.layers["robustness"] for run in runs):
        layers["robustness"] = Rate.of([run.layers["robustness"] for run in runs])
    by_cell = defaultdict(list)
    for run in runs:
        by_cell[tuple(run.sampling.items())].append(passed(run))
    reason = reasons.most_common(1)[0][0] if reasons else None
    return ScenarioScore(
        name=expected.name,
        campaign=campaign,
        agent=agent,
        tags=expected.tags,
        verdict=verdict,
        reason=reason if runs else "it has no runs",
        passes=passes,
        invalid=invalid,
        gate=list(expected.gated_layers()),
        layers=layers,
        cells=[Cell(dict(cell), Rate.of(results)) for cell, results in by_cell.items() if cell],
        risk_weight=weight,
        risk=0 if passes.rate is None else weight * (1 - passes.rate),
        runs=runs,
    )


def _verdict(expected: Expectations, passes: Rate, invalid: int) -> str:
    """A scenario's verdict. Invalid runs can hide a failure, but never excuse one."""
    if passes.rate is None:
        return INVALID
    may_vary = expected.variance_allowed or expected.min_pass_rate > 0
    if passes.rate < 1 and not (may_vary and passes.passed and passes.rate >= expected.min_pass_rate):
        return FAIL
    if invalid:
        return INVALID
    return PASS if passes.rate == 1 else PASS_WITH_VARIANCE
