"""Child processes that run our own code: one call that can be killed, or a worker at the end of a connection."""

import faulthandler
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

_GRACE_S = 5
_LAST_WORDS_MAX = 300


class ChildDied(Exception):
    """The child ended without an answer. The message follows the words "its process"."""


def call_in_child(call: Callable[[], bytes], time_limit_s: float | None, *, cwd: str | None = None) -> bytes:
    """Return what `call` returns in a new process, since only a process can always be stopped.

    `call` is pickled. The answer is not, so that whatever ran there cannot run here. What it prints is dropped.
    Raises `TimeoutError` or `ChildDied`.
    """
    question = pickle.dumps((call, time_limit_s))
    try:
        done = subprocess.run(_command(__name__), input=question, capture_output=True, cwd=cwd, timeout=time_limit_s)
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    if done.returncode or not done.stdout:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ChildDied(f"ended with status {done.returncode}: {said[:_LAST_WORDS_MAX]}")
    return done.stdout


def start_connected(
    module: str, *arguments: str, pass_fds: Sequence[int] = (), **options: Any
) -> tuple[subprocess.Popen[bytes], Connection]:
    """Run `module` with `subprocess.Popen`'s options. Its first argument is the descriptor of a connection to us.

    It leads a session of its own, so that Ctrl-C reaches only the parent, which decides how its workers end.
    """
    ours, theirs = Pipe()
    with theirs:
        command = [*_command(module), str(theirs.fileno()), *arguments]
        process = subprocess.Popen(command, pass_fds=[theirs.fileno(), *pass_fds], start_new_session=True, **options)
    return process, ours


def _command(module: str) -> list[str]:
    # With -P, a user's file in the working directory cannot stand in for one of our imports.
    return [sys.executable, "-P", "-m", module]


def _answer() -> None:
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        call, time_limit_s = pickle.load(sys.stdin.buffer)
        if time_limit_s is not None:  # It ends by itself too, in case the parent is killed first.
            faulthandler.dump_traceback_later(time_limit_s + _GRACE_S, exit=True)
        answer.write(call())


if __name__ == "__main__":
    _answer()
