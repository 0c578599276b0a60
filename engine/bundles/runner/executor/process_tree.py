"""Every process that descends from the executor, which adopts orphans. All of them belong to the current case."""

import contextlib
import os
import signal
import time
from collections import defaultdict
from typing import NamedTuple

from .messages import Fatal

_TICK_S = 1 / os.sysconf("SC_CLK_TCK")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_DYING_S_MAX = 30


class Descendant(NamedTuple):
    """A process of the current case, as /proc shows it."""

    pid: int
    group: int
    is_alive: bool
    cpu_s: float
    """Its CPU time, with that of the children which it has waited for."""
    threads: int
    memory_bytes: int


def descendants() -> list[Descendant]:
    children = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            stat = file.read(4096).rpartition(b")")[2].split()
            cpu_s, memory_bytes = sum(map(int, stat[11:15])) * _TICK_S, int(stat[21]) * _PAGE_BYTES
            process = Descendant(int(pid), int(stat[2]), stat[0] != b"Z", cpu_s, int(stat[17]), memory_bytes)
            children[int(stat[1])].append(process)
    found = children.pop(os.getpid(), [])
    for process in found:
        found += children.pop(process.pid, [])
    return found


def fair_memory_bytes(process: Descendant) -> int:
    """A process's memory, with each shared page divided among those that share it. This is far slower to read."""
    try:
        with open(f"/proc/{process.pid}/smaps_rollup", "rb") as file:
            return 1024 * int(file.read().partition(b"\nPss:")[2].split()[0])
    except ProcessLookupError:  # It has ended since it was listed.
        return 0
    except (OSError, IndexError):
        return process.memory_bytes if os.path.exists(f"/proc/{process.pid}") else 0


def signal_group(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def kill_all(is_sandboxed: bool) -> None:
    # In a sandbox this is the first process of its own namespace, so one call ends all the others, however they fork.
    for pid in [-1] if is_sandboxed and os.getpid() == 1 else [process.pid for process in descendants()]:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)


def any_left() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def end_all(group: int, is_sandboxed: bool) -> int:
    """Kill whatever the case has left, and say how many of those had left its group."""
    signal_group(group, signal.SIGKILL)
    strays = sum(process.is_alive and process.group != group for process in descendants())
    deadline = time.monotonic() + _DYING_S_MAX
    while any_left():
        if time.monotonic() > deadline:
            raise Fatal("it left a process that cannot be killed")
        kill_all(is_sandboxed)
        time.sleep(0.001)
    return strays
