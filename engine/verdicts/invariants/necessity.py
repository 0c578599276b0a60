"""What a stored run declared, and whether it kept to its level."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from tracestore.engine.verdicts.invariants.levels import verify
from tracestore.errors import InputError, Unknown
from tracestore.events import Decision, Proposal
from tracestore.recording.grounds import GROUNDS, LEVEL, NO_GROUNDS, Grounds, as_level
from tracestore.traces import ToolCall, Trace, Violation


def declared_level(trace: Trace) -> int | None:
    try:
        return as_level(trace.tags.get(LEVEL))
    except InputError as error:
        raise Unknown(str(error)) from None


def calls_with_grounds(trace: Trace) -> Iterator[tuple[ToolCall, Grounds]]:
    """Each tool call, with the grounds that the agent had last stated."""
    stated = [state for state in trace.states if state.label == GROUNDS][::-1]
    proposals = {proposal.call_id: proposal for proposal in trace.of_type(Proposal)}
    grounds = NO_GROUNDS
    for call in trace.tool_calls:
        while stated and stated[-1].seq < call.seq:
            try:
                grounds = msgspec.convert(stated.pop().data or {}, Grounds)
            except msgspec.ValidationError as error:
                raise Unknown(f"its grounds cannot be read: {error}") from None
        proposal = proposals.get(call.resumes or call.call_id)
        yield call, replace(grounds, actor=proposal.actor, confidence=proposal.confidence) if proposal else grounds


def meets_necessity_level(trace: Trace) -> Violation | None:
    """Every call that ran passes the verification of the run's level, or was approved by a reviewer where it may be."""
    if (level := declared_level(trace)) is None:
        return None
    decisions = {decision.proposal_id: decision for decision in trace.of_type(Decision)}
    for asked in trace.model_calls if level == 0 else ():
        if asked.call_id not in decisions:
            return Violation("a model was asked, and level 0 allows none", asked.seq)
    if level and trace.origin == "imported" and not any(state.label == GROUNDS for state in trace.states):
        raise Unknown("the source did not record the grounds of its proposals")
    for call, grounds in calls_with_grounds(trace):
        objection = verify(level, grounds, model_used=False)
        if objection is None or objection.then == "refer" or call.decision not in (None, "approved"):
            continue
        decision = decisions.get(call.resumes or call.call_id)
        # At level 3 it is the user who confirms, and no agent can stand in for them.
        is_reviewed = decision and decision.by and not decision.timed_out and not (level == 3 and decision.by_agent)
        if objection.then == "reject" or not is_reviewed:
            return Violation(f"{call.tool} ran at level {level}, though {objection.why}", call.seq)
    return None
