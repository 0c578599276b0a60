"""A driver's hold on what a run does beside its calls: its files and its connections."""

import re
from typing import Any, Protocol

import msgspec

LOCALHOST = "localhost"

# Connecting to the address that means "any" reaches this machine too.
_LOCAL = {LOCALHOST, "127.0.0.1", "::1", "::ffff:127.0.0.1", "::ffff:7f00:1", "0.0.0.0", "::", ""}
_WITH_PORT = re.compile(r"(\[.*\]|[^:]*):([\d*]+)")


def canonical_host(host: str) -> str:
    """One spelling for the ways to write a host. The path of a Unix socket stays as it is."""
    if host.startswith(("/", "@")):
        return host
    name = host.strip("[]").rstrip(".").lower()
    return LOCALHOST if name in _LOCAL else name


def _fits(pattern: str, text: str) -> bool:
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text) is not None


class Reach(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a run may connect to, beside the model of a captured call that goes live."""

    hosts: list[str] = []
    """`HOST` or `HOST:PORT`, in which `*` is a wildcard."""
    tools: list[str] = []
    """Captured tools that may connect anywhere while they run. `*` is every tool."""
    models: bool = False
    """Whether a replay's model calls may go live, and so need the user's real tokens."""

    def allows(self, host: str, port: int | None = None) -> bool:
        """Whether one of `hosts` matches. With no `port`, as in a name lookup, the host alone decides."""
        name = canonical_host(host)
        spellings = (LOCALHOST, "127.0.0.1", "::1") if name == LOCALHOST else (name,)
        for pattern in filter(None, self.hosts):
            hosts, ports = found.groups() if (found := _WITH_PORT.fullmatch(pattern)) else (pattern, "*")
            if any(_fits(canonical_host(hosts), one) for one in spellings) and (not port or _fits(ports, str(port))):
                return True
        return False


class Surroundings(Protocol):
    """What a driver gives a run: limits on its connections, a watch on its files, and flags across its processes."""

    @property
    def reach(self) -> Reach | None:
        """What the run may connect to. None if it connects freely, as one that is only recorded does."""

    @property
    def is_cut_off(self) -> bool:
        """Whether this process is in a sandbox with a network of its own, and needs the two ways out below."""

    def resolve_outside(self, *arguments: Any) -> list[Any]:
        """`socket.getaddrinfo`, on the machine's own network."""

    def socket_outside(self, family: int, kind: int) -> int:
        """The descriptor of a new socket of the machine's own network. The caller closes it."""

    def look_at_files(self, *, after_tool: bool) -> None:
        """Log what has changed in the folder. The boundary calls this before each call, and after each tool call."""

    def claim(self, flag: str) -> bool:
        """Raise a flag, whose name must suit a file. True for the one thread, in any process, that was first to."""

    def has(self, flag: str) -> bool: ...
