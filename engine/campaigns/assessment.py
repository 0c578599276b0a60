"""What a campaign makes of one run."""

from collections.abc import Callable

import msgspec

from tracestore.engine.running.replay.packed_runs import stored_lines
from tracestore.engine.scenarios.scenario import plain_faults
from tracestore.engine.verdicts.coverage.measurement import BinsHit, bins_hit
from tracestore.engine.verdicts.invariants.check import Unjudged
from tracestore.engine.verdicts.invariants.failure_key import FailureKey, failure_key, leading
from tracestore.engine.verdicts.invariants.strict_trace import StrictTrace
from tracestore.engine.verdicts.keeper import RuleKeeper
from tracestore.engine.verdicts.rules import AS_LOGGED, Rules
from tracestore.engine.verdicts.verdict import Verdict, judge
from tracestore.events import Event
from tracestore.prices.book import Prices
from tracestore.traces import Trace, Violation
from tracestore.traces.gaps import real_tool_calls


class Assessment(msgspec.Struct, array_like=True, gc=False):
    """A run as a campaign judges it. All of it can be computed again from the log."""

    run_id: str
    agent: str | None
    ordinal: int | None
    trial: int | None
    seed: int | None
    scenario_id: str | None
    terminal_reason: str | None
    duration_ms: float | None
    violations: list[Violation]
    cause: FailureKey | None
    unknown: list[Unjudged]
    bins: list[int]
    unmeasured: dict[str, str]
    faults_fired: int
    faults_unfired: list[str]
    unmocked: list[str]
    """Tools that the scenario mocks, and that really ran, since they are not captured."""
    lines: bytes = b""
    """The run's events as they were logged, if its assignment `keeps_lines`."""


class Assessor:
    """Holds an assignment's runs to its rules, and logs what a later reader needs to give the same verdicts."""

    def __init__(
        self, rules: Rules, write: Callable[[Trace, Event], Event], prices: Prices, *, keeps_lines: bool
    ) -> None:
        self._prices = prices
        self._keeper, self._model, self._keeps_lines = RuleKeeper(rules, write), rules.spec.model, keeps_lines

    def __call__(self, trace: Trace) -> Assessment:
        trace._prices = self._prices  # It may have come straight from its writer, and not through the store.
        strict = StrictTrace.of(trace)
        hits = bins_hit(self._model, strict.copy() if self._keeper.python_groups else strict)
        kept = self._keeper.keep(strict, hits=hits)
        assessment = _assessment(trace, strict, judge(kept, AS_LOGGED), hits)
        assessment.lines = stored_lines(kept) if self._keeps_lines else b""
        return assessment


def _assessment(trace: Trace, strict: StrictTrace, verdict: Verdict, hits: BinsHit) -> Assessment:
    start, violations = trace.start, verdict.violations
    fired = {(fault.target, fault.kind, fault.at_call) for fault in strict.faults}
    planned = plain_faults(scenario) if (scenario := trace.stored.scenario) else []
    unfired = [f"{on}:{one['kind']}" for on, one in planned if (on, one["kind"], one["at_call"]) not in fired]
    unmocked = sorted(call.tool for call in real_tool_calls(strict)) if strict.gaps else []
    cause = failure_key(strict, leading(violations)) if violations else None
    bins, unmeasured = hits
    return Assessment(
        run_id=trace.id,
        agent=start.agent,
        ordinal=start.ordinal,
        trial=start.trial,
        seed=start.seed,
        scenario_id=start.scenario_id,
        terminal_reason=trace.terminal_reason,
        duration_ms=trace.duration_ms,
        violations=violations,
        cause=cause,
        unknown=list(verdict.unknown),
        bins=bins,
        unmeasured=unmeasured,
        faults_fired=len(fired),
        faults_unfired=unfired,
        unmocked=unmocked,
    )
