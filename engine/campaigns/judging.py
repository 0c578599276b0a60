"""What a campaign makes of one run."""

import re
from collections.abc import Sequence
from pathlib import Path

import tracestore
from tracestore.engine.campaigns.jobs import Cause, Outcome
from tracestore.engine.coverage.measuring import bins_hit
from tracestore.engine.coverage.model import CoverageModel
from tracestore.engine.invariants.builtin import Invariant
from tracestore.engine.invariants.checking import check
from tracestore.engine.invariants.evidence import Evidence
from tracestore.engine.scenarios.scenario import mocked_tools, plain_faults
from tracestore.events import Error
from tracestore.traces import Trace, Violation
from tracestore.traces.calls import is_uncaptured

OVER_BUDGET = "terminates_within_budget"

_FRAME = re.compile(r'File "(.*)", line (\d+)')
_OURS = (str(Path(tracestore.__file__).parent), str(Path(__file__).parents[1]))


def judge(trace: Trace, invariants: Sequence[Invariant], model: CoverageModel) -> Outcome:
    evidence, start = Evidence.of(trace), trace.start
    report = check(evidence, invariants)
    fired = {(fault.target, fault.kind, fault.at_call) for fault in evidence.faults}
    planned = plain_faults(scenario) if (scenario := trace.stored.scenario) else []
    unfired = [f"{on}:{one['kind']}" for on, one in planned if (on, one["kind"], one["at_call"]) not in fired]
    unseen = {call.tool for call in evidence.tool_calls if is_uncaptured(call)}
    unmocked = sorted(unseen.intersection(mocked_tools(scenario))) if unseen else []
    cause = cause_of(evidence, leading(report.violations)) if report.violations else None
    return Outcome(
        trace.id, start.agent, start.ordinal, start.trial, start.seed, start.scenario_id,
        trace.terminal_reason, trace.duration_ms, report.violations, cause, report.unknown,
        *bins_hit(model, evidence), len(fired), unfired, unmocked,
    )  # fmt: skip


def leading(violations: Sequence[Violation]) -> Violation:
    """Running out of a budget is most often the result of something else."""
    return next((violation for violation in violations if violation.invariant != OVER_BUDGET), violations[0])


def cause_of(trace: Trace, violation: Violation) -> Cause:
    name, seq = violation.invariant, violation.seq or 0
    if name == OVER_BUDGET:
        return Cause(name, "deadline" if is_hung(trace) else str(trace.terminal_reason))
    if isinstance(event := trace.events[seq], Error):
        return Cause(name, _crash(event))
    return Cause(name, next((call.tool for call in trace.tool_calls if seq in (call.seq, call.end_seq)), ""))


def is_hung(trace: Trace) -> bool:
    """The virtual clock ends a run as `timeout` too, but only the deadline leaves an error."""
    return trace.terminal_reason == "timeout" and trace.error is not None


def _crash(error: Error) -> str:
    if error.exception is None:
        return error.error
    places = [place for place in _FRAME.findall(error.traceback or "") if not place[0].startswith(_OURS)]
    return error.error.partition(":")[0] + (f" at {Path(places[-1][0]).name}:{places[-1][1]}" if places else "")
