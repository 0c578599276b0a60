"""Tell the supervisor of the secrets that a command comes by after it has started.

The supervisor logs what the command prints, and sees neither its variables nor its headers. They are sent through a
named pipe, so that they touch no disk. A sandbox's keeper logs what the command writes, and has a pipe of its own.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from tracestore.capture.audit import on
from tracestore.engine.running.session import Session
from tracestore.values.redaction.finding import environment_secrets
from tracestore.values.redaction.restoring import dotenv_variables
from tracestore.values.redaction.run_redactor import RunRedactor

SUPERVISORS_PIPE, KEEPERS_PIPE = _PIPES = ("secrets.pipe", "keeper-secrets.pipe")
_READ_BYTES = 2**16


class _News(msgspec.Struct):
    variables: dict[str, str] = {}
    learned: dict[str, str] = {}
    """Values that were seen where credentials go, with their placeholders."""
    found: dict[str, str] = {}
    """The same for those that a run showed by name or by form."""


def tell_supervisor(session: Session, redactor: RunRedactor | None) -> None:
    """From now on, pass on each secret that this process sets a variable to, sends in a header or finds in a run."""

    def tell(news: _News) -> None:
        for name in _PIPES:
            with contextlib.suppress(OSError, UnicodeError):  # Nobody listens, or the value is no text.
                pipe = os.open(session.folder / name, os.O_WRONLY | os.O_NONBLOCK)
                try:
                    os.write(pipe, b"\n%s\n" % msgspec.json.encode(news))
                finally:
                    os.close(pipe)

    def tell_variable(name: str | bytes, value: str | bytes) -> None:
        if environment_secrets(variable := {os.fsdecode(name): os.fsdecode(value)}):
            tell(_News(variables=variable))

    if redactor is not None:
        redactor.learn_settings(dotenv_variables())  # Its shell may load them, or its model read and repeat them.
        redactor.shared.on_learning = lambda secret, placeholder: tell(_News(learned={secret: placeholder}))
        redactor.shared.on_finding = lambda secret, placeholder: tell(_News(found={secret: placeholder}))
        on("os.putenv")(tell_variable)
        for value, name in environment_secrets(os.environ).items():  # A script may have set them on the way here.
            tell_variable(name, value)


@contextlib.contextmanager
def listening(
    session: Session, redactor: RunRedactor | None, cwd: Path, name: str = SUPERVISORS_PIPE
) -> Iterator[Callable[[], None]]:
    """Give a function that teaches `redactor` all that has been told so far."""
    if redactor is None:
        yield lambda: None
        return
    redactor.learn_variables(dotenv_variables(cwd))  # A program that is no Python tells nothing.
    with contextlib.suppress(FileExistsError):
        os.mkfifo(session.folder / name, 0o600)
    pipe = os.open(session.folder / name, os.O_RDWR | os.O_NONBLOCK)

    lock = threading.RLock()

    def hear() -> None:
        with lock, contextlib.suppress(BlockingIOError):
            if redactor.catch_up is None:  # The pipe is closed.
                return
            for line in os.read(pipe, _READ_BYTES).split(b"\n"):
                with contextlib.suppress(ValueError, msgspec.DecodeError):  # It is empty, or was cut by a full pipe.
                    news = msgspec.json.decode(line, type=_News)
                    redactor.learn_variables(news.variables)
                    for secret, placeholder in news.learned.items():
                        redactor.learn(secret, placeholder)
                    for secret, placeholder in news.found.items():
                        redactor.remember(secret, placeholder)

    redactor.catch_up = hear
    try:
        yield hear
    finally:
        with lock:
            hear()
            redactor.catch_up = None
            os.close(pipe)
