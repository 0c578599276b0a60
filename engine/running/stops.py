"""How a replay, a budget or a reviewer stops an agent."""

from typing import NoReturn

from tracestore.engine.running.session import STOPPED, Session
from tracestore.events import Mismatch
from tracestore.recording.sources import Call


class Stopped(BaseException):
    """Ends the agent. It is no `Exception`, which frameworks would retry, or hand to the model as a tool's error.

    Some still swallow or disguise it. So the reason is in the log, and every later call raises this again.
    """

    def __str__(self) -> str:
        return "tracestore stopped the agent"


def how_to_allow(tool: str) -> str:
    """The advice that goes with the refusal of a real tool."""
    return f"To let it run, pass --allow {tool} or --live-tools"


def stop(session: Session, call: Call, reason: str, detail: str, nearest: int | None = None) -> NoReturn:
    """End a replay's agent at this call. The first stop in any process logs why."""
    if session.claim(STOPPED):
        call.crossing.log(Mismatch(call_id=call.crossing.call_id, reason=reason, detail=detail, nearest=nearest))
    raise Stopped
