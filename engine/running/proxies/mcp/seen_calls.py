"""A call that a Python client has logged already. Only the wrapper's own policy has yet to see it.

Its decisions are logged on the client's call, from where a replay gives them again and a fork can change them.
"""

from typing import Any

from tracestore.capture.mcp_messages import SEEN
from tracestore.capture.mcp_questions import Resend, flow_of
from tracestore.dialects.neutral import dig
from tracestore.engine.running.session import RunSlot, Session, approved_flag
from tracestore.engine.running.session_runs import SessionRuns
from tracestore.recording.boundary import Crossing, Execute, PausedCall, RemoteCaller
from tracestore.recording.scope import Scope
from tracestore.recording.sources import Call, Handoff, inherited_policies
from tracestore.values import canonical, encode


def govern(
    scope: Scope,
    session: Session,
    mark: Any,
    tool: str,
    args: dict[str, Any],
    execute: Execute,
    caller: RemoteCaller,
) -> Any:
    """Make the call, if the wrapper has no policy or that allows it. `mark` is what the client said of the call."""
    # That of a recorded command is not among these. It is in the client's process too.
    if (policy := next(iter(inherited_policies(scope.run.sources)), None)) is None:
        return execute(None)
    paused, identity = scope.run.paused, canonical([SEEN, tool, encode(args)])
    run_id, call_id, handoff = dig(mark, "run"), dig(mark, "call"), Handoff()
    if run_id != scope.run.id:  # The client has opened a run of its own.
        scope = Scope(SessionRuns.of(session).open(RunSlot(run_id)))
    crossing = Crossing(scope, tool, args, execute, caller, is_metered=False)
    crossing.log_under(call_id, is_proposed=bool(dig(mark, "is_proposed")))
    if (plan := session.setup.plan) is not None:
        is_approved = session.has(approved_flag(run_id, call_id))
        handoff = Handoff(is_approved=is_approved, may_ask_reviewer=plan.point is not None)
    crossing.resumes = paused.pop(identity, None)

    def go_live(decided: Call) -> Any:
        changed = None if decided.args is args else decided.args
        approved = PausedCall(crossing.call_id, 0, went_live=True, sent=changed and encode(changed))
        try:
            result = execute(changed)
        except Resend:
            paused[identity] = approved
            raise
        if flow_of(result):
            paused[identity] = approved
        return result

    return policy.answer(Call("tool", tool, args, streams=False, crossing=crossing, handoff=handoff), go_live)
