"""Run agents that no worker could load, such as closures, in the caller's own process."""

import contextvars
import os
import random
from concurrent.futures import Future
from pathlib import Path

from tracestore.engine.campaigns.assessment import judge
from tracestore.engine.campaigns.jobs import Assignment, Job, Outcome
from tracestore.engine.campaigns.target import Target
from tracestore.engine.campaigns.trials import Trials
from tracestore.log.writer import LogWriter
from tracestore.recording import scope
from tracestore.recording.journal import new_run_id
from tracestore.traces import Trace


class InProcess:
    """As `Workers`, but nothing can end an agent that hangs."""

    width = 1
    batch_s = 0.2

    def __init__(self, store: Path, target: Target) -> None:
        self._log, self._target = LogWriter(store, f"-{os.urandom(4).hex()}"), target
        self._trials: dict[str, Trials] = {}

    def submit(self, assignment: Assignment, jobs: list[Job]) -> "Future[list[Outcome]]":
        if assignment.agent not in self._trials:
            self._trials[assignment.agent] = Trials(self._log, self._target, assignment, KeyboardInterrupt)
        spec, future = self._target.spec, Future[list[Outcome]]()
        runs = (self._run(self._trials[assignment.agent], job) for job in jobs)
        future.set_result([judge(Trace.from_lines(lines), spec.invariants, spec.model) for lines in runs])
        return future

    def _run(self, trials: Trials, job: Job) -> bytes:
        ambient, dice = scope.ambient, random.getstate()
        try:
            return contextvars.copy_context().run(trials.run, job, new_run_id(), gathers=False)
        finally:
            scope.ambient = ambient
            random.setstate(dice)

    def close(self) -> None:
        for trials in self._trials.values():
            trials.close()
        self._log.close()
