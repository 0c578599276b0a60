"""One side of a comparison: an agent's runs in a campaign, grouped by scenario and judged."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tracestore.engine.analysis.comparison.results import FLAKY, Standing
from tracestore.engine.analysis.trials import RUNS_WITH_SCENARIO
from tracestore.engine.verdicts.coverage.measurement import Counts, bins_hit
from tracestore.engine.verdicts.expectations.definition import Expectations
from tracestore.engine.verdicts.expectations.layers import FAIL, INVALID, PASS, RunScore, score_run
from tracestore.engine.verdicts.expectations.report import Matcher, logged_expectations
from tracestore.engine.verdicts.expectations.rubric_judge import RecordedJudge
from tracestore.engine.verdicts.expectations.scenario_scores import scenario_score
from tracestore.engine.verdicts.outcomes import BY_INVARIANTS, BY_LABEL, Outcome, labels, outcomes
from tracestore.engine.verdicts.spec import Spec
from tracestore.errors import InputError
from tracestore.index.rows import CHOSEN, to_json
from tracestore.store import Store

_NAMES_MAX = 10


class Key(NamedTuple):
    is_scored: bool
    scenario: str


class Group(NamedTuple):
    """The runs of one scenario."""

    name: str
    weight: int
    standing: Standing
    passing: list[str]
    failing: list[str]
    """First those that failed for the standing's reason."""


class Side:
    def __init__(self, store: Store, campaign: str, agent: str | None, option: str, usual: str | None = None) -> None:
        """If the campaign has several agents and none is named, `usual` is taken. `option` is how to name one."""
        self.store, self.campaign = store, campaign
        self._agents = self._distinct("agent", store.select(campaign=campaign))
        if agent is None and len(self._agents) > 1 and (agent := usual) is None:
            raise InputError(f"campaign {campaign} has several agents. Choose with {option}: {_listed(self._agents)}")
        self.run_ids = store.select(campaign=campaign, agent=agent)
        self.agent = agent or next(iter(self._agents), None)
        self.groups: dict[Key, Group] = {}
        self.unnamed = self.left_out = 0

    def _distinct(self, column: str, run_ids: list[str]) -> list[str]:
        query = f"SELECT DISTINCT {column} FROM runs WHERE {CHOSEN} AND {column} IS NOT NULL ORDER BY 1"
        return [name for (name,) in self.store.sql(query, [to_json(run_ids)])]

    def why_empty(self) -> str | None:
        if self.run_ids:
            return None
        if self.store.select(campaign=self.campaign):
            return f"campaign {self.campaign} has no agent {self.agent}. It has: {_listed(self._agents)}"
        campaigns = self._distinct("campaign", self.store.select())
        return f"there is no campaign {self.campaign}. The store has: {_listed(campaigns)}"

    def logged(self) -> dict[str, Expectations]:
        """What its scored scenarios expected when they last ran."""
        query = f"SELECT arg_max(run_id, logged_at) FROM runs WHERE {CHOSEN} AND origin = 'campaign'"
        rows = self.store.sql(f"{query} GROUP BY scenario_id ORDER BY min(logged_at)", [to_json(self.run_ids)])
        own = Matcher(None)
        return {one.name: one for trace in self.store.traces(row[0] for row in rows) for one in own(trace)}

    def judge(self, ruler: Sequence[Expectations], judge: RecordedJudge, spec: Spec, score: str | None) -> Counts:
        """Fills `groups`. The coverage is counted in the same pass."""
        applying, coverage = Matcher(ruler), Counts(spec.model)
        labelled, unscored = labels(self.store, self.run_ids), []
        scored = defaultdict[str, list[RunScore]](list)
        for trace in self.store.traces(self.run_ids):
            found = applying(trace)
            if not found and logged_expectations(trace):
                self.left_out += 1
                continue
            coverage.add(trace.id, *bins_hit(spec.model, trace))
            if not found:
                unscored.append(trace.id)
            for expected in found:
                scored[expected.name].append(_relabelled(score_run(trace, expected, judge), labelled.get(trace.id)))
        for expected in ruler:
            if runs := scored.get(expected.name):
                self.groups[Key(True, expected.name)] = _scored_group(expected, runs)
        self._group_as_in_summary(outcomes(self.store, unscored, spec.invariants, score))
        return coverage

    def _group_as_in_summary(self, judged: dict[str, Outcome]) -> None:
        query = f"""
            SELECT scenario, any_value(coalesce(scenario_id, task)), list(run_id ORDER BY logged_at, run_id)
            FROM {RUNS_WITH_SCENARIO} JOIN (SELECT run_id, task FROM runs) USING (run_id) WHERE {CHOSEN}
            GROUP BY scenario ORDER BY min(logged_at), 1"""
        for scenario, name, run_ids in self.store.sql(query, [to_json(list(judged))]):
            if scenario is None:
                self.unnamed = len(run_ids)
            else:
                self.groups[Key(False, scenario)] = _plain_group(name, {one: judged[one] for one in run_ids})


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_NAMES_MAX]) + ", …" * (len(names) > _NAMES_MAX) or "none"


def _relabelled(run: RunScore, label: Outcome | None) -> RunScore:
    if label is None:
        return run
    return replace(run, verdict=PASS, reason=None) if label.passed else replace(run, verdict=FAIL, reason=_why(label))


def _scored_group(expected: Expectations, runs: list[RunScore]) -> Group:
    found = scenario_score(expected, None, None, runs)
    standing = Standing(found.verdict, found.passes.passed, found.passes.judged, found.invalid, found.reason)
    failing = sorted((run for run in runs if run.verdict == FAIL), key=lambda run: run.reason != found.reason)
    passing = [run.run_id for run in runs if run.verdict == PASS]
    return Group(expected.name, found.risk_weight, standing, passing, [run.run_id for run in failing])


def _plain_group(name: str, runs: dict[str, Outcome]) -> Group:
    passing, failing, unknown = (
        [run_id for run_id, outcome in runs.items() if outcome.passed is result] for result in (True, False, None)
    )
    verdict = FAIL if failing and not passing else INVALID if unknown else FLAKY if failing else PASS
    reasons = Counter(_why(runs[run_id]) for run_id in (unknown if verdict == INVALID else failing))
    reason = reasons.most_common(1)[0][0] if reasons else None
    standing = Standing(verdict, len(passing), len(passing) + len(failing), len(unknown), reason)
    return Group(name, 1, standing, passing, failing)


def _why(outcome: Outcome) -> str:
    if outcome.passed is None:
        return outcome.basis
    reasons = {BY_LABEL: "a person labelled it a failure", BY_INVARIANTS: f"it violates {outcome.violated}"}
    return reasons.get(outcome.basis, f"its {outcome.basis} is below 1")
