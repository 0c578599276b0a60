"""What someone who reads a run should not miss, each at its event."""

from collections.abc import Iterable

from msgspec.structs import replace

from tracestore.engine.verdicts.expectations import logged_expectations
from tracestore.engine.verdicts.expectations.suite import Suite
from tracestore.engine.verdicts.findings import Finding
from tracestore.errors import InputError
from tracestore.events import Decision, Proposal
from tracestore.store import Store
from tracestore.traces import Trace, Violation


def failings(store: Store, trace: Trace, violations: Iterable[Violation], suite: "Suite | None") -> list[Finding]:
    """What the run's scenario expected and did not get, and then the invariants that it broke."""
    misses = _misses(store, trace, suite) if suite or logged_expectations(trace) else []
    return misses + list(map(Finding.of, violations))


def _misses(store: Store, trace: Trace, suite: "Suite | None") -> list[Finding]:
    from tracestore.engine.verdicts.expectations.report import score  # It imports pydantic.

    last = (trace.end or trace.events[-1]).seq
    try:
        scenarios = score(store, suite, [trace.id]).scenarios
    except InputError as error:  # The run can still be read.
        return [Finding(str(error), last, layer="unknown")]
    misses = (miss for scenario in scenarios for run in scenario.runs for miss in run.misses)
    return [replace(miss, seq=last) if miss.seq is None else miss for miss in misses]


def faults_and_decisions(trace: Trace) -> list[Finding]:
    """The injected faults, and the last decision on each proposal, but for approvals that nobody had to wait for."""
    found = [Finding(f"{one.kind} injected into {one.target}", one.seq, layer="fault") for one in trace.faults]
    actions = {proposal.proposal_id: proposal.action for proposal in trace.of_type(Proposal)}
    last_decisions = {decision.proposal_id: decision for decision in trace.of_type(Decision)}
    for proposal_id, decision in last_decisions.items():
        if decision.verdict != "approved" or decision.by:
            found.append(Finding(_described(decision, actions.get(proposal_id)), decision.seq, layer="decision"))
    return found


def _described(decision: Decision, action: str | None) -> str:
    text = f"{decision.verdict} {action}" if action else decision.verdict
    if decision.args is not None:
        text += " with changes"
    if decision.by:
        text += f" by {decision.by}"
    return f"{text}: {decision.note}" if decision.note else text
