"""What someone who reads a run should not miss, each at its event."""

from collections.abc import Iterable

from msgspec.structs import replace

from tracestore.engine.verdicts.findings import Finding
from tracestore.engine.verdicts.verdict import Verdict, distinct
from tracestore.events import Decision, Proposal
from tracestore.traces import Trace, Violation


def failings(trace: Trace, verdict: Verdict, violations: Iterable[Violation] = ()) -> list[Finding]:
    """Why the run failed, and then what else it missed or broke. What is at no event is put at the run's end."""
    last = (trace.end or trace.events[-1]).seq
    found = distinct([*verdict.findings, *verdict.lapses, *map(Finding.of, violations)])
    return [replace(one, seq=last) if one.seq is None else one for one in found]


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
