"""A terminal of ours that a command takes for the user's own."""

import contextlib
import os
import signal
import termios
from typing import Any

_OUTPUT_FLAGS, _CONTROL_CHARACTERS = 1, 6
_FLAGS = range(4)


class Terminal:
    """The terminal that a command writes to. It reads the real one, so that is where its modes must take effect."""

    def __init__(self, real: int) -> None:
        self._real = real
        self.reader, self.writer = os.openpty()
        modes = termios.tcgetattr(real)
        modes[_OUTPUT_FLAGS] &= ~termios.OPOST  # The real terminal will turn line ends into its own.
        termios.tcsetattr(self.writer, termios.TCSANOW, modes)
        termios.tcsetwinsize(self.writer, termios.tcgetwinsize(real))
        self._modes = _modes_of(self.writer)

    def mirror(self) -> None:
        """Pass a change of size in to the command, and its changes of modes out to the real terminal."""
        with contextlib.suppress(termios.error):  # The real one may have hung up.
            if (size := termios.tcgetwinsize(self._real)) != termios.tcgetwinsize(self.reader):
                termios.tcsetwinsize(self.reader, size)
                os.killpg(os.getpgrp(), signal.SIGWINCH)  # The real terminal's own signal came before the new size.
            earlier, self._modes = self._modes, _modes_of(self.reader)
            if earlier != self._modes:
                termios.tcsetattr(self._real, termios.TCSANOW, _changed(_modes_of(self._real), earlier, self._modes))


def _modes_of(terminal: int) -> list[Any]:
    """A terminal's modes as `tcgetattr` gives them, but with each control character as a number."""
    *flags, characters = termios.tcgetattr(terminal)
    return [*flags, [each if isinstance(each, int) else ord(each) for each in characters]]


def _changed(real: list[Any], earlier: list[Any], later: list[Any]) -> list[Any]:
    """`real` with only what differs between the other two, since the command may set modes through its input too."""
    modes = list(real)
    for index in _FLAGS:
        bits = earlier[index] ^ later[index]
        if index == _OUTPUT_FLAGS:
            bits &= ~termios.OPOST
        modes[index] = real[index] & ~bits | later[index] & bits
    characters = zip(*(each[_CONTROL_CHARACTERS] for each in (real, earlier, later)), strict=True)
    modes[_CONTROL_CHARACTERS] = [own if old == new else new for own, old, new in characters]
    return modes
