"""Sign what a run says about how it was started, so that a stranger's command is never run unasked."""

import contextlib
import hmac
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from tracestore.errors import InputError
from tracestore.files.writing import new_file
from tracestore.values import Plain, canonical, encode
from tracestore.values.redaction import PLACEHOLDER, Redactor


def logged_argv(argv: Sequence[str], redactor: Redactor | None) -> Plain:
    """Return a command as the log holds it. Each word is redacted as the value of the flag before it."""
    words = encode(list(argv))
    flags = [word.lstrip("-") if word.startswith("-") else None for word in ["", *argv]]
    return words if redactor is None else [redactor.clean(word, flag) for word, flag in zip(words, flags, strict=False)]


def is_signed(claimed: str | None, *signed: Plain) -> bool:
    expected = signature(*signed, create=False)
    return expected is not None and claimed is not None and hmac.compare_digest(expected.encode(), claimed.encode())


def check_runnable(name: str, argv: Sequence[str], cwd: Path | None, advice: str) -> None:
    if any(map(PLACEHOLDER.search, argv)):
        raise InputError(f"the command of run {name} held a secret, which the log lacks: {shlex.join(argv)}. {advice}")
    if cwd is not None and not cwd.is_dir():
        raise InputError(f"the run {name} was recorded in {cwd}, which is gone. {advice}")


def signature(*signed: Plain, create: bool) -> str | None:
    """Sign values with this user's key, which is made first if `create`. Returns None if there is no key."""
    try:
        path = key_folder() / "key"
        if create and not path.exists():
            _create_key(path)
        return hmac.new(path.read_bytes(), canonical(list(signed)), "sha256").hexdigest()[:32]
    except (OSError, RuntimeError):  # With no home, a replay has to be given its command.
        return None


def make_key() -> None:
    signature(create=True)


def key_folder() -> Path:
    """Return the folder of the signing key. Raises `RuntimeError` where there is no home."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "tracestore"


def _create_key(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Of recorders that start together, the first wins, and none sees half a key.
    with contextlib.suppress(InputError), new_file(path, overwrite=False) as draft:
        draft.write_bytes(os.urandom(32))
