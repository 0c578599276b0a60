"""The process that agents run in. `workers.Worker` is the other end."""

import contextlib
import gc
import os
import signal
import sys
import threading
import time
from multiprocessing.connection import Connection
from pathlib import Path

import msgspec

from tracestore.capture.seams import warn_once
from tracestore.engine.campaigns.input_files import InputFiles
from tracestore.engine.campaigns.jobs import UNREPORTED_MAX, Assignment, DeadWorker, Job
from tracestore.engine.campaigns.target import Target, load_target
from tracestore.engine.campaigns.trials import Terminated, TrialRunner
from tracestore.engine.running.sources.meter import BudgetExceeded
from tracestore.errors import TracestoreError
from tracestore.log.writer import LogWriter
from tracestore.traces import Trace

_WATCH_S = 0.05
_SYNC_S = 1.0
_ORPHAN_S = 1.0

_encode_lines = msgspec.json.Encoder().encode_lines


class _WorkerProcess:
    """Runs each batch of jobs that it is sent, and writes their assessments to a file that its parent reads."""

    def __init__(self, connection: Connection, assessments: int, log: LogWriter) -> None:
        self._connection, self._assessments, self._log = connection, os.fdopen(assessments, "wb"), log
        self._parent = os.getppid()
        self._targets: dict[tuple[str, str | None, str], Target] = {}
        self._assignment: Assignment | None = None
        self._runner: TrialRunner | None = None
        self._synced_at = time.monotonic()

    def serve(self) -> None:
        threading.Thread(target=self._watch, daemon=True).start()
        while True:
            assignment, jobs, run_ids, dead, seals = self._connection.recv()
            try:
                self._run(assignment, jobs, run_ids, dead)
                if seals:
                    self._log.close()
                elif time.monotonic() - self._synced_at > _SYNC_S:
                    self._log.append(b"", sync=True)
                    self._synced_at = time.monotonic()
            except TracestoreError as error:
                self._connection.send(error)
            else:
                self._connection.send("done")

    def _run(self, assignment: Assignment, jobs: list[Job], run_ids: list[str], dead: DeadWorker | None) -> None:
        setting = assignment.setting
        os.chdir(setting.cwd)
        # Before the target is loaded, since that is when many agents read their prompts.
        InputFiles.watch(setting.cwd, self._log.store, assignment.sources)
        if (key := (setting.path(setting.target), setting.path(setting.spec), setting.digest)) not in self._targets:
            self._targets[key] = load_target(setting)
            gc.freeze()  # What has been imported need never be searched for cycles again.
        target = self._targets[key]
        if self._runner is None or assignment != self._assignment:
            self.close()
            self._assignment, self._runner = assignment, TrialRunner(self._log, target, assignment)
        runner, gathers = self._runner, len(jobs) > 1

        def report(runs: list[bytes]) -> None:
            assessments = [runner.assess(Trace.from_lines(lines)) for lines in runs]
            self._assessments.write(_encode_lines(assessments))
            self._assessments.flush()

        self._connection.send("started")
        recovered = 0
        for lines in runner.recover(jobs, dead) if dead else ():
            report([lines])
            recovered += 1
        unreported, reported_at = [], time.monotonic()
        for job, run_id in zip(jobs[recovered:], run_ids[recovered:], strict=True):
            if os.getppid() != self._parent:
                raise Terminated
            unreported.append(runner.run(job, run_id, gathers=gathers))
            if len(unreported) == UNREPORTED_MAX or time.monotonic() - reported_at > _WATCH_S:
                report(unreported)
                unreported, reported_at = [], time.monotonic()
        report(unreported)

    def close(self) -> None:
        if self._runner:
            self._runner.close()

    def _watch(self) -> None:
        while True:
            time.sleep(_WATCH_S)
            if os.getppid() != self._parent:  # Nobody is waiting any more. A quick run may still end first.
                time.sleep(_ORPHAN_S)
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(_ORPHAN_S)
                os.killpg(os.getpid(), signal.SIGKILL)
            with contextlib.suppress(TracestoreError):  # The agent's thread will meet it too, and report it.
                if self._runner:
                    self._runner.watch()


def _terminate(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)
    raise Terminated


def _thread_failed(failure: threading.ExceptHookArgs) -> None:
    if isinstance(failure.exc_value, BudgetExceeded):
        warn_once(f"a thread of the agent's was ended by a call that was refused: {failure.exc_value.args[0]}")
    else:
        threading.__excepthook__(failure)


def main(connection: str, assessments: str, store: str, mark: str) -> None:
    signal.signal(signal.SIGTERM, _terminate)
    threading.excepthook = _thread_failed
    for descriptor in (connection, assessments):
        os.set_inheritable(int(descriptor), False)
    log, status = LogWriter(Path(store), mark, rotates=True), 0
    worker = _WorkerProcess(Connection(int(connection)), int(assessments), log)
    try:
        worker.serve()
    except Terminated:
        status = 128 + signal.SIGTERM
    except (EOFError, ConnectionError):
        pass
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    log.close()
    worker.close()
    sys.stdout.flush()
    os._exit(status)  # An agent may have left threads behind.


if __name__ == "__main__":
    main(*sys.argv[1:])
