"""Which user is at the other end of a loopback connection. Only Linux says."""

import contextlib
import os
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
_NO_INODE = "0"


def is_another_user(connection: socket.socket) -> bool:
    """Whether the client is known to be anyone but this user, root, or the user who ran `sudo`."""
    if connection.family not in (socket.AF_INET, socket.AF_INET6):
        return False
    try:
        near, far = _as_listed(connection.getsockname()), _as_listed(connection.getpeername())
        for row in _rows_with(far):
            _, local, remote, _, _, _, _, user, _, inode, *_ = row.split()
            # An IPv6 socket lists an IPv4 address with a prefix.
            if local.endswith(far) and remote.endswith(near):
                # A socket that has been closed is listed as root's, whoever sent from it.
                return inode == _NO_INODE or user not in ("0", str(os.geteuid()), os.environ.get("SUDO_UID"))
        connection.getpeername()  # This fails if the client is missing because it has reset the connection.
    except OSError:
        return True
    return False


def _rows_with(address: str) -> Iterator[str]:
    for table in _TABLES:
        with contextlib.suppress(OSError), table.open() as rows:
            yield from (row for row in rows if address in row)


def _as_listed(address: tuple[str, int]) -> str:
    host, port = address[:2]
    packed = socket.inet_pton(socket.AF_INET6 if ":" in host else socket.AF_INET, host.partition("%")[0])
    return "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", packed)) + f":{port:04X}"
