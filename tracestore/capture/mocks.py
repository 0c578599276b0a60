"""Servers that an uncaptured tool starts for itself, as a project's tests do. A request to one is no model call.

Linux tells who holds a socket and who started whom. Elsewhere only a Python's servers and its parent are known.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import takewhile
from pathlib import Path

from tracestore.capture import connections
from tracestore.capture.connections import Address
from tracestore.recording import awaited, scope
from tracestore.recording.run import Run
from tracestore.recording.surroundings import LOCALHOST, canonical_host

_SHELLS = {"sh", "bash", "dash", "zsh", "ash", "ksh"}
_ANCESTORS_MAX = 64


def note_start(parent_pid: int, had: Callable[[str], bool]) -> None:
    """Find out whether an uncaptured tool started this process, from the flags that the run `had` as it began."""
    if (here := scope.ambient) is None or here.parent is not None or (surroundings := here.run.surroundings) is None:
        return
    ancestors = [parent_pid, *_ancestors(parent_pid)]
    is_inherited = any(surroundings.has(f"of-a-tool-{pid}") for pid in ancestors)
    if is_inherited or any(awaited.is_in_a_tool(had, asker) for asker in (*ancestors, awaited.PROXY)):
        surroundings.claim(f"of-a-tool-{scope.pid}")
        connections.tools_runs.add(here.run)


def is_mock(run: Run, address: Address) -> bool:
    """Whether an uncaptured tool started both this process and the server at this address."""
    if run not in connections.tools_runs:
        return False
    if not run.has(f"mock {address.key}") and _is_served_nearby(address):
        connections.bound(run, address)
    return run.has(f"mock {address.key}")


def _is_served_nearby(address: Address) -> bool:
    """Whether this process, or the shell that ran it, has started the server. It need not be a Python."""
    if canonical_host(address.host) != LOCALHOST and not address.host.startswith("127."):
        return False
    inodes = import_module("tracestore.capture.sandbox_network").listening_at(address)
    if not (sockets := {f"socket:[{inode}]" for inode in inodes}):
        return False
    starters = {scope.pid, *takewhile(lambda pid: _status(pid)[0] in _SHELLS, _ancestors(scope.pid))}
    pids = (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdecimal())
    started = (pid for pid in pids if not starters.isdisjoint(_ancestors(pid)))
    return any(not sockets.isdisjoint(held_by(pid)) for pid in started)


def _status(pid: int) -> tuple[str, int]:
    """A process's name and its parent, which is 0 if it is not known."""
    try:
        head, _, rest = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")
        return os.fsdecode(head.partition(b"(")[2]), int(rest.split()[1])
    except (OSError, IndexError):
        return "", 0


def _ancestors(pid: int) -> Iterator[int]:
    for _ in range(_ANCESTORS_MAX):
        if not (pid := _status(pid)[1]):
            return
        yield pid


def held_by(pid: int) -> Iterator[str]:
    """What a process has open, as /proc names it."""
    with contextlib.suppress(OSError):  # It has ended, or is another user's.
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                yield str(descriptor.readlink())
