"""What a campaign makes of one run."""

from collections.abc import Sequence

import msgspec

from tracestore.engine.scenarios.scenario import plain_faults
from tracestore.engine.verdicts.coverage.measurement import bins_hit
from tracestore.engine.verdicts.coverage.model import CoverageModel
from tracestore.engine.verdicts.invariants.builtin import Invariant
from tracestore.engine.verdicts.invariants.check import Unjudged, check
from tracestore.engine.verdicts.invariants.failure_key import FailureKey, failure_key, leading
from tracestore.engine.verdicts.invariants.strict_trace import StrictTrace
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


def assess(trace: Trace, invariants: Sequence[Invariant], model: CoverageModel) -> Assessment:
    strict, start = StrictTrace.of(trace), trace.start
    report = check(strict, invariants)
    fired = {(fault.target, fault.kind, fault.at_call) for fault in strict.faults}
    planned = plain_faults(scenario) if (scenario := trace.stored.scenario) else []
    unfired = [f"{on}:{one['kind']}" for on, one in planned if (on, one["kind"], one["at_call"]) not in fired]
    unmocked = sorted(call.tool for call in real_tool_calls(strict)) if strict.gaps else []
    cause = failure_key(strict, leading(report.violations)) if report.violations else None
    bins, unmeasured = bins_hit(model, strict)
    return Assessment(
        run_id=trace.id,
        agent=start.agent,
        ordinal=start.ordinal,
        trial=start.trial,
        seed=start.seed,
        scenario_id=start.scenario_id,
        terminal_reason=trace.terminal_reason,
        duration_ms=trace.duration_ms,
        violations=report.violations,
        cause=cause,
        unknown=report.unknown,
        bins=bins,
        unmeasured=unmeasured,
        faults_fired=len(fired),
        faults_unfired=unfired,
        unmocked=unmocked,
    )
