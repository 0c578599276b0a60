"""Worker processes on this machine. Even a serial campaign has one, so that no agent can take the campaign down."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import msgspec

from tracestore.engine.campaigns.assessment import Assessment
from tracestore.engine.campaigns.jobs import ENDED_OVERDUE_RUN, UNREPORTED_MAX, Assignment, DeadWorker, Job
from tracestore.engine.running.sources.meter import past_deadline
from tracestore.engine.support.children import start_connected
from tracestore.engine.support.pool import LocalPool, Pool
from tracestore.errors import InputError, TracestoreError

_POLL_S = 0.2
_EXIT_S_MAX = 3.0
# A worker ends an overdue run itself. This is for one that cannot, as when C code holds the interpreter's lock.
_GRACE_S = 3.0
_COMMAND_GRACE_S = 20.0
_KILLED_FROM_OUTSIDE = (-signal.SIGKILL, -signal.SIGTERM, 128 + signal.SIGTERM)

_decode = msgspec.json.Decoder(Assessment).decode_lines

Workers = Pool[[Assignment, list[Job]], list[Assessment]]


def local_workers(store: Path, width: int) -> Workers:
    return LocalPool(partial(Worker, store), width)


class Worker:
    """The parent's end of a worker process. It starts the process when it is needed, and again whenever that dies."""

    def __init__(self, store: Path, *, seals: bool = False) -> None:
        """If it `seals`, each batch's segments are closed when the batch is done."""
        self._store, self._seals = store, seals
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False
        self._kill_timer = threading.Timer(_EXIT_S_MAX, self._kill)
        self._kill_timer.daemon = True

    def run(self, assignment: Assignment, jobs: list[Job]) -> list[Assessment]:
        assessments: list[Assessment] = []
        dead: DeadWorker | None = None
        deaths = 0
        while left := jobs[len(assessments) :]:
            ids = os.urandom(12 * len(left)).hex()
            run_ids = [ids[start : start + 24] for start in range(0, len(ids), 24)]
            done, status = self._run_batch(assignment, left, run_ids, dead)
            assessments += done
            if len(done) == len(left):
                break
            deaths = 1 if done else deaths + 1
            if deaths > 2 or (deaths == 2 and dead and dead.reason) or not self._has_started:
                raise InputError(f"a worker {_died(status)} while it loaded the target or applied its invariants")
            dead = DeadWorker(self._mark, run_ids[len(done) :][:UNREPORTED_MAX])
            if status is None:
                dead = dead._replace(reason="timeout", detail=past_deadline(assignment.setting.deadline_s))
            elif status not in (*_KILLED_FROM_OUTSIDE, ENDED_OVERDUE_RUN) or deaths == 2:
                dead = dead._replace(reason="error", detail=f"the agent's process {_died(status)}")
        return assessments

    def _run_batch(
        self, assignment: Assignment, jobs: list[Job], run_ids: list[str], dead: DeadWorker | None
    ) -> tuple[list[Assessment], int | None]:
        """The assessments of the first jobs, and how the process ended if it did: None if it had to be killed."""
        if self._process is not None and self._process.poll() is not None:
            self._end()
        process, setting = self._process or self._start(), assignment.setting
        patience_s = setting.deadline_s + (_COMMAND_GRACE_S if setting.command else _GRACE_S)
        descriptor, size, moved_at = self._assessments.fileno(), 0, time.monotonic()
        self._assessments.truncate(self._assessments.seek(0))  # The process shares this position.
        self._has_started, status = False, None
        try:
            self._connection.send((assignment, jobs, run_ids, dead, self._seals))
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
        self._assessments = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  It lives as long as the process.
        self._mark = f"-{os.urandom(4).hex()}"
        self._process, self._connection = start_connected(
            "tracestore.engine.campaigns.worker_main",
            str(self._assessments.fileno()),
            str(self._store),
            self._mark,
            pass_fds=[self._assessments.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=2,  # Standard output is the report's.
            env={"PYTHONHASHSEED": "0", **os.environ},  # Sets of strings must be in one order in every worker.
        )
        return self._process

    def _read(self) -> list[Assessment]:
        self._assessments.seek(0)
        return _decode(self._assessments.read().rpartition(b"\n")[0])

    def _kill(self) -> None:
        if process := self._process:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # And whatever the agent started.

    def _end(self) -> None:
        self._kill()
        process, self._process = self._process, None
        assert process is not None
        process.wait()
        self._connection.close()
        self._assessments.close()

    def interrupt(self) -> None:
        """Have the process end its run as aborted and seal its segment, or else be killed. It is not started again."""
        if self._is_closed:
            return
        self._is_closed = True
        if process := self._process:
            process.terminate()
        self._kill_timer.start()

    def close(self) -> None:
        self.interrupt()
        if process := self._process:
            process.wait()
            self._end()
        self._kill_timer.cancel()


def _died(status: int | None) -> str:
    if status is None:
        return "hung"
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    return f"exited with status {status}" if status >= 0 else f"was ended by {name}"
