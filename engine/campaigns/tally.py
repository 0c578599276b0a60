"""What a campaign found, gathered run by run in memory that does not grow with their number."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from tracestore.engine.campaigns.assessment import Assessment
from tracestore.engine.support.statistics import K_MAX, PassCount, pass_hat_ks
from tracestore.engine.verdicts.coverage.measurement import Counts, Coverage
from tracestore.engine.verdicts.coverage.model import CoverageModel
from tracestore.engine.verdicts.invariants.check import Unjudged
from tracestore.engine.verdicts.invariants.failure_key import OVER_BUDGET, FailureKey, leading
from tracestore.traces import Violation

SHRUNK_MAX = 3

_CAUSES_MAX = 1000
_FLAKY_MAX = 100
_BYTES_PER_READ = 1 << 16

_encode = msgspec.json.Encoder().encode


class FailureGroup(msgspec.Struct):
    """The runs that failed for one cause. The example is the first of those with the fewest faults."""

    invariant: str
    subject: str
    detail: str
    run_id: str
    seed: int | None
    faults: int
    runs: int = 0


class FlakyScenario(msgspec.Struct):
    """A scenario of which some trials passed and some failed, with an example of each."""

    scenario_id: str | None
    seed: int | None
    successes: int
    trials: int
    passing_run: str
    failing_run: str


class AgentReport(msgspec.Struct, kw_only=True):
    """What a campaign found of one agent."""

    agent: str
    scenarios: int = 0
    runs: int = 0
    resumed: int = 0
    """How many of the runs were in the log already."""
    failed: int = 0
    unjudged: int = 0
    unknown: list[Unjudged] = []
    """One example for each invariant that could not judge a run."""
    coverage: Coverage
    closed_after: int | None = None
    """How many scenarios it took to hit every bin."""
    unreachable: dict[str, list[str]] = {}
    """Holes that directed search sees no way to."""
    failures: list[FailureGroup] = []
    flaky_scenarios: int = 0
    flaky: list[FlakyScenario] = []
    pass_hat_k: dict[str, float] = {}
    pass_hat_k_interval: dict[str, tuple[float, float]] = {}
    faults_fired: int = 0
    faults_unfired: dict[str, int] = {}
    """Planned faults that never fired, as `tool:kind`."""
    unmocked: list[str] = []
    """Tools that were to be mocked, and really ran, since they are not captured."""
    planned: int = 0
    """How many scenarios were asked for."""

    @property
    def is_untouched(self) -> bool:
        """Whether faults were planned, and not one fired."""
        return bool(self.faults_unfired) and not self.faults_fired

    @property
    def is_inconclusive(self) -> bool:
        return bool(self.unjudged or self.coverage.unknown or self.is_untouched or self.unmocked)


class Tally:
    """Builds one agent's report from the trials of each scenario, which it must be given in order."""

    def __init__(self, agent: str, model: CoverageModel) -> None:
        self._counts, self._bins = Counts(model), len(model.bins)
        self._causes: dict[FailureKey, FailureGroup] = {}
        self._unknown: dict[str, Unjudged] = {}
        self._trials: Counter[PassCount] = Counter()
        self._unfired: Counter[str] = Counter()
        self.so_far = AgentReport(agent=agent, coverage=self._counts.report())

    def add(self, trials: list[Assessment]) -> None:
        report, passing, failing = self.so_far, [], []
        report.scenarios += 1
        report.runs += len(trials)
        for assessment in trials:
            self._counts.add(assessment.run_id, assessment.bins, assessment.unmeasured)
            report.faults_fired += assessment.faults_fired
            for fault in assessment.faults_unfired:
                self._unfired[fault] += 1
            if assessment.unmocked:
                report.unmocked = sorted({*report.unmocked, *assessment.unmocked})
            for unjudged in assessment.unknown:
                self._unknown.setdefault(unjudged.invariant, unjudged)
            report.unjudged += bool(assessment.unknown)
            if assessment.cause:
                failing.append(assessment.run_id)
                self._add_failure(assessment.cause, assessment)
            elif not assessment.unknown:
                passing.append(assessment.run_id)
        report.failed += len(failing)
        if judged := len(passing) + len(failing):
            self._trials[PassCount(len(passing), judged)] += 1
        if passing and failing:
            report.flaky_scenarios += 1
            if len(report.flaky) < _FLAKY_MAX:
                flaky = FlakyScenario(
                    scenario_id=trials[0].scenario_id,
                    seed=trials[0].seed,
                    successes=len(passing),
                    trials=judged,
                    passing_run=passing[0],
                    failing_run=failing[0],
                )
                report.flaky.append(flaky)
        if report.closed_after is None and self._counts.hit == self._bins:
            report.closed_after = report.scenarios

    def _add_failure(self, cause: FailureKey, assessment: Assessment) -> None:
        if cause not in self._causes and len(self._causes) >= _CAUSES_MAX:
            cause = FailureKey(cause.invariant, "")
        known = self._causes.get(cause)
        if known is None or assessment.faults_fired < known.faults:
            known = self._causes[cause] = FailureGroup(
                invariant=cause.invariant,
                subject=cause.subject,
                detail=leading(assessment.violations).detail,
                run_id=assessment.run_id,
                seed=assessment.seed,
                faults=assessment.faults_fired,
                runs=known.runs if known else 0,
            )
        known.runs += 1

    def report(self) -> AgentReport:
        report, trials = self.so_far, list(self._trials.elements())
        estimates = pass_hat_ks(trials, K_MAX)
        report.pass_hat_k = {k: estimate.value for k, estimate in estimates.items()}
        report.pass_hat_k_interval = {k: (estimate.low, estimate.high) for k, estimate in estimates.items()}
        report.coverage, report.unknown = self._counts.report(), list(self._unknown.values())
        report.failures = sorted(self._causes.values(), key=lambda failure: -failure.runs)
        report.faults_unfired = dict(self._unfired.most_common())
        return report


class CampaignReport:
    """What a campaign found. `agents` has a report for each agent, and the other members are over all of them."""

    def __init__(self, campaign: str, model: CoverageModel) -> None:
        self.campaign = campaign
        self.agents: list[AgentReport] = []
        self.other_runs = 0
        """How many runs the campaign held already that are no part of this report, such as another agent's."""
        self._model = model
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the report.

    def __del__(self) -> None:
        self._spool.close()

    def add(self, trials: list[Assessment]) -> None:
        self._spool.write(_encode(trials) + b"\n")

    @property
    def runs(self) -> int:
        return sum(agent.runs for agent in self.agents)

    @property
    def resumed(self) -> int:
        """How many of the runs were reused from the log."""
        return sum(agent.resumed for agent in self.agents)

    @property
    def ok(self) -> bool:
        return not any(agent.failed or agent.is_inconclusive for agent in self.agents)

    @property
    def coverage(self) -> Coverage:
        return Counts.joined(self._model, [agent.coverage for agent in self.agents])

    def failures_to_shrink(self, count: int = SHRUNK_MAX) -> list[FailureGroup]:
        """The first `count` causes of failure, each with a `run_id` and an `invariant` to give to `shrink`."""
        failures = [failure for agent in self.agents for failure in agent.failures]
        # Budgets come last, since those failures are often only tight budgets.
        return sorted(failures, key=lambda failure: failure.invariant == OVER_BUDGET)[:count]

    def scenarios(self) -> Iterator[list[Assessment]]:
        """The trials of each scenario, in order."""
        decode: Any = msgspec.json.Decoder(list[Assessment]).decode
        position = 0
        while True:
            self._spool.seek(position)  # Another reader may have moved it meanwhile.
            if not (lines := self._spool.readlines(_BYTES_PER_READ)):
                return
            position += sum(map(len, lines))
            yield from map(decode, lines)

    def violations(self) -> Iterator[Violation]:
        return (found for trials in self.scenarios() for assessment in trials for found in assessment.violations)
