"""How each process of a driven run reaches those that hold its files, its log and its network.

The supervisor starts the command, and alone stands outside a sandbox. The folder is watched by the supervisor too,
or in a sandbox by its first process, the keeper.
"""

import contextlib
import fcntl
import os
import socket
import termios
from functools import cached_property
from typing import Any

from tracestore.engine.running.channel import Channel
from tracestore.engine.running.session import Session, SessionPart
from tracestore.recording.surroundings import Reach

FOLDER_SOCKET = "folder.sock"
SUPERVISOR_SOCKET = "supervisor.sock"
LOOKING = "looking"
"""A file that is there while the folder is being looked at."""
HAS_CHANGES = "has-changes"
"""A flag: the recording has changes that a served call may bring."""


class SessionSurroundings(SessionPart):
    """The `Surroundings` of every run in a session."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._folder = Channel(session.folder / FOLDER_SOCKET)
        self.supervisor = Channel(session.folder / SUPERVISOR_SOCKET)
        self.claim, self.has = session.claim, session.has
        self.reach: Reach | None = session.setup.reach
        self.is_cut_off = session.is_inside and session.setup.sandbox == "closed"

    def resolve_outside(self, *arguments: Any) -> list[Any]:
        try:
            rows = self.supervisor.call("resolve", *arguments).value
        except OSError as error:
            raise socket.gaierror(*error.args) from None
        return [(socket.AddressFamily(row[0]), socket.SocketKind(row[1]), *row[2:4], tuple(row[4])) for row in rows]

    def socket_outside(self, family: int, kind: int) -> int:
        return self.supervisor.call("socket", int(family), int(kind)).descriptors[0]

    def look_at_files(self, *, after_tool: bool) -> None:
        # Most calls change no file, and for those this is two system calls.
        if (notices := self._notices) is None:
            return
        with contextlib.suppress(OSError, ValueError):  # The run has ended, or another sandbox keeps us from asking.
            if not notices or _has_bytes(notices[0]) or os.access(self._looking, os.F_OK):
                self._folder.call("look", after_tool)

    def bring_files(self, start_clock: int, end_clock: int) -> None:
        """Make the changes that the recording has between these times. Outside a sandbox, files are left alone."""
        if self.session.has(HAS_CHANGES):
            with contextlib.suppress(OSError):
                self._folder.call("bring", start_clock, end_clock)

    def close(self) -> None:
        self._folder.close()
        self.supervisor.close()
        for descriptor in vars(self).get("_notices") or ():
            os.close(descriptor)
        self._notices = None

    @cached_property
    def _looking(self) -> str:
        return str(self.session.folder / LOOKING)

    @cached_property
    def _notices(self) -> list[int] | None:
        """The descriptor that says when the folder has changed, if there is one. None if nobody watches the folder."""
        try:
            is_watched, descriptors = self._folder.call("notices")
        except OSError:
            return None
        return list(descriptors) if is_watched else None


def _has_bytes(descriptor: int) -> bool:
    return fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)) != bytes(4)
