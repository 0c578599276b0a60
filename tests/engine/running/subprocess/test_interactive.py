"""A full-screen program under `record`, in a terminal of the test's own with a shell's job control."""

import os
import select
import subprocess
import termios
import time

import pytest

from support import COMMAND, program, script

SCREEN = """
    import curses, signal

    def main(screen):
        said, shown = ["ready"], ""
        signal.signal(signal.SIGINT, lambda *_: said.append("interrupted"))
        screen.timeout(50)  # Curses misses a signal that comes just before it waits.
        while (key := screen.getch()) != ord("q"):
            said += [f"key{key}"] if 0 < key < 128 else []
            if shown != (shown := f"{said[-1]}@{screen.getmaxyx()[1]}."):
                screen.clear()
                screen.addstr(shown)
                screen.refresh()
                print(f"drew {shown}", end="", flush=True)  # While it draws, curses ignores Ctrl-Z.

    curses.wrapper(main)
"""
LEAVES_THE_SCREEN = "\x1b[?1049l"


@pytest.fixture
def terminal():
    """The user's end of a terminal in which bash is waiting."""
    own, theirs = os.openpty()
    termios.tcsetwinsize(own, (24, 80))
    command = [program("setsid"), "--ctty", "bash", "--norc", "--noediting", "+o", "history"]
    # curses believes these before the terminal, and pytest's workers have them set.
    environment = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
    shell = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment | {"TERM": "xterm"})
    os.close(theirs)
    yield own
    os.close(own)  # The hang-up ends the shell and its jobs.
    shell.wait(30)


def until(terminal, text, typed=""):
    os.write(terminal, typed.encode())
    seen, deadline = "", time.monotonic() + 30
    while text not in seen:
        assert time.monotonic() < deadline and select.select([terminal], [], [], 30)[0], f"no {text!r}: {seen[-300:]!r}"
        seen += os.read(terminal, 4096).decode(errors="replace")
    return seen


def test_keys_sizes_and_job_control_work_as_they_do_bare(terminal):
    modes = termios.tcgetattr(terminal)
    until(terminal, "ready@80.", f"{COMMAND} record -- {' '.join(script(SCREEN))}\n")
    until(terminal, "key97@80.", "a")  # With no line end, so curses' modes have reached the real terminal.
    termios.tcsetwinsize(terminal, (24, 60))
    until(terminal, "key97@60.")
    until(terminal, "drew interrupted@60.", "\x03")
    assert LEAVES_THE_SCREEN in until(terminal, "Stopped", "\x1a").partition("Stopped")[0]
    until(terminal, "interrupted@60.", "fg\n")
    until(terminal, "recorded run", "q")
    assert termios.tcgetattr(terminal) == modes
