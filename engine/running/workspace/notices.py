"""Which paths may have changed, as the kernel tells it. Without that, each look reads the whole folder."""

import errno
import os
import sys


class Notices:
    """The inotify watches on a folder's tree."""

    def __init__(self, *, of_reads: bool = False) -> None:
        """With `of_reads`, they tell of the files that were read, rather than changed."""
        self._folders: dict[int, str] = {}
        self._inotify = None
        self.is_whole = False
        """Whether every folder that was asked for is watched."""
        if sys.platform == "linux":
            from inotify_simple import INotify, flags

            self._flags = flags
            changes = flags.CREATE | flags.DELETE | flags.MODIFY | flags.ATTRIB | flags.MOVED_FROM | flags.MOVED_TO
            self._mask = flags.CLOSE_NOWRITE if of_reads else changes
            self._mask |= flags.ONLYDIR | flags.DONT_FOLLOW | flags.EXCL_UNLINK
            try:
                self._inotify, self.is_whole = INotify(), True
            except OSError:  # The user has too many already.
                return

    def descriptor(self) -> int | None:
        """A descriptor that has bytes to read whenever something has changed."""
        return self._inotify.fileno() if self._inotify and self.is_whole else None

    def watch(self, folder: str) -> None:
        if self._inotify and self.is_whole:
            try:
                self._folders[self._inotify.add_watch(folder, self._mask)] = folder
            except OSError as error:
                self.is_whole = error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EACCES)

    def take(self) -> set[str] | None:
        """The paths since the last time, or None if any may have changed."""
        if not (self._inotify and self.is_whole):
            return None  # Notices now go unread, so a process that holds the descriptor asks at every call.
        events = self._inotify.read(timeout=0)
        if any(event.mask & self._flags.Q_OVERFLOW for event in events):
            return None
        known = (event for event in events if event.name and event.wd in self._folders)
        return {os.path.join(self._folders[event.wd], event.name) for event in known}

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
