"""Pass the supervisor's signals on to its command, so that each arrives once."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from queue import SimpleQueue

from tracestore.engine.running.subprocess.places import CommandProcess

_ENDING = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)
_RELAYED = (*_ENDING, signal.SIGUSR1, signal.SIGUSR2)
# `timeout` and service managers signal us first, and the others straight after.
_OTHERS_WITHIN_S = 0.05

# It says whether the signal whose number it is sent has come to it too. All are blocked, so they wait to be asked for.
_WITNESS = """
import _signal, posix
while asked := posix.read(0, 1):
    has_come = asked[0] in _signal.sigpending()
    if has_come:
        _signal.sigwait(asked)
    posix.write(1, bytes([has_come]))
"""


class SignalRelay:
    """Passes on the signals that came to us alone.

    One that was sent to our process group, as Ctrl-C is, has reached the command already. A signal does not say whom
    it was sent to, so an idle process in the group is asked whether it got the same one.
    """

    def __init__(self, process: CommandProcess, received: dict[int, float], *, is_apart: bool) -> None:
        """`received` is told when each signal that asks for an end last came."""
        self._process, self._received, self._is_apart = process, received, is_apart
        self._heard: SimpleQueue[int | None] = SimpleQueue()
        self._pending: set[int] = set()
        self._witness: subprocess.Popen[bytes] | None = None

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in _RELAYED:
                    if signal.getsignal(number) != signal.SIG_IGN:
                        stack.callback(signal.signal, number, signal.signal(number, self._hear))
                if not self._is_apart:
                    with contextlib.suppress(OSError):  # Without it, a signal had better come twice than never.
                        self._witness = stack.enter_context(_start_witness())
                        stack.callback(self._witness.kill)
                # A thread, since this one may be stuck behind a reader of our output, such as a pager.
                (thread := threading.Thread(target=self._pass_on, daemon=True)).start()
                stack.callback(thread.join)
                stack.callback(self._heard.put, None)
            yield

    def _pass_on(self) -> None:
        while (number := self._heard.get()) is not None:
            time.sleep(_OTHERS_WITHIN_S)
            self._pending.discard(number)
            if not (self._came_to_the_group(number) and self._is_in_our_group()):
                self._process.send_signal(number)

    def _hear(self, number: int, frame: object) -> None:
        if number in _ENDING:
            self._received[number] = time.monotonic()
        if number not in self._pending:  # The system too merges those that are pending.
            self._pending.add(number)
            self._heard.put(number)

    def _came_to_the_group(self, number: int) -> bool:
        if self._witness is None:
            return False
        assert self._witness.stdin and self._witness.stdout
        with contextlib.suppress(OSError):
            self._witness.stdin.write(bytes([number]))
            return self._witness.stdout.read(1) == b"\1"
        return False

    def _is_in_our_group(self) -> bool:
        """A command may leave it, as `timeout` does."""
        with contextlib.suppress(OSError):
            return not isinstance(self._process, subprocess.Popen) or os.getpgid(self._process.pid) == os.getpgrp()
        return False


def _start_witness() -> "subprocess.Popen[bytes]":
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, (*_RELAYED, signal.SIGTSTP))  # They stay so through `exec`.
    try:
        # Not by an environment's path, which may have our name in it for `pkill -f` to find.
        command = [os.path.realpath(sys.executable), "-I", "-S", "-c", _WITNESS]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, bufsize=0, cwd="/", stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)
