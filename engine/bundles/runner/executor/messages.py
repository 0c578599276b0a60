"""What a shard and its executor say to each other. Each travels as a plain tuple."""

import marshal
from typing import IO, Any, NamedTuple

Times = tuple[int | None, int | None]
"""The times of last access and last change, where the case gives them."""

Entry = tuple[bytes, str, bytes, int, Times]
"""A path, its kind, its content or a link's target, its mode and its times."""


class ExecutorSetup(NamedTuple):
    """What holds for every case of a shard. Paths are as the executor sees them."""

    binary: str
    area: str
    """Where each case gets its `root`, `home` and `tmp`."""
    counter_tree: str
    objects: tuple[str, ...]
    """The `.gcda` files that the tree may hold."""
    variables: dict[bytes, bytes]
    """The variables that override a case's own."""
    canonical: bool
    keeps_stderr: bool
    limits: dict[int, int]
    temporary: tuple[str, ...] = ()
    """Further folders that are emptied after each case."""
    in_memory: tuple[str, ...] = ()
    """Folders whose files count as memory."""
    caps: tuple[int, int] | None = None
    """Bytes of memory, and processes. Only a sandbox has them."""
    read_only: tuple[str, ...] = ()
    """Mounts that the executor is to make read-only. It starts with the capability for that."""


class CaseLaunch(NamedTuple):
    """One case, with all that it takes to start it."""

    arguments: list[bytes]
    variables: dict[bytes, bytes]
    cwd: bytes
    entries: list[Entry]
    stdin: bytes | None
    stdin_kind: str
    stdin_times: Times
    wall_s: float
    cpu_s: int | None
    """The CPU time at which the kernel stops it."""
    cpu_is_clock: bool
    overrides: dict[bytes, bytes] | None = None
    """Variables that take the place of the runner's own."""


class Execution(NamedTuple):
    """How one case ended, and what it left."""

    status: str
    exit_status: int | None = None
    duration_ms: float | None = None
    cpu_ms: float | None = None
    strays: int = 0
    capped: str | None = None
    was_cut_off: bool = False
    """Whether one of its processes was killed, perhaps while it wrote its counters."""
    stderr: bytes = b""
    error: str | None = None
    counter_files: dict[str, bytes] | None = None


class Fatal(Exception):
    """Raised when no result of this shard can be trusted any more."""


def send(pipe: IO[bytes], message: Any) -> None:
    data = marshal.dumps(message)
    pipe.write(len(data).to_bytes(8, "little") + data)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Any:
    return marshal.loads(pipe.read(int.from_bytes(pipe.read(8), "little")))
