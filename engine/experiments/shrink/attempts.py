"""Run scenarios for the shrinker, each at most once, and count what that costs."""

from collections.abc import Iterator

from msgspec.structs import replace

from tracestore.engine.campaigns.jobs import Assignment, Job
from tracestore.engine.campaigns.workers import Worker
from tracestore.engine.running.plan import Plan
from tracestore.engine.running.replay.blind_spots import doubts, effect_targets, refusal_text
from tracestore.engine.running.replay.packed_runs import packed
from tracestore.engine.running.replay.reuse import is_refusal
from tracestore.engine.scenarios.scenario import Scenario, scenario_id, to_plain
from tracestore.engine.scenarios.setting import given_to, setting_of
from tracestore.recording.boundary import LIVE, RECORDED
from tracestore.store import Store
from tracestore.traces import Trace

_RECORDINGS_MAX = 50
_LOGGED_MAX = 500


class Attempts:
    def __init__(self, store: Store, worker: Worker, assignment: Assignment, plan: Plan, original: Trace) -> None:
        self.evaluations = self.from_log = self.live_model_calls = self.live_tool_calls = self.reused_model_calls = 0
        self.cost: float | None = None
        self.stops: dict[str, None] = {}
        """Why attempts were cut short."""
        self._worker, self._assignment, self._plan = worker, assignment, plan
        self._traces: dict[tuple[str | None, int | None], Trace] = {}
        self._logged = {(trace.scenario_id, trace.trial): trace for trace in _earlier(store, assignment)}
        self._recordings = [original, *list(self._logged.values())[-_RECORDINGS_MAX:]]

    def trace(self, scenario: Scenario, trial: int) -> Trace:
        key = (scenario_id(plain := to_plain(replace(scenario, seed=None))), trial)
        # The first is always run, since the log cannot know whether a library or a server has changed.
        if key not in self._traces and self._traces and key in self._logged:
            self._traces[key] = self._logged[key]
            self.from_log += 1
        if key not in self._traces:
            self._traces[key] = self._run(Job(None, trial, self._recordings[0].seed, plain))
        return self._traces[key]

    def _run(self, job: Job) -> Trace:
        limit = self._plan.live_calls_max
        left = None if limit is None else limit - self.live_model_calls - self.live_tool_calls
        # A repeat that was given the same answers again would be no new trial.
        plan = replace(self._plan, live_calls_max=left, live_model=job.trial > 0)
        recordings = packed(self._recordings)
        [outcome] = self._worker.run(replace(self._assignment, reuse=plan, recordings=recordings), [job])
        trace = Trace.from_lines(outcome.lines)
        live = [call for call in trace.model_calls if call.served_from == LIVE or call.fault == "cut"]
        tools = [call for call in trace.tool_calls if call.served_from == LIVE]
        self.evaluations += 1
        self.live_model_calls += len(live)
        self.live_tool_calls += len(tools)
        self.reused_model_calls += sum(
            call.served_from == RECORDED and not is_refusal(call.error) for call in trace.model_calls
        )
        if costs := [call.cost for call in live if call.cost is not None]:
            self.cost = (self.cost or 0) + sum(costs)
        if live or tools:
            self._recordings = [self._recordings[0], *self._recordings[1:][-_RECORDINGS_MAX:], trace]
        if (refused := effect_targets([trace], "refused")) and doubts(self._recordings[:1], [trace]):
            self.stops[refusal_text(refused, "--network HOST")] = None  # It may have failed for want of them.
        if trace.terminal_reason == "aborted":
            self.stops[trace.error.error if trace.error else "an attempt was aborted"] = None
        return trace


def _earlier(store: Store, assignment: Assignment) -> Iterator[Trace]:
    """Attempts that ran the same code, while this run or another of its campaign was shrunk."""
    query = """
        SELECT run_id FROM runs WHERE origin = 'shrink' AND agent = $1 AND campaign IS NOT DISTINCT FROM $2
            AND terminal_reason NOT IN ('incomplete', 'aborted') ORDER BY logged_at DESC LIMIT $3"""
    run_ids = [run_id for (run_id,) in store.sql(query, [assignment.agent, assignment.campaign, _LOGGED_MAX])]
    now = assignment.setting
    for trace in store.traces(reversed(run_ids)):
        then = (given := given_to(trace)) and setting_of(given)
        if then and (then.digest, then.command, then.deadline_s) == (now.digest, now.command, now.deadline_s):
            yield trace
