"""Hand a replayed server its recorded requests, one at a time, and then have it stopped.

They are given to the app itself. Over a socket, one could reach the real server, where there is no sandbox.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from tracestore.engine.running.replay.entries import entries_of
from tracestore.engine.running.replay.packed_runs import SessionRecordings
from tracestore.engine.running.replay.pool import taken_flag
from tracestore.engine.running.replay.requests import RecordedRequest, recorded_requests, requests_to_send, was_serving
from tracestore.engine.running.servers.messages import Body, Scrubber, to_send
from tracestore.engine.running.servers.served import Served, start_apart
from tracestore.engine.running.session import ASKED_BY_COMMAND, PLAYED, PLAYING, STOPPED, Session
from tracestore.engine.running.session_log import SessionLog
from tracestore.events import Mismatch, Request
from tracestore.recording import scope

_POLL_S = 0.05
_OTHER_SERVER_S = 3.0
_QUIET_S = 3.0
_PATIENCE_S = 60.0
_DEBUGGERS = ("pdb", "pydevd")


class Played(NamedTuple):
    """A recorded request on its way to the app."""

    request: Request
    body: bytes
    leaves_after: int | None
    """How many bytes of the response the client took, if it left before the end."""
    begin: Callable[[], Served]


def counterpart(session: Session, head: Request) -> RecordedRequest | None:
    """The recorded request for one that the command has sent to itself."""
    line = Scrubber(SessionLog.of(session).redactor()).request(head, Body()).line
    requests = recorded_requests(SessionRecordings.of(session).by_id)
    return next((one for one in requests if one.request.line == line and session.claim(_flag(one))), None)


def _flag(recorded: RecordedRequest) -> str:
    return f"{recorded.run_id}-sent"


class Player:
    """Of all the command's servers and workers, the first to start one plays every request."""

    def __init__(
        self, session: Session, begin: Callable[[Callable[[], Request], str], Served], send: Callable[[Played], None]
    ) -> None:
        assert session.setup.plan is not None
        self._session, self._plan, self._begin, self._send = session, session.setup.plan, begin, send
        self._recordings = SessionRecordings.of(session).by_id
        self._target = self._recordings[self._plan.run_id]
        with_earlier = self._plan.after_earlier_requests
        self._requests = requests_to_send(self._recordings, self._plan.run_id, with_earlier=with_earlier)

    def start(self, port: int | None, *, is_fallback: bool) -> None:
        """A server at another port than the recorded one gives way to one that may yet start there."""
        is_elsewhere = port and self._requests and self._requests[0].request.port not in (port, None)
        delay_s = _OTHER_SERVER_S if is_fallback or is_elsewhere else 0
        if self._requests or (was_serving(next(iter(self._recordings.values()))) and not is_fallback):
            start_apart(threading.Thread(target=self._play, args=[delay_s], name="tracestore-replay", daemon=True))

    def _play(self, delay_s: float) -> None:
        time.sleep(delay_s)
        session = self._session
        if not session.claim(PLAYING):
            return
        try:
            for recorded in self._requests:
                if not session.has(STOPPED) and session.claim(_flag(recorded)):
                    self._play_one(recorded)
            is_answered = self._requests and (self._target.rare(Request) or not self._target.command)
            if not (is_answered or session.has(STOPPED)):
                self._await_own_calls()
        finally:
            # With no request to send, this may be an agent's own server, in a run that was interrupted.
            if is_over := bool(self._requests) or not session.has(ASKED_BY_COMMAND):
                session.claim(PLAYED)
        while is_over and session.folder.exists():
            time.sleep(_POLL_S)
        if is_over:  # The supervisor's signal has reached only the script that started this server.
            os.kill(os.getpid(), signal.SIGTERM)

    def _play_one(self, recorded: RecordedRequest) -> None:
        begun: list[Served] = []

        def begin() -> Served:
            begun.append(self._begin(lambda: recorded.request, recorded.run_id))
            return begun[0]

        def send() -> None:
            self._send(Played(*to_send(recorded.request), recorded.leaves_after, begin))
            begun[0].has_ended.wait()

        start_apart(sender := threading.Thread(target=send, name="tracestore-request", daemon=True))
        patience_s = recorded.duration_s + _PATIENCE_S
        sender.join(None if self._plan.asks_model or self._plan.runs_tools else patience_s)
        if any(name in sys.modules for name in _DEBUGGERS):
            sender.join()
        if sender.is_alive() and scope.ambient and self._session.claim(STOPPED):
            detail = f"the app had not answered {recorded.request.line} after {patience_s:.0f} seconds"
            scope.ambient.log(Mismatch(reason="limit", detail=detail))

    def _await_own_calls(self) -> None:
        """Wait while the server still makes calls that no request has caused, as workers do when they start."""
        flags = [taken_flag(one) for one in entries_of(self._target) if one.kind != "reading"]
        deadline = time.monotonic() + _QUIET_S
        while flags and time.monotonic() < deadline:
            time.sleep(_POLL_S)
            if len(left := [flag for flag in flags if not self._session.has(flag)]) < len(flags):
                flags, deadline = left, time.monotonic() + _QUIET_S
