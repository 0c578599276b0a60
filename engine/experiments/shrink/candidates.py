"""Run the shrinker's candidates, with as few live calls as the earlier runs allow."""

from collections.abc import Iterator

from msgspec.structs import replace

from tracestore.engine.campaigns.input_files import changed_file
from tracestore.engine.campaigns.jobs import Assignment, Job
from tracestore.engine.experiments.experiment import Attempt, Experiment, Variation
from tracestore.engine.experiments.scenario_runs import ScenarioRunner
from tracestore.engine.running.plan import Plan, volatile_parts
from tracestore.engine.running.replay.interventions import OtherScenario
from tracestore.engine.running.replay.packed_runs import packed
from tracestore.engine.running.replay.permissions import Permissions
from tracestore.engine.running.sandbox.choice import for_running_again, reach_of
from tracestore.engine.scenarios.scenario import Scenario, to_plain
from tracestore.engine.scenarios.setting import given_to, setting_of
from tracestore.store import Store
from tracestore.traces import Trace

_RECORDINGS_MAX = 50
_LOGGED_MAX = 500


class ReusingRunner(ScenarioRunner):
    """Gives a call the answer that an equal call had in an earlier run, and lets no real tool run unasked."""

    model_use = "for requests that the log lacks"

    def __init__(
        self,
        store: Store,
        original: Trace,
        assignment: Assignment,
        scenario: Scenario,
        permissions: Permissions,
        *,
        resume: bool,
    ) -> None:
        """Earlier attempts always lend their models' answers. With `resume`, they also stand for new attempts."""
        fields, texts = volatile_parts(permissions.volatile)
        self._plan = Plan(
            original.id,
            fields=fields,
            texts=texts,
            live_tools=permissions.live_tools,
            allow=list(permissions.allow),
            network=list(permissions.network),
        )
        assignment = replace(assignment, origin="shrink", campaign=original.campaign)
        if assignment.setting.command:
            confinement = for_running_again(store, [original], reach_of(self._plan, original), permissions.sandbox)
            assignment = replace(assignment, confinement=confinement.without_keeping())
        # Only the result's folder is kept, which is no attempt's doing.
        permissions = permissions._replace(sandbox=permissions.sandbox._replace(keep=None))
        super().__init__(store, original, assignment, scenario, permissions)
        earlier = list(_earlier_attempts(store, assignment))
        reused = [one for one in earlier if resume and not changed_file([one], assignment.setting.cwd)]
        self.logged = [(Variation([OtherScenario(one.stored.scenario)], one.trial or 0), one) for one in reused]
        """The attempts of earlier shrinks that need not be made again."""
        self._original, self._recordings = original, earlier[-_RECORDINGS_MAX:]

    def job_for(self, variation: Variation, live_calls_max: int | None) -> tuple[Assignment, Job]:
        assignment, job = super().job_for(variation, live_calls_max)
        # A repeat that was given the same answers again would be no new trial.
        plan = replace(self._plan, live_calls_max=live_calls_max, live_model=job.trial > 0)
        return replace(assignment, reuse=plan, recordings=packed([self._original, *self._recordings])), job

    def learn(self, trace: Trace) -> None:
        """Let later attempts reuse the answers in this run."""
        self._recordings = [*self._recordings[-_RECORDINGS_MAX:], trace]


class Candidates:
    """Tries scenarios, and keeps account of the attempts that the shrinker has looked at.

    A repeat that was only started ahead of need counts for nothing here, so it cannot change the result.
    """

    def __init__(self, experiment: Experiment, runner: ReusingRunner) -> None:
        self.evaluations = self.from_log = 0
        self.stops: dict[str, None] = {}
        """Why attempts were cut short."""
        self._experiment, self._runner = experiment, runner
        self._seen: set[str] = set()

    def attempts(self, scenario: Scenario, repeats: int) -> Iterator[Attempt]:
        change = OtherScenario(to_plain(replace(scenario, seed=None)))
        for attempt in self._experiment.attempts(Variation([change], trial) for trial in range(repeats)):
            if attempt.trace.id not in self._seen:
                self._take_in(attempt)
            yield attempt

    def first_attempt(self, scenario: Scenario) -> Attempt:
        return next(self.attempts(scenario, 1))

    def _take_in(self, attempt: Attempt) -> None:
        self._seen.add(attempt.trace.id)
        if attempt.expense.runs:
            self.evaluations += 1
        else:
            self.from_log += 1
        if attempt.expense.live_calls:
            self._runner.learn(attempt.trace)
        self.stops |= dict.fromkeys(reason for reason in (attempt.doubt, attempt.stopped) if reason)


def _earlier_attempts(store: Store, assignment: Assignment) -> Iterator[Trace]:
    """The attempts that ran the same code, while this run or another of its campaign was shrunk. Oldest first."""
    query = """
        SELECT run_id FROM runs WHERE origin = 'shrink' AND agent = $1 AND campaign IS NOT DISTINCT FROM $2
            AND terminal_reason NOT IN ('incomplete', 'aborted') ORDER BY logged_at DESC LIMIT $3"""
    run_ids = [run_id for (run_id,) in store.sql(query, [assignment.agent, assignment.campaign, _LOGGED_MAX])]
    now = assignment.setting
    for trace in store.traces(reversed(run_ids)):
        if given := given_to(trace):
            then = setting_of(given)
            if all(getattr(then, name) == getattr(now, name) for name in ("digest", "command", "deadline_s", "policy")):
                yield trace
