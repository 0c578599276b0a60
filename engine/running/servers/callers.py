"""Whether a request comes from the recorded command itself, as one to a mock or an MCP server of its own does.

Linux tells who holds a connection. Elsewhere only a request that came over no socket is known to be the command's own.
"""

import contextlib
import os
from pathlib import Path

from tracestore.capture import mocks, sandbox_network
from tracestore.events import Request

CAN_TELL = Path("/proc/self/net/tcp").exists()


def is_from_test_client(request: Request) -> bool:
    """Whether the app was called directly, so that nothing listens where the request says that it was sent."""
    if request.port is None:
        return request.host is None or not request.host.startswith("/")
    if not CAN_TELL:
        return request.port == 80 and request.host in ("testserver", "localhost")
    return not sandbox_network.sockets_at(request.port)[0]


def is_from_command(request: Request, session_folder: Path) -> bool:
    """Whether this process, or another that has the session in its environment, is connected to the server."""
    if not CAN_TELL or request.port is None:
        return False
    if not (sockets := {f"socket:[{inode}]" for inode in sandbox_network.sockets_at(request.port)[1]}):
        return False
    if not sockets.isdisjoint(mocks.held_by(os.getpid())):
        return True
    mark = os.fsencode(session_folder)
    for process in Path("/proc").iterdir():
        with contextlib.suppress(OSError):  # It has ended, or is another user's.
            is_of_command = process.name.isdecimal() and mark in (process / "environ").read_bytes()
            if is_of_command and not sockets.isdisjoint(mocks.held_by(int(process.name))):
                return True
    return False
