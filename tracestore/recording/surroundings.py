"""A driver's hold on what a run does beside its calls: its files and its connections."""

from typing import Any, Protocol

import msgspec


class Reach(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a run may connect to, beside the model of a captured call that goes live."""

    hosts: list[str] = []
    """`HOST` or `HOST:PORT`, in which `*` is a wildcard."""
    tools: list[str] = []
    """Captured tools that may connect anywhere while they run. `*` is every tool."""


class Surroundings(Protocol):
    @property
    def reach(self) -> Reach | None:
        """None if the run connects freely, as one that is only recorded does."""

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
