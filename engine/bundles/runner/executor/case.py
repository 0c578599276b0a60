"""Start one case, watch it to its end, and leave none of its processes."""

import contextlib
import os
import resource
import signal
import subprocess
import time
from collections.abc import Iterator

from . import process_tree
from .feeds import Feeds
from .messages import CaseLaunch, Execution, ExecutorSetup

_GRACE_S = 2.0
_CAPS_POLL_S = 0.02
# Python ignores some signals, and a program would inherit that.
_SIGNALS = [signal.SIGPIPE, signal.SIGXFSZ]


class RunningCase:
    """A case's process, from its start until it and all that it started have ended."""

    def __init__(self, setup: ExecutorSetup, launch: CaseLaunch, feeds: Feeds, stdin: int, sink: int) -> None:
        self._setup, self._launch, self._feeds = setup, launch, feeds
        self._is_sandboxed = setup.caps is not None
        self._ending: tuple[int, resource.struct_rusage] | None = None
        self._capped: str | None = None
        stderr = feeds.output_pipe() if setup.canonical or setup.keeps_stderr else sink
        streams = (stdin, stderr if setup.canonical else sink, stderr)
        area = os.fsencode(setup.area)
        variables = {b"PATH": b"/usr/bin:/bin", b"HOME": area + b"/home", b"TMPDIR": area + b"/tmp"}
        variables |= (
            launch.variables | setup.variables | {b"AGENT_SOFTWARE_TESTING_CASE": os.urandom(16).hex().encode()}
        )
        variables |= launch.overrides or {}
        name = os.fsencode(setup.binary if setup.canonical else os.path.basename(setup.binary))
        self._started = time.monotonic()
        with _cpu_limit_lent(launch.cpu_s):
            # A session's leader would take the first terminal that it opened as its own, and be hung up with it.
            self._pid = _spawn(setup.binary, [name, *launch.arguments], variables, streams, not feeds.has_terminal)
        if launch.cpu_s is not None:
            with contextlib.suppress(OSError, ValueError):
                resource.prlimit(self._pid, resource.RLIMIT_CPU, (launch.cpu_s, launch.cpu_s + launch.cpu_is_clock))
        if launch.stdin_kind == "pipe":
            feeds.release(stdin)

    def finish(self, wakeup: int, orders: int) -> Execution:
        """Wait for the case's end. `wakeup` can be read after a signal, and `orders` once the shard has gone."""
        cpu_s, timed_out = 0.0, False
        try:
            if not self._ends_by(self._started + self._launch.wall_s, wakeup, orders):
                cpu_s, timed_out = sum(process.cpu_s for process in process_tree.descendants()), True
                process_tree.signal_group(self._pid, signal.SIGTERM)
                if not self._ends_by(time.monotonic() + _GRACE_S, wakeup, orders):
                    process_tree.kill_all(self._is_sandboxed)
                    self._ending = os.wait4(self._pid, 0)[1:]
            duration_s = time.monotonic() - self._started
        finally:
            left_some = process_tree.any_left()
            strays = process_tree.end_all(self._pid, self._is_sandboxed) if left_some else 0
        assert self._ending is not None
        code, usage = os.waitstatus_to_exitcode(self._ending[0]), self._ending[1]
        cpu_s = max(cpu_s, usage.ru_utime + usage.ru_stime)
        if self._launch.cpu_is_clock and self._launch.cpu_s:
            # The kernel enforces the limit by ticks, which on a busy machine count well ahead of the reported time.
            timed_out = timed_out or cpu_s >= self._launch.cpu_s * (0.5 if code == -signal.SIGXCPU else 1)
        self._feeds.drain()
        return Execution(
            status="timeout" if timed_out else _status_of(code),
            exit_status=code,
            duration_ms=round(duration_s * 1000, 2),
            cpu_ms=round(cpu_s * 1000, 2),
            strays=strays,
            capped=self._capped,
            was_cut_off=timed_out or left_some or code < 0,
            stderr=self._feeds.tail if self._setup.keeps_stderr else b"",
        )

    def _ends_by(self, deadline: float, wakeup: int, orders: int) -> bool:
        check_at = time.monotonic() + _CAPS_POLL_S
        while (now := time.monotonic()) < deadline:
            if now >= check_at:
                self._enforce_caps()
                check_at = time.monotonic() + _CAPS_POLL_S
            ready = self._feeds.wait([wakeup, orders], max(min(deadline, check_at) - now, 0))
            if orders in ready:
                raise EOFError
            if ready:
                os.read(wakeup, 4096)
                if self._reaped():
                    return True
        return self._reaped()

    def _reaped(self) -> bool:
        while (waited := os.wait4(-1, os.WNOHANG))[0]:
            if waited[0] == self._pid:
                self._ending = waited[1:]
                return True
        return False

    def _enforce_caps(self) -> None:
        if self._setup.caps is None:
            return
        memory_bytes_max, processes_max = self._setup.caps
        processes, disks = process_tree.descendants(), map(os.statvfs, self._setup.in_memory)
        file_bytes = sum((disk.f_blocks - disk.f_bfree) * disk.f_frsize for disk in disks)
        if sum(process.threads for process in processes) > processes_max:
            self._capped = "processes"
        elif file_bytes + sum(process.memory_bytes for process in processes) > memory_bytes_max:
            # Shares shift while they are read if processes start or end, so a second look must agree.
            looks = (sum(map(process_tree.fair_memory_bytes, process_tree.descendants())) for _ in range(2))
            is_over = all(file_bytes + fair_bytes > memory_bytes_max for fair_bytes in looks)
            self._capped = "memory" if is_over else None
        if self._capped:
            process_tree.kill_all(self._is_sandboxed)


def _status_of(exit_code: int) -> str:
    if exit_code < 0:
        return "terminated_by_signal"
    return "nonzero_exit" if exit_code else "ok"


def _spawn(
    binary: str, words: list[bytes], variables: dict[bytes, bytes], streams: tuple[int, ...], leads_session: bool
) -> int:
    actions = [(os.POSIX_SPAWN_DUP2, descriptor, number) for number, descriptor in enumerate(streams)]
    if not leads_session:
        return os.posix_spawn(binary, words, variables, file_actions=actions, setsigdef=_SIGNALS, setpgroup=0)
    try:
        return os.posix_spawn(binary, words, variables, file_actions=actions, setsigdef=_SIGNALS, setsid=True)
    except NotImplementedError:  # Conda's Python is built for a glibc too old for that. This is slower, but the same.
        stdin, stdout, stderr = streams
        process = subprocess.Popen(
            words, executable=binary, stdin=stdin, stdout=stdout, stderr=stderr, env=variables, start_new_session=True
        )
        process.returncode = 0  # Or it would wait for the process when collected, and take the status from us.
        return process.pid


@contextlib.contextmanager
def _cpu_limit_lent(cpu_s: int | None) -> Iterator[None]:
    """Take a case's CPU limit while it is spawned, so that it inherits that.

    A fork could set its own, but takes as long as a whole small case.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_CPU)
    if cpu_s is not None:
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_s if hard < 0 else min(cpu_s, hard), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_CPU, (soft, hard))
