"""A running sandbox, from outside. It is a `subprocess.places.CommandPlace`."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tracestore.engine.running.channel import Carrying, Channel, Handlers, answering
from tracestore.engine.running.joining.invitation import uninvited
from tracestore.engine.running.oversight.mailbox import approvals_folder
from tracestore.engine.running.sandbox.bubblewrap import ROOT_KEEPS, namespaces, support
from tracestore.engine.running.sandbox.connections import Gate
from tracestore.engine.running.sandbox.mounts import Layout
from tracestore.engine.running.sandbox.settings import Sandboxing
from tracestore.engine.running.session import INNER_FOLDER, Session
from tracestore.engine.running.surroundings import FOLDER_SOCKET, SUPERVISOR_SOCKET
from tracestore.engine.running.workspace.git import Repository
from tracestore.engine.running.workspace.history import unpacked_start
from tracestore.engine.running.workspace.service import own_paths
from tracestore.errors import InputError
from tracestore.events import Effect
from tracestore.files.writing import new_folder, writing
from tracestore.recording.journal import Journal
from tracestore.recording.surroundings import Reach
from tracestore.values import Plain, printable

_FROM_THE_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM)
_NOTED_MAX = 50
_ROOT, _HOSTS = Path("/"), Path("/etc/hosts")


class Sandbox:
    """One sandbox, as the supervisor starts it, speaks to its keeper and lets connections out."""

    def __init__(self, session: Session, journal: Journal, settings: Sandboxing, cwd: Path) -> None:
        self._session, self._journal, self._settings, self._cwd = session, journal, settings, cwd
        self._keeper = Channel(session.folder / FOLDER_SOCKET)
        self._gate = Gate(session.setup.reach or Reach(), self._note)
        self._noted: set[tuple[str, str]] = set()
        self.folder: Plain = None
        self.warnings: list[str] = []

    @contextlib.contextmanager
    def running(self, *, shares_terminal: bool, keeps_files: bool) -> Iterator["Sandbox"]:
        settings, (top, own) = self._settings, self._folders()
        if top.resolve() == _ROOT:  # It is never a copy, so nothing may be put back there.
            settings = replace(settings, histories=b"", files="current")
        handlers: Handlers = {"append": self._append, "resolve": _resolve, "socket": self._new_socket}
        with contextlib.ExitStack() as stack:
            stack.enter_context(answering(self._session.folder / SUPERVISOR_SOCKET, handlers))
            stack.callback(self._keeper.close)
            scratch = stack.enter_context(_scratch_folder(self._session.folder))
            # An overlay that works on one file system may not on another.
            for has_overlays in dict.fromkeys([support().has_overlays, False]):
                bubblewrap = stack.enter_context(self._started(own, scratch, has_overlays, shares_terminal))
                if (failure := _failure(bubblewrap)) is None:
                    break
            else:
                raise InputError(f"the sandbox could not be made: {failure}. To run without one, pass --no-sandbox")
            paths = (os.fsencode(self._cwd), os.fsencode(top), list(map(os.fsencode, own_paths(self._session))))
            self.folder, self.warnings = self._ask("prepare", *paths, settings.histories, settings.files, keeps_files)
            yield self

    def listen(self) -> socket.socket:
        return socket.socket(fileno=self._keeper.call("listen").descriptors[0])

    def spawn(
        self, argv: Sequence[str], environment: Mapping[str, str], streams: Sequence[int], *, is_apart: bool
    ) -> "_Process":
        words = list(map(os.fsencode, argv))
        variables = {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}
        status, *notices = self._keeper.call("spawn", words, variables, is_apart, descriptors=streams).descriptors
        if notices:
            threading.Thread(target=self._gate.attend, args=notices, daemon=True).start()
        return _Process(self._keeper, status)

    def finish(self) -> None:
        try:
            self.warnings = self._keeper.call("finish").value
        except OSError:
            self.warnings.append("the sandbox ended before its files were looked at for the last time")
        if self._settings.keep is not None:
            try:
                self._keep(Path(os.fsdecode(self._settings.keep)))
            except InputError as error:  # The run itself is still worth its report.
                self.warnings.append(f"the folder was not kept. {error}")

    def _keep(self, target: Path) -> None:
        with new_folder(target) as draft, writing(target):
            descriptor = os.open(draft, os.O_RDONLY | os.O_DIRECTORY)
            try:
                self._keeper.call("keep", os.fsencode(draft), descriptors=[descriptor])
            finally:
                os.close(descriptor)

    def _folders(self) -> tuple[Path, list[Path]]:
        """Where the recording's changes are undone, and all the folders that are the run's own."""
        settings, cwd = self._settings, self._cwd
        recorded = Path(os.fsdecode(settings.recorded_cwd)) if settings.recorded_cwd else cwd
        start = unpacked_start(settings.histories)
        recorded_top = start.top_of(recorded) if start else recorded
        # A command that is given in another folder is taken to be in a copy of the recorded one.
        top = start.top_of(cwd) if start else cwd
        if cwd.is_relative_to(recorded_top) or top == _ROOT:
            top = recorded_top
        own = [top, cwd, recorded_top]
        if repository := Repository.around(cwd):
            own += [repository.top, repository.common_folder, repository.own_folder]
        own = [Path(os.path.realpath(path)) for path in own if path != _ROOT and (path.is_dir() or path == top)]
        return top, [path for path in dict.fromkeys(own) if not any(other in path.parents for other in own)]

    @contextlib.contextmanager
    def _started(
        self, own: list[Path], scratch: Path, has_overlays: bool, shares_terminal: bool
    ) -> Iterator["subprocess.Popen[bytes]"]:
        command = self._command(own, Path(tempfile.mkdtemp(dir=scratch)), has_overlays)
        environment = uninvited(os.environ)
        if not has_overlays:  # A copy has new inodes, for which the keeper's git would read every file again.
            settings = (environment.get("GIT_CONFIG_PARAMETERS"), "'core.checkStat=minimal' 'core.trustctime=false'")
            environment["GIT_CONFIG_PARAMETERS"] = " ".join(filter(None, settings))
        # Ctrl-C must reach the agent, and not end the sandbox around it. A blocked signal stays so through `exec`.
        earlier = signal.pthread_sigmask(signal.SIG_BLOCK, _FROM_THE_TERMINAL)
        try:
            bubblewrap = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=not shares_terminal,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, earlier)
        with bubblewrap:
            try:
                yield bubblewrap
            finally:
                bubblewrap.kill()

    def _command(self, own: list[Path], scratch: Path, has_overlays: bool) -> list[str]:
        kind, setup = self._settings.kind, self._session.setup
        is_closed, store = kind == "closed", Path(setup.store).resolve()
        words = [support().program, *namespaces(is_closed=is_closed), "--as-pid-1"]
        if is_closed and os.geteuid() == 0:
            words += ["--cap-drop", "ALL"]
            for name in (*ROOT_KEEPS, "SYS_ADMIN"):  # The keeper gives the last one up.
                words += ["--cap-add", f"CAP_{name}"]
        layout = Layout(scratch, has_overlays=has_overlays)
        words += layout.build(own, store, os.environ, is_closed=is_closed)
        words += layout.copied(Path(os.fsdecode(path)) for path in self._settings.shielded)
        layout.make_copies()
        words += ["--bind", str(self._session.folder), str(INNER_FOLDER)]
        if setup.may_hold_calls:  # Their reviewers are outside.
            approvals = str(approvals_folder(store))
            words += ["--bind", approvals, approvals]
        if is_closed and self._gate.names and _HOSTS.exists():
            lines = "".join(f"\n{address} {name}" for address, name in self._gate.names.items())
            (scratch / "hosts").write_bytes(_HOSTS.read_bytes() + lines.encode() + b"\n")
            words += ["--ro-bind", str(scratch / "hosts"), str(_HOSTS.resolve())]
        keeper = [sys.executable, "-P", "-m", "tracestore.engine.running.sandbox.keeper", kind]
        return [*words, "--remount-ro", "/", "--chdir", "/", *keeper]

    def _ask(self, name: str, *arguments: Any) -> Any:
        try:
            return self._keeper.call(name, *arguments).value
        except OSError as error:
            raise InputError(f"the sandbox could not be made ready: {error}") from None

    def _append(self, lines: bytes, sync: bool) -> None:
        self._journal.log.append(lines, sync=sync)

    def _new_socket(self, family: int, kind: int) -> Carrying:
        return Carrying(None, [self._gate.new_socket(family, kind)])

    def _note(self, kind: str, target: str) -> None:
        if (kind, target) not in self._noted and (kind != "refused" or len(self._noted) < _NOTED_MAX):
            self._noted.add((kind, target))
            self._journal.write(Effect(kind=kind, target=printable(target)))


class _Process:
    """The command, as far as the supervisor needs it. The keeper is its parent."""

    def __init__(self, keeper: Channel, status: int) -> None:
        self._keeper, self._status = keeper, os.fdopen(status, "rb", buffering=0)
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None and select.select([self._status], [], [], 0)[0]:
            with self._status:
                self.returncode = int(self._status.read() or -signal.SIGKILL)
        return self.returncode

    def send_signal(self, number: int) -> None:
        with contextlib.suppress(OSError):
            self._keeper.call("signal", int(number))


def _failure(bubblewrap: "subprocess.Popen[bytes]") -> str | None:
    """What it said last, if the keeper did not come up."""
    assert bubblewrap.stdout is not None
    said = "it said nothing"
    for line in bubblewrap.stdout:
        if line == b"ready\n":
            return None
        said = line.decode(errors="replace").strip()
    return said


def _resolve(*arguments: Any) -> list[Any]:
    return [[int(row[0]), int(row[1]), *row[2:]] for row in socket.getaddrinfo(*arguments)]


@contextlib.contextmanager
def _scratch_folder(private: Path) -> Iterator[Path]:
    """A folder for copies. They may be large, so another process removes them, unawaited, and outlives a kill.

    After a kill it is told nothing, and removes the run's `private` folder too.
    """
    folder = tempfile.mkdtemp(prefix="tracestore-")
    script = 'exec 3<&0; (read -r _ <&3 || rm -rf "$1"; chmod -R u+rwX "$0"; rm -rf "$0") &'
    reader, writer = os.pipe()
    quiet: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    try:
        subprocess.run(
            ["/bin/sh", "-c", script, folder, private], stdin=reader, cwd="/", start_new_session=True, **quiet
        )
        yield Path(folder)
    finally:
        os.write(writer, b"\n")
        os.close(reader)
        os.close(writer)
