"""Make the standard streams and the arguments usable, whatever the console and its locale."""

import codecs
import os
import sys

_PLAINER = {"…": "...", "█": "#", "░": ".", "⟨": "<", "⟩": ">", "¦": "|"}


def prepare() -> None:
    if sys.getfilesystemencoding() == "ascii" and not "".join(sys.argv[1:]).isascii():
        # Such text would match nothing that was recorded, so `--redact` would leave it in.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", "-P", "-m", "tracestore", *sys.argv[1:]])
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:  # It was closed, so the lowest free descriptor is its own.
            null = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(null, True)
            setattr(sys, name, os.fdopen(null, "w" if descriptor else "r"))
    codecs.register_error("plainer", _plainer)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="plainer")


def _plainer(error: UnicodeError) -> tuple[str, int]:
    """Replace what the console cannot encode: with look-alikes for what we draw with, and escapes for the rest."""
    assert isinstance(error, UnicodeEncodeError)
    refused = error.object[error.start : error.end]
    return "".join(_PLAINER.get(char) or ascii(char)[1:-1] for char in refused), error.end
