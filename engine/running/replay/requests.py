"""The requests that a recorded server was sent, and which of them a replay has to send again."""

from typing import NamedTuple

from tracestore.engine.running.replay.entries import is_inside
from tracestore.events import Effect, Request, Response
from tracestore.events.gaps import SERVE
from tracestore.traces import Trace


class RecordedRequest(NamedTuple):
    """A request, from the stored form of its run."""

    run_id: str
    request: Request
    leaves_after: int | None
    """How many bytes of the response the client took, if it left before the end."""
    duration_s: float


def recorded_requests(recordings: dict[str, Trace]) -> list[RecordedRequest]:
    """The requests of these runs, in the order in which they began."""
    found = []
    for trace in sorted(recordings.values(), key=lambda trace: trace.start.clock):
        if requests := trace.rare(Request):
            left = [one.size for one in trace.rare(Response) if one.unfinished and trace.terminal_reason != "error"]
            found.append(
                RecordedRequest(trace.id, requests[-1], left[0] if left else None, (trace.duration_ms or 0) / 1e3)
            )
    return found


def requests_to_send(recordings: dict[str, Trace], run_id: str, *, with_earlier: bool = False) -> list[RecordedRequest]:
    """Those from outside that are inside the replayed run, or that it is inside, and perhaps all before them."""
    requests = [one for one in recorded_requests(recordings) if not one.request.is_own]
    chosen = [
        one
        for one in requests
        if is_inside(recordings, one.run_id, run_id) or is_inside(recordings, run_id, one.run_id)
    ]
    return requests[: requests.index(chosen[-1]) + 1] if chosen and with_earlier else chosen


def was_serving(trace: Trace) -> bool:
    """Whether a command's run may have gone on until it was told to stop. A replay of a server then has to be too."""
    return trace.terminal_reason in ("aborted", "incomplete") or any(one.kind == SERVE for one in trace.rare(Effect))
