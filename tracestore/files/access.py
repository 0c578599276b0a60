"""Who sees a folder's files. Its permissions pass on to them whatever a process's umask is, and git can be kept out."""

import contextlib
import stat
from pathlib import Path

_OTHER_USERS = stat.S_IRWXG | stat.S_IRWXO
_OF_A_GROUP = stat.S_ISGID | stat.S_IWGRP


def is_group_folder(folder: Path) -> bool:
    """Whether a folder was set up for a group to work in. A umask alone can make one writable, but not set-group-ID."""
    return folder.stat().st_mode & _OF_A_GROUP == _OF_A_GROUP


def give_access_of(folder: Path, path: Path) -> None:
    """Close `path` to those whom `folder` is closed to. If that is a group's folder, open `path` to the group."""
    with contextlib.suppress(OSError):  # It is another member's, or the file system has no modes.
        own = stat.S_IMODE(path.stat().st_mode)
        mode = own & (folder.stat().st_mode | ~_OTHER_USERS)
        if is_group_folder(folder):
            mode |= (own & stat.S_IRWXU) >> 3 | (stat.S_ISGID if path.is_dir() else 0)
        if mode != own:
            path.chmod(mode)


def hide_from_git(folder: Path) -> None:
    """Give a folder a `.gitignore` that ignores all of it, unless it has one."""
    path = folder / ".gitignore"
    try:
        with contextlib.suppress(FileExistsError), path.open("x") as file:
            give_access_of(folder, path)
            file.write("*\n")
    except OSError:
        path.unlink(missing_ok=True)  # Left empty by a full disk, it would pass for the user's choice.
        raise
