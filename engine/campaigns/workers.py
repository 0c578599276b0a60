"""Worker processes on this machine. Even a serial campaign has one, so that no agent can take the campaign down."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing import Pipe
from pathlib import Path
from typing import Protocol

import msgspec

from tracestore.engine.campaigns.jobs import ENDED_OVERDUE_RUN, UNREPORTED_MAX, Assignment, Casualty, Job, Outcome
from tracestore.engine.running.sources.meter import past_deadline
from tracestore.errors import InputError, TracestoreError

_POLL_S = 0.2
_EXIT_S_MAX = 3.0
# A worker ends an overdue run itself. This is for one that cannot, as when C code holds the interpreter's lock.
_GRACE_S = 3.0
_COMMAND_GRACE_S = 20.0
_KILLED_FROM_OUTSIDE = (-signal.SIGKILL, -signal.SIGTERM, 128 + signal.SIGTERM)

_decode = msgspec.json.Decoder(Outcome).decode_lines


class Workers(Protocol):
    width: int
    batch_s: float
    """About how long a batch should take."""

    def submit(self, assignment: Assignment, jobs: list[Job]) -> "Future[list[Outcome]]": ...

    def close(self) -> None: ...


class Worker:
    """Starts its process when it is needed, and again whenever that dies."""

    def __init__(self, store: Path, *, seals: bool = False) -> None:
        """If it `seals`, each batch's segments are closed when the batch is done."""
        self._store, self._seals = store, seals
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False

    def run(self, assignment: Assignment, jobs: list[Job]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        casualty: Casualty | None = None
        deaths = 0
        while left := jobs[len(outcomes) :]:
            ids = os.urandom(12 * len(left)).hex()
            run_ids = [ids[start : start + 24] for start in range(0, len(ids), 24)]
            done, status = self._attempt(assignment, left, run_ids, casualty)
            outcomes += done
            if len(done) == len(left):
                break
            deaths = 1 if done else deaths + 1
            if deaths > 2 or (deaths == 2 and casualty and casualty.reason) or not self._has_started:
                raise InputError(f"a worker {_died(status)} while it loaded the target or applied its invariants")
            casualty = Casualty(self._mark, run_ids[len(done) :][:UNREPORTED_MAX])
            if status is None:
                casualty = casualty._replace(reason="timeout", detail=past_deadline(assignment.setting.deadline_s))
            elif status not in (*_KILLED_FROM_OUTSIDE, ENDED_OVERDUE_RUN) or deaths == 2:
                casualty = casualty._replace(reason="error", detail=f"the agent's process {_died(status)}")
        return outcomes

    def _attempt(
        self, assignment: Assignment, jobs: list[Job], run_ids: list[str], casualty: Casualty | None
    ) -> tuple[list[Outcome], int | None]:
        """The outcomes of the first jobs, and how the process ended if it did: None if it had to be killed."""
        if self._process is not None and self._process.poll() is not None:
            self._end()
        process, setting = self._process or self._start(), assignment.setting
        patience_s = setting.deadline_s + (_COMMAND_GRACE_S if setting.command else _GRACE_S)
        descriptor, size, moved_at = self._outcomes.fileno(), 0, time.monotonic()
        self._outcomes.truncate(self._outcomes.seek(0))  # The process shares this position.
        self._has_started, status = False, None
        try:
            self._connection.send((assignment, jobs, run_ids, casualty, self._seals))
            while not self._has_started or time.monotonic() - moved_at < patience_s:
                if self._connection.poll(_POLL_S):
                    if isinstance(message := self._connection.recv(), TracestoreError):
                        raise message
                    if message == "done":
                        return self._read(), 0
                    self._has_started, moved_at = True, time.monotonic()
                elif process.poll() is not None:  # A child of the agent's may hold the connection open.
                    raise EOFError
                elif (grown := os.fstat(descriptor).st_size) > size:
                    size, moved_at = grown, time.monotonic()
        except (EOFError, ConnectionError):
            status = process.wait()
            self._has_started = self._has_started or status in _KILLED_FROM_OUTSIDE
        done = self._read()
        self._end()
        return done, status

    def _start(self) -> "subprocess.Popen[bytes]":
        if self._is_closed:
            raise InterruptedError
        self._connection, theirs = Pipe()
        self._outcomes = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  It lives as long as the process.
        self._mark = f"-{os.urandom(4).hex()}"
        descriptors = [theirs.fileno(), self._outcomes.fileno()]
        command = [sys.executable, "-P", "-m", "tracestore.engine.campaigns.worker", *map(str, descriptors)]
        # Sets of strings must be in one order in every worker, and standard output is the report's.
        environment = {"PYTHONHASHSEED": "0", **os.environ}
        with theirs:
            self._process = subprocess.Popen(
                [*command, str(self._store), self._mark],
                stdin=subprocess.DEVNULL,
                stdout=2,
                env=environment,
                pass_fds=descriptors,
                start_new_session=True,
            )
        return self._process

    def _read(self) -> list[Outcome]:
        self._outcomes.seek(0)
        return _decode(self._outcomes.read().rpartition(b"\n")[0])

    def _end(self) -> None:
        process, self._process = self._process, None
        assert process is not None
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)  # And whatever the agent started.
        process.wait()
        self._connection.close()
        self._outcomes.close()

    def interrupt(self) -> None:
        """From any thread. The process ends its run as aborted, seals its segment, and is not started again."""
        self._is_closed = True
        if process := self._process:
            process.terminate()

    def close(self) -> None:
        self.interrupt()
        if process := self._process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_S_MAX)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def _died(status: int | None) -> str:
    if status is None:
        return "hung"
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    return f"exited with status {status}" if status >= 0 else f"was ended by {name}"


class LocalWorkers:
    batch_s = 0.2

    def __init__(self, store: Path, width: int) -> None:
        self.width = width
        self._all = [Worker(store) for _ in range(width)]
        self._idle = queue.LifoQueue[Worker]()
        for worker in self._all:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(width)

    def submit(self, assignment: Assignment, jobs: list[Job]) -> "Future[list[Outcome]]":
        return self._threads.submit(self._run, assignment, jobs)

    def _run(self, assignment: Assignment, jobs: list[Job]) -> list[Outcome]:
        worker = self._idle.get()
        try:
            return worker.run(assignment, jobs)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._all:
            worker.interrupt()
        for worker in self._all:
            worker.close()
        self._threads.shutdown()
