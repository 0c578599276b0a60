"""This user's private key. It is kept apart from every store, so that sharing one does not share it."""

import contextlib
import os
from pathlib import Path


def key_folder() -> Path:
    """Return the folder of the key. Raises `RuntimeError` where there is no home."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "tracestore"


def user_key(*, create: bool) -> bytes | None:
    """Return the key, which is made first if `create`. Returns None if there is none."""
    try:
        path = key_folder() / "key"
        if create and not path.exists():
            _create(path)
        return path.read_bytes()
    except (OSError, RuntimeError):
        return None


def _create(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".key-{os.urandom(4).hex()}")
    try:
        with os.fdopen(os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600), "wb") as file:
            file.write(os.urandom(32))
            file.flush()
            os.fsync(file.fileno())
        # Of recorders that start together, the first wins, and none sees half a key.
        with contextlib.suppress(OSError):
            os.link(draft, path)
        if not path.exists():  # The file system has no links.
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
