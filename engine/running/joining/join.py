"""Join this process to the run that it was started in."""

import atexit
import builtins
import contextlib
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any

from tracestore.capture import mcp_messages, mocks
from tracestore.engine.running.joining.children import invite_children
from tracestore.engine.running.joining.invitation import invitation_in
from tracestore.engine.running.joining.startup.dormant import Start, check_writable, hide_proxy
from tracestore.engine.running.joining.tracebacks import drop_own_frames, hide_own_frames
from tracestore.engine.running.late_secrets import tell_supervisor
from tracestore.engine.running.servers import serve_requests_as_runs
from tracestore.engine.running.session import FLAG_PREFIX, MCP_WRAPPER, Session, attach
from tracestore.engine.running.session_log import SessionLog
from tracestore.engine.running.session_runs import SessionRuns
from tracestore.events import Stdio
from tracestore.events.lines import to_line
from tracestore.recording import scope
from tracestore.recording.failures import error_event
from tracestore.recording.scope import Scope
from tracestore.values import encode

CRASH = "crash.jsonl"
"""The file in the session's folder that holds the exception which last ended a process."""


_joined: list[Session | None] = []


def join(start: Start | None = None) -> Session | None:
    """Record all that this process does into the run that it was started in, if that is still going.

    `sitecustomize` gives the `start`. A process that did not run it joins from the present.
    """
    if not _joined:
        _joined.append(_join(start))
    return _joined[0]


def _join(start: Start | None) -> Session | None:
    invitation = invitation_in({scope.JOIN_VARIABLE: start.invitation} if start else os.environ)
    if invitation is None or not Path(invitation.folder).exists():
        return None
    if invitation.is_guard:
        from tracestore.engine.running.joining.guard import refuse_tools

        refuse_tools(invitation)
        return None
    session = attach(Path(invitation.folder))
    if start is None:
        check_writable(invitation.folder)
        hide_proxy()
    run = SessionRuns.of(session).open(invitation.slot or session.top)
    scope.ambient = Scope(run, invitation.parent, invitation.lane or (run.journal.tick(),), invitation.strand)
    atexit.register(run.leave_streams)
    if start is not None:
        start.last_things += [run.leave_streams, SessionLog.of(session).close]
        mocks.note_start(start.parent_pid, lambda flag: FLAG_PREFIX + flag in start.session_files)
    mcp_messages.wrapper_checks.append(lambda: session.has(MCP_WRAPPER))
    tell_supervisor(session, run.journal.redactor)
    invite_children()
    serve_requests_as_runs()
    _report_crashes(session)
    hide_own_frames()
    if session.setup.reads_from:
        from tracestore.engine.running.joining.file_reads import note_reads_in

        note_reads_in(session, session.setup.reads_from)
    with contextlib.suppress(AttributeError, ValueError):  # There may be no standard input.
        if sys.stdin.isatty():
            _log_typed_input(scope.ambient)
    return session


def _report_crashes(session: Session) -> None:
    """Leave an uncaught exception for the supervisor, which alone knows if this process's end is the command's."""
    earlier = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, stack: TracebackType | None) -> None:
        if SessionRuns.of(session).is_stopped:
            return  # The replay says why, and a traceback through the framework would bury that.
        with contextlib.suppress(Exception):
            assert scope.ambient is not None
            (session.folder / CRASH).write_bytes(to_line(error_event(error), scope.ambient.run.journal.redactor))
        earlier(kind, error, drop_own_frames(error) or stack)

    sys.excepthook = report


def _log_typed_input(here: Scope) -> None:
    """Log what the program reads from its terminal. The supervisor cannot, without also seeing its passwords."""

    def logging(read: Callable[..., str], ending: str = "") -> Callable[..., str]:
        @functools.wraps(read)
        def read_and_log(*args: Any) -> str:
            depth.append(read)
            try:
                text = read(*args)
            finally:
                depth.pop()
            if not depth and sys._getframe(1).f_globals.get("__name__") not in ("pdb", "cmd", "getpass"):
                here.run.journal.write(Stdio(stream="stdin", text=encode(text + ending)))
            return text

        return read_and_log

    depth: list[object] = []  # `input` calls `readline` when the output is no terminal.
    builtins.input = logging(builtins.input, "\n")
    vars(sys.stdin).update(read=logging(sys.stdin.read), readline=logging(sys.stdin.readline))
