"""The way out of a sandbox that has a network of its own, for a connection that is allowed."""

import contextlib
import os
import socket
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from sys import byteorder

from tracestore.capture.connections import Address
from tracestore.recording.surroundings import LOCALHOST, Surroundings, canonical_host

_ESTABLISHED, _LISTENING = "01", "0A"
# What HTTP clients set before they connect.
_KEPT_OPTIONS = ((socket.IPPROTO_TCP, socket.TCP_NODELAY), (socket.SOL_SOCKET, socket.SO_KEEPALIVE))

_moved: set[int] = set()
"""The inodes of the sockets that are outside already. Moving one again would lose its connection, or replies to it."""


def listens_inside(address: Address, process: Path = Path("/proc/self")) -> bool:
    """Whether some program in the sandbox serves this address. The kernel lists only the sandbox's own sockets."""
    if address.port is None:
        return any(row[7:] == [address.host] for row in _table(process, "unix"))
    return any(listening_at(address, process))


def listening_at(address: Address, process: Path = Path("/proc/self")) -> Iterator[str]:
    """The inodes of the sockets that serve an address with a port."""
    name = "udp" if address.is_datagram else "tcp"
    for row in (*_table(process, name), *_table(process, f"{name}6")):
        number, _, port = row[1].partition(":")
        if int(port, 16) == address.port and (address.is_datagram or row[3] == _LISTENING):
            host = canonical_host(str(_from_kernel(number)))
            if host in map(canonical_host, (address.host, *address.aliases)) or (
                host == LOCALHOST and address.host.startswith("127.") and not int(number, 16)
            ):
                yield row[7].split()[2]


def sockets_at(port: int) -> tuple[bool, set[str]]:
    """Whether this port is listened at, and the inodes of the sockets that are connected to it, from any address."""
    rows, ending = [row for name in ("tcp", "tcp6") for row in _table(Path("/proc/self"), name)], f":{port:04X}"
    clients = {row[7].split()[2] for row in rows if row[2].endswith(ending) and row[3] == _ESTABLISHED}
    return any(row[1].endswith(ending) and row[3] == _LISTENING for row in rows), clients


def _table(process: Path, name: str) -> list[list[str]]:
    try:
        lines = (process / "net" / name).read_text(errors="surrogateescape").splitlines()
    except OSError:  # The kernel may have no IPv6.
        return []
    return [line.split(maxsplit=7) for line in lines[1:]]


def _from_kernel(number: str) -> IPv4Address | IPv6Address:
    """The kernel prints an address as words of 32 bits, each in the machine's byte order."""
    words = (int(number[start : start + 8], 16) for start in range(0, len(number), 8))
    return ip_address(b"".join(word.to_bytes(4, byteorder) for word in words))


def move_outside(sock: socket.socket, surroundings: Surroundings) -> None:
    """Put a socket of the machine's network under this one's descriptor, so that whoever holds it notices nothing."""
    own = sock.fileno()
    if os.fstat(own).st_ino in _moved:
        return
    options = {}
    for option in _KEPT_OPTIONS:
        with contextlib.suppress(OSError):
            options[option] = sock.getsockopt(*option)
    descriptor = surroundings.socket_outside(sock.family, sock.type)
    try:
        os.set_blocking(descriptor, os.get_blocking(own))
        os.dup2(descriptor, own, inheritable=os.get_inheritable(own))
    finally:
        os.close(descriptor)
    for option, value in options.items():
        sock.setsockopt(*option, value)
    _moved.add(os.fstat(own).st_ino)
