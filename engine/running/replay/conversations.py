"""A stand-in for the conversations that a provider keeps.

The real one holds the turns after a fork's point, and a live request would add to it. So such a request is sent with
its history and without the conversation's id. What the conversation held before the recording began is not known.
"""

import hashlib
import os
from pathlib import Path
from threading import get_ident
from typing import Any

from tracestore.dialects import Dialect, error_text, sse
from tracestore.dialects.neutral import Body, Threading
from tracestore.engine.running.plan import Plan
from tracestore.engine.running.replay.packed_runs import SessionRecordings
from tracestore.engine.running.session import Session
from tracestore.traces import ModelCall
from tracestore.values import canonical, decode
from tracestore.values.redaction import restored

_Exchange = tuple[Body, Body]
"""A request that stands alone, and its reply. Together they are all of a conversation."""


def kept_conversation(dialect: Dialect | None, request: Any) -> Any:
    """The id of the conversation that the provider would add this request to, if any."""
    return dialect.threading.kept(request) if dialect and dialect.threading else None


class Conversations:
    """The stand-ins. Each one's latest live exchange is a file in the session, for any process to go on from."""

    def __init__(self, session: Session, plan: Plan) -> None:
        self._session = session
        self._plan = plan

    def detached(self, dialect: Dialect, request: Body) -> Body:
        """The request with the history so far, in place of the id of its conversation."""
        if dialect.threading is None or not (name := dialect.threading.kept(request)):
            return request
        try:
            latest = tuple(sse.read_json(self._file(name).read_bytes()))
        except FileNotFoundError:
            return _following(dialect.threading, self._as_replayed(dialect.threading, name), request)
        return _following(dialect.threading, latest, request)

    def add(self, name: Any, sent: Body, reply: Any) -> None:
        """Note a live exchange, unless it failed."""
        if isinstance(reply, dict) and not error_text(reply):
            draft = self._session.folder / f"draft-{os.getpid()}-{get_ident()}"
            draft.write_bytes(sse.write_json([sent, reply]))
            draft.replace(self._file(name))

    def _file(self, name: Any) -> Path:
        return self._session.folder / f"conversation-{hashlib.sha256(canonical(name)).hexdigest()}"

    def _as_replayed(self, threading: Threading, name: Any) -> _Exchange | None:
        """The conversation as the calls that were answered from the log left it."""
        latest = None
        for call in self._replayed():
            if (
                threading.kept(call.settings()) == name
                and isinstance(call.response, dict)
                and not (call.error or call.operation)
            ):
                sent = decode(restored(call.sent or call.request))
                # A parent that is itself a fork sent its history whole already.
                whole = _following(threading, latest, sent) if threading.kept(sent) else sent
                latest = whole, decode(restored(call.response))
        return latest

    def _replayed(self) -> list[ModelCall]:
        point = self._plan.point
        if point is None or self._plan.live_model:
            return []
        traces = SessionRecordings.of(self._session).by_id.values()
        timed = [(trace.events[call.seq].clock, call) for trace in traces for call in trace.model_calls]
        return [call for clock, call in sorted(timed, key=lambda pair: pair[0]) if clock < point.clock]


def _following(threading: Threading, latest: _Exchange | None, request: Body) -> Body:
    whole = threading.rejoin(*latest, request) if latest else request
    return {key: value for key, value in whole.items() if key != threading.kept_in}
