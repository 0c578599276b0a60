"""Run an agent on one scenario, inside a worker."""

import os
import random
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tracestore.capture import install
from tracestore.engine.campaigns.assessment import Assessor
from tracestore.engine.campaigns.input_files import InputFiles
from tracestore.engine.campaigns.jobs import ENDED_OVERDUE_RUN, Assignment, DeadWorker, Job
from tracestore.engine.campaigns.target import Target
from tracestore.engine.running import modes
from tracestore.engine.running.joining.guard import ProcessGuard
from tracestore.engine.running.session import SessionSetup
from tracestore.engine.running.session_log import mark_of, redactor_for
from tracestore.engine.running.sources.env import Env, perform, random_seed
from tracestore.engine.running.sources.functions import Functions
from tracestore.engine.running.sources.meter import Ledger, Meter, past_deadline
from tracestore.engine.scenarios.scenario import Scenario, scenario_id, to_plain
from tracestore.engine.scenarios.setting import TASK_VARIABLE, command_input, task_text
from tracestore.events import Error, Event, Gap, RunEnded, RunStarted, ScenarioGiven
from tracestore.events.gaps import EVERYTHING, UNCOUNTED
from tracestore.log.runs import marked_lines
from tracestore.log.writer import LogWriter
from tracestore.prices.book import prices_of
from tracestore.recording import scope
from tracestore.recording.failures import error_event
from tracestore.recording.journal import GatheringJournal, add_afterwards
from tracestore.recording.run import Run
from tracestore.recording.settings import Capture
from tracestore.recording.sources import Source
from tracestore.traces import Trace
from tracestore.traces.gaps import harness_gap, mocked_tools

# How long an agent may take to unwind after a budget has stopped it.
_UNWIND_S_MAX = 1.0
# And how long its runtime may take to tear down, when the agent hangs.
_RELEASE_S_MAX = 2.0
_CAPTURE = Capture()
_DIED = Gap(kind=UNCOUNTED, detail="its worker died, and may not have logged its last events", hides=EVERYTHING)


class Terminated(BaseException):
    """The worker has been told to leave."""


class TrialRunner:
    """Runs the jobs of one assignment in this process. A run is returned as the lines that were logged for it."""

    def __init__(
        self, log: LogWriter, target: Target, assignment: Assignment, interruption: type[BaseException] = Terminated
    ) -> None:
        self._interruption = interruption
        self._log, self._target, self._assignment = log, target, assignment
        self._setting = setting = assignment.setting
        self._agent = None if setting.command else target.agents([assignment.agent])[assignment.agent]
        self._tools = target.tools()
        self._policy = None
        if setting.policy is not None:
            from tracestore.engine.campaigns.trial_policy import TrialPolicy

            self._policy = TrialPolicy(log.store, assignment)
        self._redactor = redactor_for(assignment.patterns)
        self.assess = Assessor(
            target.rules(setting), self._add_to, prices_of(log.store), keeps_lines=assignment.keeps_lines
        )
        self._running: list[tuple[Run, GatheringJournal, Meter, float]] = []
        """The run under way, if any. Whoever takes it from here ends it: the agent's thread, or the watchdog."""
        self._stopped_at: tuple[str, float] = ("", 0.0)
        install(_CAPTURE)
        scope.follow_concurrency()
        self._guard, self._inputs = ProcessGuard(), InputFiles.watched

    def run(self, job: Job, run_id: str, *, gathers: bool) -> bytes:
        scenario, start, given = self._opening(job)
        if self._setting.command:
            return self._run_command(run_id, scenario, start, given)
        journal = GatheringJournal(self._log, self._redactor, run_id, waits=gathers)
        meter = Meter(scenario, self._setting.prices, Ledger())
        functions = self._target.functions(scenario)
        authority = self._policy.authority() if self._policy else None
        run = Run(journal, self._chain(meter, functions, authority), start, _CAPTURE, self._guard, meter)
        run.begin()
        journal.write(given)
        random.seed(random_seed(start))
        scope.active.set(here := scope.Scope(run))
        scope.ambient, reason, error = here, "completed", None
        self._running.append((run, journal, meter, time.monotonic()))
        try:
            with self._guard.inviting():
                perform(self._agent, Env(run, meter, self._tools, functions))
        except self._interruption:
            reason = "aborted"
            raise
        except BaseException as failure:
            reason, error = "error", None if meter.is_stopped else error_event(failure)
        finally:
            if not self._take():
                threading.Event().wait()  # The watchdog is ending the process.
            scope.active.set(None)  # `ambient` stays, so that stray threads are refused.
            if authority and authority.has_aborted:
                reason, error = "aborted", None
            if self._guard.log_gaps(run, meter) and reason == "error":
                reason = "aborted"  # The refusal may be what it died of.
            run.files_read = self._inputs.of_run() if self._inputs else None
            meter.finish(run, reason, error)
            journal.flush()
        if journal.is_shared:  # A forked child's lines are in a segment of its own.
            return marked_lines(self._log.store, [self._log.mark], [run_id]).get(run_id) or b"".join(journal.lines)
        return b"".join(journal.lines)

    def _chain(self, meter: Meter, functions: Functions | None, authority: Source | None) -> modes.Chain:
        chain = modes.governed(modes.record(), authority) if authority else modes.record()
        chain, assignment = modes.scenario(chain, meter), self._assignment
        if assignment.reuse:
            from tracestore.engine.running.replay.reuse import Reuse

            chain = modes.shrink(chain, Reuse(assignment.recordings, assignment.reuse, meter, self._redactor))
        return modes.with_functions(chain, functions) if functions else chain

    def _add_to(self, trace: Trace, event: Event) -> Event:
        return add_afterwards(self._log, self._redactor, trace.events[-1], event)

    def close(self) -> None:
        self._guard.close()
        if self._agent is not None:
            self._target.release(self._agent)

    def _opening(self, job: Job) -> tuple[Scenario, RunStarted, ScenarioGiven]:
        assignment = self._assignment
        target = self._target
        scenario = target.scenario(job.seed or 0) if job.scenario is None else target.rebuilt(job.scenario, job.seed)
        plain = job.scenario or to_plain(scenario)
        start = RunStarted(
            origin=assignment.origin,
            agent=assignment.agent,
            campaign=assignment.campaign,
            task=plain["task"],
            scenario_id=scenario_id(plain),
            seed=scenario.seed,
            trial=job.trial,
            ordinal=job.ordinal,
            parent_run_id=assignment.parent_run_id,
            tags=plain.get("sampling"),
            rules=assignment.rules,
            witnessing=bool(scenario.name and mocked_tools(plain)),
        )
        if self._policy:
            start = self._policy.start(start)
        return scenario, start, ScenarioGiven(scenario=plain, setting=assignment.logged_setting)

    def _run_command(self, run_id: str, scenario: Scenario, start: RunStarted, given: ScenarioGiven) -> bytes:
        from tracestore.engine.running.subprocess.stdio import Input
        from tracestore.engine.running.subprocess.supervisor import AgentCommand, supervise
        from tracestore.engine.running.top_run import TopRun

        assignment, setting = self._assignment, self._setting
        setup = SessionSetup(
            str(self._log.store), run_id, _CAPTURE, assignment.patterns, given=given, reuse=assignment.reuse
        )
        assignment.confinement.apply_to(setup)
        setup.reads_from = setting.cwd if self._inputs else None
        if self._policy:
            self._policy.apply_to(setup)
        task, typed = command_input(scenario)
        environment, argv = {**os.environ, TASK_VARIABLE: task_text(task)}, setting.argv(task)
        functions = self._target.functions(scenario)
        program = AgentCommand(
            argv=argv,
            cwd=Path.cwd(),
            environment=environment,
            proxied=setting.proxied,
            stdin=Input(typed),
            deadline_s=setting.deadline_s,
            is_quiet=True,
            functions=functions.by_name if functions else {},
            sandbox=assignment.confinement.sandbox,
            is_watched=False,  # Without a sandbox, trials share the folder, and nothing tells whose a change is.
        )
        with TopRun(setup, start, assignment.recordings) as top:
            ending = supervise(top, program).ending
            if functions:
                functions.log_state(top.run)
            top.run.files_read = self._inputs.of_command(top.session, setting.command) if self._inputs else None
            top.finish(*ending)
            # Before our own segment closes, since until then housekeeping leaves the run's others alone.
            lines = marked_lines(self._log.store, [mark_of(run_id)], [run_id])
        if ending.reason == "aborted":
            raise self._interruption
        return lines[run_id]

    def recover(self, jobs: list[Job], dead: DeadWorker) -> Iterator[bytes]:
        """The runs of the first `jobs` that a dead worker logged, as far as they need not be run again."""
        logged = marked_lines(self._log.store, [dead.mark, *map(mark_of, dead.run_ids)], dead.run_ids)
        for job, run_id in zip(jobs, dead.run_ids, strict=False):
            trace = Trace.from_lines(lines) if (lines := logged.get(run_id, b"")) else None
            if trace and (not trace.cut_short or (trace.end and not trace.lost_events and harness_gap(trace))):
                yield lines
                continue
            if dead.reason and not (trace and trace.end):
                journal = GatheringJournal(self._log, self._redactor, run_id, waits=False)
                journal.clock = trace.events[-1].clock if trace else 0
                opening: Any = self._opening(job)[1:] if trace is None else ()
                for event in (*opening, _DIED, Error(error=dead.detail), RunEnded(reason=dead.reason)):
                    journal.write(event)
                yield lines + b"".join(journal.lines)
            return

    def _take(self) -> bool:
        try:
            return bool(self._running.pop())
        except IndexError:
            return False

    def watch(self) -> None:
        """End the process if its agent is overdue, since Python cannot end a thread. The watchdog calls this often."""
        for run, journal, meter, started in self._running[:]:
            journal.flush()
            now = time.monotonic()
            if self._stopped_at[0] != run.id and meter.is_stopped:
                self._stopped_at = (run.id, now)
            ignores_stop = self._stopped_at[0] == run.id and now - self._stopped_at[1] > _UNWIND_S_MAX
            if (ignores_stop or now - started > self._setting.deadline_s) and self._take():
                stack = traceback.format_stack(sys._current_frames()[threading.main_thread().ident or 0])
                error = Error(error=past_deadline(self._setting.deadline_s), traceback="".join(stack))
                with journal.lock:
                    self._guard.log_gaps(run, meter)
                    run.files_read = self._inputs.of_run() if self._inputs else None
                    meter.finish(run, "timeout", error)
                    journal.flush()
                    self._log.close()
                    releasing = threading.Thread(target=self.close, daemon=True)
                    releasing.start()
                    releasing.join(_RELEASE_S_MAX)
                    os._exit(ENDED_OVERDUE_RUN)
