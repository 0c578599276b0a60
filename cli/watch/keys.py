"""Single keys from a terminal, which is put back as it was found."""

import contextlib
import os
import select
import signal
import sys

from tracestore import InputError

if sys.platform == "win32":
    raise InputError("the interactive view needs a Unix terminal. Decide with `tracestore approvals`")

import termios
import tty


class Keyboard:
    """Standard input, read a key at a time for as long as a `with` block lasts."""

    def __enter__(self) -> "Keyboard":
        self._terminal = sys.stdin.fileno()
        self._found = termios.tcgetattr(self._terminal)
        self._on_suspend = signal.signal(signal.SIGTSTP, self._suspend)
        tty.setcbreak(self._terminal)
        return self

    def __exit__(self, *exception: object) -> None:
        signal.signal(signal.SIGTSTP, self._on_suspend)
        self._restore()

    def key(self, timeout_s: float) -> str | None:
        """The next key, or None. Keys that come together, as from a paste or an arrow, count as none."""
        if not select.select([self._terminal], [], [], timeout_s)[0]:
            return None
        if not (typed := os.read(self._terminal, 4096)):
            raise KeyboardInterrupt  # The terminal has gone.
        return chr(typed[0]) if len(typed) == 1 else None

    def forget(self) -> None:
        termios.tcflush(self._terminal, termios.TCIFLUSH)

    def line(self, question: str) -> str:
        """Ask for a line, with the terminal's own editing."""
        self._restore()
        try:
            print(question, end="", flush=True)
            typed = os.read(self._terminal, 65536).decode(errors="replace")
            print(end="" if typed.endswith("\n") else "\n")
            return typed.strip()
        finally:
            tty.setcbreak(self._terminal)

    def _restore(self) -> None:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(self._terminal, termios.TCSAFLUSH, self._found)

    def _suspend(self, *signal_and_frame: object) -> None:
        before = termios.tcgetattr(self._terminal)
        self._restore()
        os.kill(os.getpid(), signal.SIGSTOP)
        termios.tcsetattr(self._terminal, termios.TCSAFLUSH, before)
