"""Run an experiment's variations as forks, which cost only what comes after their first change."""

import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from tracestore.capture import install
from tracestore.engine.experiments.experiment import Attempt, Expense, Variation
from tracestore.engine.experiments.recorded_command import RecordedCommand
from tracestore.engine.running.plan import Plan
from tracestore.engine.running.replay.interventions import Intervention
from tracestore.engine.running.replay.permissions import Permissions
from tracestore.engine.running.replay.plan_builder import plan_for
from tracestore.engine.running.sandbox.choice import reach_of
from tracestore.engine.running.sandbox.settings import Confinement
from tracestore.engine.support.signing import make_key
from tracestore.events import ModelCalled, ToolCalled
from tracestore.recording.boundary import LIVE, RECORDED
from tracestore.recording.settings import Capture
from tracestore.store import Store
from tracestore.traces import Trace


class ForkRunner:
    """Forks the parent's command, or `command`. Each fork is stopped after `calls_max` calls, recorded or live."""

    model_use = "after the change"

    def __init__(
        self, store: Store, parent: Trace, command: Sequence[str], permissions: Permissions, *, calls_max: int
    ) -> None:
        self.parent, self.permissions, self._calls_max = parent, permissions, calls_max
        self._command = RecordedCommand(store, parent, command)
        unchanged = self.plan([])
        self.confinement: Confinement = self._command.confinement(unchanged, permissions.sandbox)
        self.real_tools = ["any tool"] if permissions.live_tools else reach_of(unchanged, parent).tools
        # These set the process up on first use, which two forks must not do at once.
        install(Capture())
        make_key()

    @cached_property
    def live_calls_each(self) -> int:
        """Each run counts its calls anew in each process that makes some."""
        calls = (event for trace in self._command.recordings for event in trace.events)
        counters = {(call.run_id, call.writer) for call in calls if isinstance(call, ModelCalled | ToolCalled)}
        return self._calls_max * max(len(counters), 1)

    def plan(self, interventions: Sequence[Intervention]) -> Plan:
        """Raises `InputError` if the parent cannot be forked in this way."""
        plan = plan_for(self.parent.stored, interventions, self.permissions)
        plan.calls_max = self._calls_max
        return plan

    def new_worker(self) -> "_ForkWorker":
        return _ForkWorker(self, self._command)


class _ForkWorker:
    """Supervises one fork at a time, on a thread of this process."""

    def __init__(self, runner: ForkRunner, command: RecordedCommand) -> None:
        self._runner, self._command = runner, command
        self._interrupted = threading.Event()

    def run(self, variation: Variation, live_calls_max: int | None) -> Attempt:
        plan, permissions = self._runner.plan(variation.interventions), self._runner.permissions
        plan.live_calls_max = live_calls_max
        sandbox = permissions.sandbox
        if sandbox.keep is not None:
            sandbox = sandbox._replace(keep=Path(sandbox.keep, variation.name))
        fork = self._command.run_quietly(plan, sandbox, permissions.deadline_s, self._interrupted)
        report = fork.report
        if report.interrupted:
            raise KeyboardInterrupt
        expense = Expense(
            runs=1,
            live_model_calls=report.calls.get(f"{LIVE} model", 0),
            live_tool_calls=report.calls.get(f"{LIVE} tool", 0),
            reused_model_calls=report.calls.get(f"{RECORDED} model", 0),
        )
        return Attempt(
            trace=fork.trace,
            expense=expense,
            stopped=report.divergences[0].detail if report.divergences else None,
            doubt=report.unknown[0] if report.refused and report.unknown else None,
        )

    def interrupt(self) -> None:
        self._interrupted.set()

    def close(self) -> None:
        """Each fork has cleaned up after itself."""
