"""Tell the supervisor of the secrets that a command comes by after it has started.

The supervisor logs what the command prints, and sees neither its variables nor its headers. They are sent through a
named pipe, so that they touch no disk.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from tracestore.capture.audit import on
from tracestore.engine.running.session import Session
from tracestore.values.redaction import Redactor
from tracestore.values.redaction.finding import environment_secrets
from tracestore.values.redaction.restoring import dotenv_variables

_PIPE = "secrets.pipe"
_READ_BYTES = 2**16


class _News(msgspec.Struct):
    variables: dict[str, str] = {}
    learned: dict[str, str] = {}
    """Values that were seen where credentials go, with their placeholders."""


def tell_supervisor(session: Session, redactor: Redactor | None) -> None:
    """From now on, pass on each secret that this process sets a variable to, or sends in a header."""

    def tell(news: _News) -> None:
        with contextlib.suppress(OSError, UnicodeError):  # Nobody listens, or the value is no text.
            pipe = os.open(session.folder / _PIPE, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(pipe, b"\n%s\n" % msgspec.json.encode(news))
            finally:
                os.close(pipe)

    def tell_variable(name: str | bytes, value: str | bytes) -> None:
        if environment_secrets(variable := {os.fsdecode(name): os.fsdecode(value)}):
            tell(_News(variables=variable))

    if redactor is not None:
        redactor.learn_settings(dotenv_variables())  # Its shell may load them, or its model read and repeat them.
        redactor.on_learning = lambda secret, placeholder: tell(_News(learned={secret: placeholder}))
        on("os.putenv")(tell_variable)
        for value, name in environment_secrets(os.environ).items():  # A script may have set them on the way here.
            tell_variable(name, value)


@contextlib.contextmanager
def listening(session: Session, redactor: Redactor | None, cwd: Path) -> Iterator[Callable[[], None]]:
    """Give a function that teaches `redactor` all that has been told so far."""
    if redactor is None:
        yield lambda: None
        return
    redactor.learn_variables(dotenv_variables(cwd))  # A program that is no Python tells nothing.
    with contextlib.suppress(FileExistsError):
        os.mkfifo(session.folder / _PIPE, 0o600)
    pipe = os.open(session.folder / _PIPE, os.O_RDWR | os.O_NONBLOCK)

    def hear() -> None:
        with contextlib.suppress(BlockingIOError):
            for line in os.read(pipe, _READ_BYTES).split(b"\n"):
                with contextlib.suppress(ValueError):  # It is empty, or was cut by a full pipe.
                    news = msgspec.json.decode(line, type=_News)
                    redactor.learn_variables(news.variables)
                    for secret, placeholder in news.learned.items():
                        redactor.learn(secret, placeholder)

    try:
        yield hear
    finally:
        os.close(pipe)
