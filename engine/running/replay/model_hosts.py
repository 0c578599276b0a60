"""Which hosts a live model call may reach from a sandbox.

Code that the model invents may make a request that looks like a model call, and is captured as one.
"""

import threading
from collections.abc import Iterable
from urllib.parse import urlsplit

from tracestore.capture.connections import Address, refusal
from tracestore.capture.sandbox_network import listens_inside
from tracestore.engine.running.replay.packed_runs import SessionRecordings
from tracestore.engine.running.session import Session
from tracestore.errors import ToolError
from tracestore.events import Effect, ModelCalled
from tracestore.recording.sources import Call
from tracestore.traces import Trace

_FIRST_LIVE_CALL = "first-live-call"
_lock = threading.Lock()


def admit(session: Session, call: Call) -> None:
    """Fail the call as a refused connection, unless it goes where the recording's or the first live one did."""
    if session.setup.sandbox != "closed":
        return
    address, run = _address(call.crossing.url), call.crossing.run
    with _lock:
        # Nothing is invented before the model has been asked. And the proxy leads only where it did at the start.
        is_first = session.claim(_FIRST_LIVE_CALL) if call.target == "model" else not session.has(_FIRST_LIVE_CALL)
        if is_first or not session.is_inside:
            run.claim(f"model at {address.key}")
    reach = session.setup.reach
    recordings = SessionRecordings.of(session).by_id.values()
    is_known = run.has(f"model at {address.key}") or address.key in _recorded(recordings)
    if not (is_known or listens_inside(address) or (reach and reach.allows(address.host, address.port))):
        call.crossing.log(Effect(kind="refused", target=str(address)))
        raise ToolError(refusal(address))


def _recorded(traces: Iterable[Trace]) -> set[str]:
    return {_address(url).key for url in {call.url for trace in traces for call in trace.of_type(ModelCalled)} if url}


def _address(url: str) -> Address:
    parts = urlsplit(url)
    return Address.of_url(parts.scheme, parts.hostname or "", parts.port)
