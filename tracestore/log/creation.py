"""Make a store, for its owner alone. From then on, the mode of `segments/` says who may use the rest."""

import contextlib
from pathlib import Path

from tracestore.files.access import give_access_of, hide_from_git, is_group_folder
from tracestore.log.layout import SEGMENTS

_PRIVATE = 0o700


def ensure_store(store: Path) -> None:
    """Make the store unless it is there. A folder that exists keeps its mode, and may be a group's."""
    if (segments := store / SEGMENTS).is_dir():
        return
    store.mkdir(_PRIVATE, parents=True, exist_ok=True)
    # Where the user works, or keeps other things, git must go on seeing those.
    if not any(store.iterdir()) and not _is_working_folder(store):
        hide_from_git(store)
    if is_group_folder(store):
        segments.mkdir(exist_ok=True)
        give_access_of(store, segments)
    else:
        segments.mkdir(_PRIVATE, exist_ok=True)


def _is_working_folder(folder: Path) -> bool:
    with contextlib.suppress(OSError):  # After `sudo -u`, it may be closed to us.
        return folder.samefile(".")
    return False
