"""Give a replayed call its recorded decisions, or a fork's own, and ask nobody."""

from msgspec.structs import replace

from tracestore.engine.running.oversight.authority import as_approved, refusal
from tracestore.engine.running.replay.entries import CallEntry
from tracestore.engine.running.session import ABORTED, MCP_WRAPPER, Session, approved_flag
from tracestore.events import Decision
from tracestore.recording.boundary import RECORDED
from tracestore.recording.sources import Call, handed_on


def as_recorded(entry: CallEntry) -> list[Decision]:
    return [replace(decision, served_from=RECORDED) for decision in entry.decisions]


def log_decisions(session: Session, call: Call, entry: CallEntry, decisions: list[Decision]) -> None:
    assert entry.proposal is not None
    crossing, call_id = call.crossing, call.crossing.call_id
    proposed = crossing.proposal_events(replace(entry.proposal, proposal_id=call_id, call_id=call_id, seq=-1))
    for event in (*proposed, *(replace(decision, proposal_id=call_id, seq=-1) for decision in decisions)):
        crossing.log(event)
    if decisions and decisions[-1].verdict == "aborted":
        session.claim(ABORTED)
    if decisions and decisions[-1].verdict == "approved" and session.has(MCP_WRAPPER):
        session.claim(approved_flag(crossing.run.id, call_id))


def as_decided(call: Call, decisions: list[Decision]) -> Call:
    """The call to pass on to its tool, as it was approved. Raises unless the last decision approves it."""
    last = decisions[-1] if decisions else Decision(proposal_id="", verdict="rejected", note="it was never decided")
    if last.verdict != "approved":
        raise refusal(call.target, last)
    changed = [decision.args for decision in decisions if decision.args is not None]
    return as_approved(handed_on(call, is_approved=True, approved_args=changed[-1] if changed else None))
