"""Proposals joined to their decisions, and what a source says of its own failure."""

from typing import Any

import msgspec

from tracestore.dialects.neutral import dig
from tracestore.events import Decision, Proposal, State
from tracestore.events.oversight import ANSWERED
from tracestore.traces.calls import ToolCall
from tracestore.traces.trace import Trace
from tracestore.values import canonical

EXPLANATION = "failure.explanation"
"""The label of the state in which a source says why its run failed."""

_SENT_BACK = ("retry", "question")


class JoinedProposal(msgspec.Struct, gc=False):
    """A proposal, with its call and all that was decided on it."""

    proposal: Proposal
    call: ToolCall | None
    decisions: list[Decision]
    made_good: bool = False
    """It was not approved, and a later proposal for the same thing was."""

    @property
    def last(self) -> Decision | None:
        return self.decisions[-1] if self.decisions else None

    @property
    def verdict(self) -> str | None:
        return self.decisions[-1].verdict if self.decisions else None

    @property
    def is_refused(self) -> bool:
        """Whether it was decided on, and has not been let through."""
        return self.verdict not in ("approved", ANSWERED, None)

    @property
    def args(self) -> Any:
        return self.call.asked if self.call and self.proposal.args is None else self.proposal.args

    @property
    def held(self) -> bool:
        reviewed = (one.verdict in ("pending", "delegated") or one.by or one.timed_out for one in self.decisions)
        return self.proposal.via is not None or any(reviewed)


def join_proposals(trace: Trace) -> list[JoinedProposal]:
    """The proposals of a trace in stored form, each with its call and decisions."""
    if not (proposals := trace.of_type(Proposal)):
        return []
    calls: dict[str | None, ToolCall] = {call.call_id: call for call in trace.tool_calls}
    calls |= {call.resumes: call for call in trace.tool_calls if call.resumes}
    found = {one.proposal_id: JoinedProposal(one, calls.get(one.call_id), []) for one in proposals}
    for decision in trace.of_type(Decision):
        if joined := found.get(decision.proposal_id):
            joined.decisions.append(decision)
    approved: dict[str, set[bytes]] = {}
    for joined in reversed(found.values()):
        action, args = joined.proposal.action, canonical(joined.args)
        if joined.verdict == "approved":
            approved.setdefault(action, set()).add(args)
        elif action in approved:  # One that was sent back is meant to return with other arguments.
            joined.made_good = joined.verdict in _SENT_BACK or args in approved[action]
    return list(found.values())


def stated_explanation(trace: Trace) -> State | None:
    """The last state in which the source says why its run failed, and names a kind of failure."""
    told = (state for state in reversed(trace.states) if state.label == EXPLANATION)
    return next((state for state in told if isinstance(dig(state.data, "explanation", "kind"), str)), None)
