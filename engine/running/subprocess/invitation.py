"""How a process finds the run that it is part of, joins it, and passes the invitation on to its own children."""

import atexit
import builtins
import contextlib
import functools
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from types import TracebackType
from typing import Any

import msgspec

from tracestore.capture import mcp_results
from tracestore.capture.imports import when_imported
from tracestore.capture.seams import Plan, capturing, seam
from tracestore.engine.running.proxies.variables import hide, passed_on
from tracestore.engine.running.session import ChildRunFactory, RunSlot, Session, Setup, attach
from tracestore.events import Gap, ModelCalled, Stdio
from tracestore.events.lines import to_line
from tracestore.events.vocabulary import Lane, Strand
from tracestore.recording import scope
from tracestore.recording.failures import error_event
from tracestore.recording.scope import JOIN_VARIABLE, Scope
from tracestore.values import encode

CRASH = "crash.jsonl"
MCP_WRAPPER = "mcp-wrapper"
PROXIED_CALL = "proxied-call"
"""The flag of a run in which the proxy has seen a model call."""

_NOTES = "unjoined.jsonl"  # sitecustomize.py writes it, and cannot import this name.
# MCP clients start servers with only PATH and a few more variables. Nothing can ever be found under this entry.
_PATH_ENTRY = "/dev/null/tracestore"
_LENT = ("tracestore", "tracestore.engine", "msgspec", "zstandard")


class Invitation(msgspec.Struct, frozen=True):
    folder: str
    origins: dict[str, str] = {}
    slot: RunSlot | None = None
    parent: str | None = None
    lane: Lane = ()
    strand: Strand = ()


class _Note(msgspec.Struct, frozen=True):
    """What a Python that could not join says of itself."""

    python: str
    reason: str
    connects: bool


def inviting(session: Session, environment: Mapping[str, str]) -> dict[str, str]:
    """`environment`, changed so that every Python process that has it joins the run, and uses its store."""
    return _joining(session, environment) | {"TRACESTORE_DIR": session.setup.store}


def _joining(session: Session, environment: Mapping[str, str]) -> dict[str, str]:
    origins = {name: str(import_module(name).__file__) for name in _LENT}
    path = uninvited(environment)["PATH"]
    startup = str(Path(__file__).with_name("startup"))
    return {
        **environment,
        JOIN_VARIABLE: msgspec.json.encode(Invitation(str(session.inner_folder), origins)).decode(),
        "PYTHONPATH": os.pathsep.join(filter(None, [startup, environment.get("PYTHONPATH")])),
        "PATH": os.pathsep.join([path, f"{_PATH_ENTRY}{session.inner_folder}"]),
    }


def uninvited(environment: Mapping[str, str]) -> dict[str, str]:
    path = [
        entry for entry in environment.get("PATH", os.defpath).split(os.pathsep) if not entry.startswith(_PATH_ENTRY)
    ]
    return {
        **{name: value for name, value in environment.items() if name != JOIN_VARIABLE},
        "PATH": os.pathsep.join(path),
    }


def unjoined(session: Session) -> list[Gap]:
    """A gap for each Python that could not join and may have been the agent. To be asked when the command has ended.

    One that only ran an agent's tests, or launched it, is none. It is known by making no connection in a run that has
    model calls. Nor is one that sent its model calls through the proxy, which is how any other language is recorded.
    """
    if session.has(PROXIED_CALL) or not (notes := _notes(session.folder / _NOTES)):
        return []
    if any(trace.stored.of_type(ModelCalled) for trace in session.traces()):
        notes = [note for note in notes if note.connects]
    details = {f"{note.python} was not recorded: {note.reason}" for note in notes}
    return [Gap(kind="process", detail=detail, hides=["model_calls", "tool_calls"]) for detail in sorted(details)]


def _notes(path: Path) -> list[_Note]:
    notes = []
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        try:
            notes.append(msgspec.json.decode(line, type=_Note))
        except ValueError:
            notes.append(_Note("a Python", "its note cannot be read", connects=True))
    return notes


def _invitation() -> Invitation | None:
    if os.environ.get(JOIN_VARIABLE):
        return msgspec.json.decode(os.environ[JOIN_VARIABLE], type=Invitation)
    entries = [entry for entry in os.environ.get("PATH", "").split(os.pathsep) if entry.startswith(_PATH_ENTRY)]
    return Invitation(entries[-1].removeprefix(_PATH_ENTRY)) if entries else None


@functools.cache
def join() -> Session | None:
    """Record all that this process does into the run that it was started in, if that is still going."""
    if (invitation := _invitation()) is None or not Path(invitation.folder).exists():
        return None
    _check_writable(Path(invitation.folder))
    session = attach(Path(invitation.folder))
    hide()
    scope.follow_concurrency()
    run = session.run(invitation.slot or session.top)
    scope.ambient = Scope(run, invitation.parent, invitation.lane or (run.journal.tick(),), invitation.strand)
    atexit.register(run.leave_streams)
    mcp_results.wrapper_checks.append(lambda: session.has(MCP_WRAPPER))
    invite_children()
    _report_crashes(session)
    with contextlib.suppress(AttributeError, ValueError):  # There may be no standard input.
        if sys.stdin.isatty():
            _log_typed_input(scope.ambient)
    return session


def _check_writable(folder: Path) -> None:
    """Raise before any hook is installed, if an agent's own sandbox keeps this process from the run's files."""
    segments = Path(msgspec.json.decode((folder / "setup.json").read_bytes(), type=Setup).store, "segments")
    for written in (folder, next(filter(Path.exists, (segments, *segments.parents)))):
        tempfile.TemporaryFile(dir=written).close()


@functools.cache
def invite_children() -> None:
    """From now on, a Python that a driven run starts joins that run."""
    when_imported("subprocess", _wrap_popen)


def _wrap_popen(subprocess: Any) -> None:
    """A child belongs to the call that started it. So when a replay serves that call, the child's calls are used."""

    @seam(subprocess.Popen, "__init__")
    def _(original: Any, *args: Any, **kwargs: Any) -> Plan:
        environment: Mapping[str, str] = os.environ if kwargs.get("env") is None else kwargs["env"]
        here = capturing()
        if len(args) > 11 or not (here and isinstance(here.run.nest, ChildRunFactory)):
            return None
        session = here.run.nest.session
        if session.is_of_block and environment.get(JOIN_VARIABLE) == os.environ.get(JOIN_VARIABLE):
            environment = _joining(session, environment)
        if str(session.folder) not in environment.get(JOIN_VARIABLE, ""):
            return None  # The program has dropped it, or a `tracestore record` inside this one has made its own.
        own, child = msgspec.json.decode(environment[JOIN_VARIABLE], type=Invitation), here.branch()
        # The proxy cannot tell which call a request belongs to, and a served tool call makes none.
        if child.parent is None:
            environment = passed_on(environment)
        invitation = Invitation(own.folder, own.origins, here.run.nest.slot, child.parent, child.lane, child.strand)
        kwargs["env"] = {**environment, JOIN_VARIABLE: msgspec.json.encode(invitation).decode()}
        return lambda: original(*args, **kwargs)


def _report_crashes(session: Session) -> None:
    """Left for the supervisor, which alone knows whether this process's end was the command's."""
    earlier = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, stack: TracebackType | None) -> None:
        if session.is_stopped:
            return  # The replay says why, and a traceback through the framework would bury that.
        with contextlib.suppress(Exception):
            assert scope.ambient is not None
            (session.folder / CRASH).write_bytes(to_line(error_event(error), scope.ambient.run.journal.redactor))
        earlier(kind, error, stack)

    sys.excepthook = report


def _log_typed_input(here: Scope) -> None:
    """The supervisor cannot stand between a program and its terminal without also seeing its passwords."""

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
