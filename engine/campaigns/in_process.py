"""Run agents that no worker could load, such as closures, in the caller's own process."""

import contextvars
import os
import random
from concurrent.futures import Future
from pathlib import Path

from tracestore.engine.campaigns.assessment import Assessment
from tracestore.engine.campaigns.jobs import Assignment, Job
from tracestore.engine.campaigns.target import Target
from tracestore.engine.campaigns.trials import TrialRunner
from tracestore.log.writer import LogWriter
from tracestore.recording import scope
from tracestore.recording.journal import new_run_id
from tracestore.traces import Trace


class InProcess:
    """A pool with no workers, which runs each job as it is submitted. Nothing can end an agent that hangs."""

    width = 1
    batch_s = 0.2

    def __init__(self, store: Path, target: Target) -> None:
        self._log, self._target = LogWriter(store, f"-{os.urandom(4).hex()}"), target
        self._runners: dict[str, TrialRunner] = {}

    def submit(self, assignment: Assignment, jobs: list[Job]) -> "Future[list[Assessment]]":
        if assignment.agent not in self._runners:
            self._runners[assignment.agent] = TrialRunner(self._log, self._target, assignment, KeyboardInterrupt)
        runner, future = self._runners[assignment.agent], Future[list[Assessment]]()
        future.set_result([runner.assess(Trace.from_lines(self._run(runner, job))) for job in jobs])
        return future

    def _run(self, runner: TrialRunner, job: Job) -> bytes:
        ambient, random_state = scope.ambient, random.getstate()
        try:
            return contextvars.copy_context().run(runner.run, job, new_run_id(), gathers=False)
        finally:
            scope.ambient = ambient
            random.setstate(random_state)

    def close(self) -> None:
        for runner in self._runners.values():
            runner.close()
        self._log.close()
