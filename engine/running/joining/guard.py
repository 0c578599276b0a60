"""Keep the other processes of a run in a campaign's worker from the real tools.

The mocks, the budgets and the tools' state are in the worker's memory, so no other process can join such a run. Each
Python that it starts refuses its tool calls instead, and leaves a note. The worker logs the notes as gaps.
Any other program cannot be kept from acting, so starting one is a gap too.
"""

import contextlib
import functools
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from tracestore.capture import install
from tracestore.capture.audit import is_called_from, on
from tracestore.capture.effects import AGENT_PARTS, PROBES, unmocked_gap
from tracestore.capture.imports import when_imported
from tracestore.capture.programs import acting_programs
from tracestore.capture.seams import Replacement, capturing, seam
from tracestore.engine.running import modes
from tracestore.engine.running.joining.children import ARGUMENTS_BEFORE_ENV
from tracestore.engine.running.joining.invitation import Invitation
from tracestore.engine.running.joining.unjoined import NOTES
from tracestore.engine.running.sources.meter import Meter
from tracestore.errors import InputError
from tracestore.events.gaps import OTHER_PROCESS, REAL_TOOL, Gap
from tracestore.log.writer import Copies
from tracestore.recording import scope
from tracestore.recording.journal import Journal, new_run_id
from tracestore.recording.run import Joined, Run
from tracestore.recording.settings import Capture
from tracestore.recording.sources import Call, DecidingSource
from tracestore.values import printable

_SERVED = "served.json"
_ADVICE = "Sweep the agent as a command, as in: tracestore run TARGET -- python agent.py"


class _Note(msgspec.Struct, frozen=True):
    """A call in another process, or what `sitecustomize` says of a Python that could not be guarded."""

    tool: str | None = None
    is_refused: bool = False
    python: str | None = None
    reason: str = ""


class ProcessGuard:
    """Guards a worker's runs, one at a time. It is their `nest`, by which the hooks here know them."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="tracestore-"))
        self._notes = os.open(self._folder / NOTES, os.O_RDONLY | os.O_CREAT)
        self._is_closed = self._has_served = False
        self.programs: set[str] = set()
        """Those that the run under way has started, and that may have acted."""
        self.invitation = Invitation.to(self._folder, is_guard=True)
        self.in_another_process = functools.partial(_refusing_run, self._folder)
        """What a run's id becomes where the run is pickled, as for a process pool."""
        self._variables = self.invitation.variables(os.environ.get("PYTHONPATH"))
        _hook_once()

    def __call__(self, own: Run) -> Run:
        """Make a run that the agent opens a part of the scenario's run, or its calls would escape the mocks."""
        here = scope.current()
        assert here is not None
        return Joined(here.run, modes.inner_run(own.sources, here.run.sources))

    @contextlib.contextmanager
    def inviting(self) -> Iterator[None]:
        """Invite what `os.system` and its kin start. `os.environ` is left alone, or this process would join too."""
        for name, value in self._variables.items():
            os.putenv(name, value)
        try:
            yield
        finally:
            for name in self._variables:
                if name in os.environ:
                    os.putenv(name, os.environ[name])
                else:
                    os.unsetenv(name)

    @contextlib.contextmanager
    def serving(self, tools: list[str]) -> Iterator[None]:
        """Let other processes call these tools, which they can reach through the scenario's MCP server."""
        self._has_served = True
        (self._folder / _SERVED).write_bytes(msgspec.json.encode(tools))
        try:
            yield
        finally:
            (self._folder / _SERVED).unlink(missing_ok=True)

    def log_gaps(self, run: Run, meter: Meter) -> bool:
        """Log what other processes have noted since the last run. Returns whether one was refused a tool."""
        # A program that is given the scenario's MCP server is the agent itself, and its calls are witnessed there.
        if self.programs and not self._has_served:
            run.journal.write(unmocked_gap(sorted(self.programs)))
        self.programs, self._has_served = set(), False
        if not (lines := b"".join(iter(functools.partial(os.read, self._notes, 65536), b""))):
            return False
        with meter.ledger.open() as spent:
            witnessed = set(spent.calls)
        for note in (notes := dict.fromkeys(map(_read, lines.splitlines()))):
            if note.is_refused or note.tool not in witnessed:
                run.journal.write(_gap(note))
        return any(note.is_refused for note in notes)

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            os.close(self._notes)
            shutil.rmtree(self._folder, ignore_errors=True)


def _read(line: bytes) -> _Note:
    try:
        return msgspec.json.decode(line, type=_Note)
    except (ValueError, msgspec.DecodeError):
        return _Note(python="a Python", reason="its note cannot be read")


def _gap(note: _Note) -> Gap:
    if note.python:
        detail = printable(f"{note.python} may have run real tools, unseen: {note.reason}")
        return Gap(kind="process", detail=detail, hides=["model_calls", "tool_calls"])
    if note.tool is None:
        detail = f"a model was called in another process, which is not recorded. {_ADVICE}"
        return Gap(kind="process", detail=detail, hides=["model_calls"])
    if note.is_refused:
        return Gap(kind=OTHER_PROCESS, detail=_refusal(note.tool), hides=["tool_calls"])
    detail = f"the real {note.tool} ran in another process, in place of the scenario's. Have it call stage.mcp_url"
    return Gap(kind=REAL_TOOL, detail=detail, hides=["tool_calls"])


def _refusal(tool: str) -> str:
    return f"{tool} was refused, since it was called in another process, which has no mocks. {_ADVICE}"


def _guard_of(here: scope.Scope | None) -> ProcessGuard | None:
    return here.run.nest if here and isinstance(here.run.nest, ProcessGuard) else None


@functools.cache
def _hook_once() -> None:
    when_imported("subprocess", _wrap_popen)
    on("subprocess.Popen", "os.posix_spawn")(lambda program, argv, *rest: _starting(argv))
    on("os.system")(lambda command: _starting(["sh", "-c", command]))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)


def _starting(argv: Any) -> None:
    here = scope.current()
    is_outside_calls = here and here.parent is None
    if is_outside_calls and (guard := _guard_of(here)) and not is_called_from(*PROBES, *AGENT_PARTS):
        words = [argv] if isinstance(argv, str | bytes | os.PathLike) else argv
        guard.programs.update(acting_programs(list(map(os.fsdecode, words))))


def _wrap_popen(subprocess: Any) -> None:
    @seam(subprocess.Popen, "__init__")
    def _(original: Any, *args: Any, **kwargs: Any) -> Replacement:
        here = capturing()
        # An MCP server runs its tools for calls that the client has already put to the scenario.
        if (
            not (here and (guard := _guard_of(here)))
            or len(args) > ARGUMENTS_BEFORE_ENV
            or is_called_from(*AGENT_PARTS)
        ):
            return None
        environment = os.environ if kwargs.get("env") is None else kwargs["env"]
        variables = replace(guard.invitation, parent=here.parent).variables(environment.get("PYTHONPATH"))
        # Not a lambda: a frame of the engine's would make the start of the child look like our own doing.
        return functools.partial(original, *args, **kwargs | {"env": {**environment, **variables}})


def _after_fork() -> None:
    if (here := scope.current()) and (guard := _guard_of(here)):
        scope.ambient = scope.Scope(guard.in_another_process(here.run.id))
        scope.active.set(scope.ambient)


# The rest runs in the other processes.


def refuse_tools(invitation: Invitation) -> None:
    """Have this process refuse every tool call that it can capture."""
    scope.ambient = scope.Scope(_refusing_run(Path(invitation.folder), new_run_id()))


def _refusing_run(folder: Path, run_id: str) -> Run:
    """A run that is logged nowhere. Those that the process opens are logged as they ask, and refuse their tools too."""
    install(capture := Capture())
    scope.follow_concurrency()
    refusals = _Refusals(folder)

    def nest(own: Run) -> Run:
        return Run(own.journal, modes.inner_run(own.sources, [refusals]), own.start, own.capture or capture, nest)

    return Run(Journal(Copies(), None, run_id, forgiving=True), [refusals], None, capture, nest)


class _Refusals(DecidingSource):
    """The source that notes each call for the worker, and lets no tool run that the scenario does not serve."""

    name = "tracestore"

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def decide(self, call: Call) -> Call:
        if call.kind == "model":
            self._note(_Note())
        elif call.kind == "tool" and call.crossing.replayed:
            self._note(note := _Note(call.target, is_refused=call.target not in self._served()))
            if note.is_refused:  # No `Stopped`, which would end a pool's worker and leave the pool waiting for it.
                raise InputError(_refusal(call.target))
        return call

    def _served(self) -> list[str]:
        try:
            return msgspec.json.decode((self._folder / _SERVED).read_bytes(), type=list[str])
        except (OSError, ValueError, msgspec.DecodeError):
            return []

    def _note(self, note: _Note) -> None:
        with contextlib.suppress(OSError), (self._folder / NOTES).open("ab") as notes:  # The campaign may be over.
            notes.write(msgspec.json.encode(note) + b"\n")
