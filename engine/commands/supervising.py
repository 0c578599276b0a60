"""Run a command as a run: start it, relay its input, output and signals, and say how it ended."""

import contextlib
import math
import os
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tracestore.engine.commands.joining import CRASH, MCP_WRAPPER, inviting
from tracestore.engine.commands.provenance import describe
from tracestore.engine.commands.stdio import Input, Output
from tracestore.engine.rendezvous import Rendezvous
from tracestore.errors import InputError
from tracestore.events import Error
from tracestore.events.lines import from_lines
from tracestore.recording import scope
from tracestore.recording.run import Run

MCP_URL = "{mcp_url}"
"""In the command of a campaign, it stands for a server that has the scenario's tools."""

_POLL_S = 0.02
# How long an agent may take to unwind after a replay has stopped it, and then to heed SIGTERM.
_UNWIND_S_MAX = 5.0
_DRAIN_S_MAX = 1.0
_RELAYED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ERRORS = "stderr"
_ERROR_CHARS_MAX = 4000

Send = Callable[[int], None]


class Program(NamedTuple):
    argv: Sequence[str]
    cwd: Path
    environment: Mapping[str, str]
    proxied: Sequence[str]
    stdin: Input
    deadline_s: float | None = None
    is_quiet: bool = False
    """Nobody watches it: its output is only logged, and it ends with all that it started."""
    functions: Mapping[str, Callable[..., Any]] = {}
    """Of its scenario's tools."""

    def check(self) -> None:
        """Refuse a command that cannot start, before a run is logged for it."""
        if not self.argv:
            raise InputError("there is no command. Give one after --, as in: tracestore record -- python agent.py")
        name = self.argv[0]
        if not shutil.which(str(self.cwd / name) if os.sep in name else name, path=self.environment.get("PATH")):
            hint = f". Try: python {name}" if name.endswith(".py") else ""
            raise InputError(f"cannot run {name}: there is no such program, or it is not executable{hint}")


class Ending(NamedTuple):
    reason: str
    error: Error | None
    exit_status: int


def supervise(rendezvous: Rendezvous, run: Run, program: Program) -> Ending:
    """Begins `run`, and leaves it to the caller to finish."""
    argv, cwd, environment, proxied, stdin, _, is_quiet, functions = program
    rendezvous.begin(run, scope.current())
    run.journal.write(describe(run.id, argv, cwd, environment, proxied, run.journal.redactor))
    with contextlib.ExitStack() as stack:
        if proxied:
            from tracestore.engine.relays.proxy import forced_proxy

            environment = {**environment, **stack.enter_context(forced_proxy(run, proxied, environment))}
        if rendezvous.meter and any(MCP_URL in word for word in argv):
            from tracestore.engine.relays.mcp_tools import serving_tools

            rendezvous.claim(MCP_WRAPPER)
            url = stack.enter_context(serving_tools(rendezvous.meter.scenario, lambda: (scope.Scope(run), functions)))
            argv = [word.replace(MCP_URL, url) for word in argv]
        output, environment = Output(run.journal, is_shown=not is_quiet), inviting(rendezvous, environment)
        stack.callback(output.close)
        stack.callback(stdin.close, run.journal)
        errors = stack.enter_context((rendezvous.folder / _ERRORS).open("wb")) if is_quiet else None
        sys.stdout.flush()
        try:
            process = subprocess.Popen(
                argv,
                cwd=cwd,
                env=environment,
                stdin=stdin.open(),
                stdout=output.writer,
                stderr=errors,
                start_new_session=is_quiet,
            )
        except (OSError, ValueError) as error:  # A word may hold NUL, or what the locale cannot encode.
            cause = getattr(error, "strerror", None) or error
            os.write(2, f"tracestore: error: cannot run {argv[0]}: {cause}\n".encode(errors="replace"))
            return Ending("error", Error(error=f"the command could not be started: {cause}"), 126)
        finally:
            os.close(output.writer)
        send = partial(_signal_group, process) if is_quiet else process.send_signal
        with _relaying_signals(send, is_quiet) as signals:
            is_overdue = _wait(process, send, program, output, rendezvous)
        if is_quiet:
            send(signal.SIGKILL)
    if is_overdue and not signals:
        from tracestore.engine.scenarios.metering import past_deadline

        return Ending("timeout", Error(error=past_deadline(program.deadline_s or 0)), 128 - process.returncode)
    return _ending(rendezvous, process.returncode, signals)


def _signal_group(leader: "subprocess.Popen[bytes]", number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader.pid, number)


def _wait(
    process: "subprocess.Popen[bytes]", send: Send, program: Program, output: Output, rendezvous: Rendezvous
) -> bool:
    """Whether it had to be ended for running too long."""
    escalation, stdin = [signal.SIGKILL, signal.SIGTERM], program.stdin
    deadline, is_stopped = time.monotonic() + (program.deadline_s or math.inf), False
    while process.poll() is None:
        readers, writers = stdin.waits_for()
        own = [] if output.reader is None else [output.reader]
        readable, writable, _ = select.select(readers + own, writers, [], _POLL_S if own else _POLL_S / 10)
        if output.reader in readable:
            output.pass_on()
        if writable or set(readers) & set(readable):
            stdin.pass_on()
        if not is_stopped and (is_stopped := rendezvous.is_stopped):
            deadline = min(deadline, time.monotonic() + _UNWIND_S_MAX)
        elif time.monotonic() > deadline and escalation:
            send(escalation.pop())
            deadline += _UNWIND_S_MAX
    # A daemon that the command started may hold the output open for ever.
    deadline = time.monotonic() + _DRAIN_S_MAX
    while output.reader is not None and select.select([output.reader], [], [], _POLL_S)[0]:
        started = time.monotonic()
        output.pass_on()
        if started > deadline:
            break
        deadline += max(time.monotonic() - started - _POLL_S, 0)  # Our own reader may be slow.
    return signal.SIGTERM not in escalation


@contextlib.contextmanager
def _relaying_signals(send: Send, is_apart: bool) -> Iterator[list[int]]:
    received: list[int] = []

    def relay(number: int, frame: object) -> None:
        received.append(number)
        if number != signal.SIGINT or is_apart or not _shares_terminal():  # Ctrl-C has reached the command already.
            send(number)

    is_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in _RELAYED if is_main and signal.getsignal(number) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, relay) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _shares_terminal() -> bool:
    for descriptor in range(3):
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False


def _ending(rendezvous: Rendezvous, code: int, signals: list[int]) -> Ending:
    status = code if code >= 0 else 128 - code  # As a shell reports a signal.
    if signals:
        return Ending("aborted", None, status)
    if status == 0:
        return Ending("completed", None, 0)
    with contextlib.suppress(OSError, ValueError):
        [crash] = from_lines((rendezvous.folder / CRASH).read_bytes())
        if isinstance(crash, Error):
            return Ending("error", crash, status)
    how = f"exited with status {code}" if code > 0 else f"was ended by signal {-code}"
    errors = rendezvous.folder / _ERRORS
    said = errors.read_text(errors="replace")[-_ERROR_CHARS_MAX:] if errors.exists() else ""
    return Ending("error", Error(error=f"the command {how}", traceback=said or None), status)
