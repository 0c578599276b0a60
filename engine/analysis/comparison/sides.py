"""One side of a comparison: an agent's runs in a campaign, grouped by scenario and judged."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tracestore.engine.analysis.comparison.results import FLAKY, Standing
from tracestore.engine.verdicts.coverage.measurement import Counts, bins_hit
from tracestore.engine.verdicts.expectations import logged_expectations
from tracestore.engine.verdicts.expectations.definition import Expectations
from tracestore.engine.verdicts.expectations.report import Matcher, score_traces
from tracestore.engine.verdicts.expectations.rubric_judge import RecordedJudge
from tracestore.engine.verdicts.expectations.run_score import FAIL, INVALID, PASS, RunScore
from tracestore.engine.verdicts.expectations.scenario_scores import scenario_score
from tracestore.engine.verdicts.outcomes import Basis, Outcome, labels, outcomes
from tracestore.engine.verdicts.spec import Spec
from tracestore.errors import InputError
from tracestore.selection import Selection
from tracestore.store import Store
from tracestore.traces import Trace

_NAMES_MAX = 10


class ScenarioKey(NamedTuple):
    """What pairs a scenario across two campaigns: its name if it is a scored one, else its key as a trial."""

    is_scored: bool
    scenario: str


class ScenarioRuns(NamedTuple):
    """One side's runs of one scenario."""

    name: str
    weight: int
    standing: Standing
    passing: list[str]
    failing: list[str]
    """In front are those that failed for the standing's reason."""


class Side:
    """One agent's runs in one campaign."""

    def __init__(self, store: Store, campaign: str, agent: str | None, option: str, usual: str | None = None) -> None:
        """If the campaign has several agents and none is named, `usual` is taken. `option` is how to name one."""
        self.store, self.campaign = store, campaign
        self._whole_campaign = store.selection(campaign=campaign)
        self._agents = _distinct("agent", self._whole_campaign)
        if agent is None and len(self._agents) > 1:
            if usual is None:
                choices = _listed(self._agents)
                raise InputError(f"campaign {campaign} has several agents. Choose with {option}: {choices}")
            agent = usual
        self.selection = self._whole_campaign.where(agent=agent)
        self.agent = agent or next(iter(self._agents), None)
        self.groups: dict[ScenarioKey, ScenarioRuns] = {}
        self.unnamed = self.left_out = 0

    def why_empty(self) -> str | None:
        if self.selection:
            return None
        if self._whole_campaign:
            return f"campaign {self.campaign} has no agent {self.agent}. It has: {_listed(self._agents)}"
        campaigns = _distinct("campaign", self.store.selection())
        return f"there is no campaign {self.campaign}. The store has: {_listed(campaigns)}"

    def logged(self) -> dict[str, Expectations]:
        """What its scored scenarios expected when they last ran."""
        latest = self.selection.sql("""
            SELECT arg_max(run_id, logged_at) FROM runs WHERE origin = 'campaign'
            GROUP BY scenario_id ORDER BY min(logged_at)""")
        own = Matcher(None)
        return {one.name: one for trace in self.store.traces(row[0] for row in latest) for one in own(trace)}

    def judge(
        self, expectations: Sequence[Expectations], judge: RecordedJudge, spec: Spec, score: str | None
    ) -> Counts:
        """Fill `groups`, and return the coverage, which is counted in the same pass."""
        applying, coverage, unscored = Matcher(expectations), Counts(spec.model), []

        def scored_traces() -> Iterator[Trace]:
            for trace in self.selection.traces():
                is_scored = bool(applying(trace))
                if not is_scored and logged_expectations(trace):
                    self.left_out += 1
                    continue
                coverage.add(trace.id, *bins_hit(spec.model, trace))
                if is_scored:
                    yield trace
                else:
                    unscored.append(trace.id)

        labelled, scored = labels(self.selection), defaultdict[str, list[RunScore]](list)
        for scenario in score_traces(scored_traces(), expectations, judge).scenarios:
            scored[scenario.name] += [_relabelled(run, labelled.get(run.run_id)) for run in scenario.runs]
        for expected in expectations:
            if runs := scored.get(expected.name):
                self.groups[ScenarioKey(True, expected.name)] = _scored_group(expected, runs)
        self._group_unscored(self.selection.among(unscored), spec, score)
        return coverage

    def _group_unscored(self, selection: Selection, spec: Spec, score: str | None) -> None:
        judged = outcomes(self.store, selection, spec.invariants, score)
        names = dict(selection.sql("SELECT run_id, coalesce(scenario_id, task) FROM runs").fetchall())
        for trials in selection.by_scenario(pooled=True):
            if trials.scenario is None:
                self.unnamed += len(trials.run_ids)
            else:
                runs = {run_id: judged[run_id] for run_id in trials.run_ids}
                self.groups[ScenarioKey(False, trials.scenario)] = _plain_group(names[trials.run_ids[0]], runs)


def _distinct(column: str, selection: Selection) -> list[str]:
    query = f"SELECT DISTINCT {column} FROM runs WHERE {column} IS NOT NULL ORDER BY 1"
    return [name for (name,) in selection.sql(query)]


def _listed(names: list[str]) -> str:
    shown = names if len(names) <= _NAMES_MAX else [*names[:_NAMES_MAX], "…"]
    return ", ".join(shown) or "none"


def _relabelled(run: RunScore, label: Outcome | None) -> RunScore:
    if label is None:
        return run
    return replace(run, verdict=PASS, reason=None) if label.passed else replace(run, verdict=FAIL, reason=_why(label))


def _scored_group(expected: Expectations, runs: list[RunScore]) -> ScenarioRuns:
    found = scenario_score(expected, None, None, runs)
    standing = Standing(found.verdict, found.passes.passed, found.passes.judged, found.invalid, found.reason)
    failing = sorted((run for run in runs if run.verdict == FAIL), key=lambda run: run.reason != found.reason)
    passing = [run.run_id for run in runs if run.verdict == PASS]
    return ScenarioRuns(expected.name, found.risk_weight, standing, passing, [run.run_id for run in failing])


def _plain_group(name: str, runs: dict[str, Outcome]) -> ScenarioRuns:
    passing, failing, unknown = (
        [run_id for run_id, outcome in runs.items() if outcome.passed is result] for result in (True, False, None)
    )
    if failing and not passing:
        verdict = FAIL
    elif unknown:
        verdict = INVALID
    else:
        verdict = FLAKY if failing else PASS
    reasons = Counter(_why(runs[run_id]) for run_id in (unknown if verdict == INVALID else failing))
    reason = reasons.most_common(1)[0][0] if reasons else None
    standing = Standing(verdict, len(passing), len(passing) + len(failing), len(unknown), reason)
    return ScenarioRuns(name, 1, standing, passing, failing)


def _why(outcome: Outcome) -> str:
    """Why a run failed, or could not be judged."""
    match outcome.basis:
        case None:
            return outcome.wording
        case Basis.LABEL:
            return "a person labelled it a failure"
        case Basis.INVARIANTS:
            return f"it violates {outcome.violated}"
    return f"its {outcome.wording} is below 1"
