"""What a campaign makes of one run."""

from collections.abc import Sequence

from tracestore.engine.campaigns.jobs import Outcome
from tracestore.engine.scenarios.scenario import mocked_tools, plain_faults
from tracestore.engine.verdicts.coverage.measurement import bins_hit
from tracestore.engine.verdicts.coverage.model import CoverageModel
from tracestore.engine.verdicts.invariants.builtin import Invariant
from tracestore.engine.verdicts.invariants.check import check
from tracestore.engine.verdicts.invariants.failure_key import failure_key, leading
from tracestore.engine.verdicts.invariants.strict_trace import StrictTrace
from tracestore.traces import Trace
from tracestore.traces.calls import is_uncaptured


def judge(trace: Trace, invariants: Sequence[Invariant], model: CoverageModel) -> Outcome:
    strict, start = StrictTrace.of(trace), trace.start
    report = check(strict, invariants)
    fired = {(fault.target, fault.kind, fault.at_call) for fault in strict.faults}
    planned = plain_faults(scenario) if (scenario := trace.stored.scenario) else []
    unfired = [f"{on}:{one['kind']}" for on, one in planned if (on, one["kind"], one["at_call"]) not in fired]
    unseen = {call.tool for call in strict.tool_calls if is_uncaptured(call)}
    unmocked = sorted(unseen.intersection(mocked_tools(scenario))) if unseen else []
    cause = failure_key(strict, leading(report.violations)) if report.violations else None
    return Outcome(
        trace.id, start.agent, start.ordinal, start.trial, start.seed, start.scenario_id,
        trace.terminal_reason, trace.duration_ms, report.violations, cause, report.unknown,
        *bins_hit(model, strict), len(fired), unfired, unmocked,
    )  # fmt: skip
