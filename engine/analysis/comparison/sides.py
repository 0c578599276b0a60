"""One side of a comparison: an agent's runs in a campaign, grouped by scenario and judged."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tracestore.engine.analysis.comparison.results import FLAKY, Standing
from tracestore.engine.verdicts.coverage.measurement import Counts, bins_hit
from tracestore.engine.verdicts.coverage.model import CoverageModel
from tracestore.engine.verdicts.criteria import criteria
from tracestore.engine.verdicts.expectations.definition import Expectations
from tracestore.engine.verdicts.expectations.run_score import FAIL, INVALID, PASS, RunScore
from tracestore.engine.verdicts.expectations.scenario_scores import scenario_score
from tracestore.engine.verdicts.findings import Finding
from tracestore.engine.verdicts.invariants.builtin import DEFAULT_INVARIANTS, Invariant, name_of
from tracestore.engine.verdicts.judgement import Judgement
from tracestore.engine.verdicts.logged_rule import logged_form
from tracestore.engine.verdicts.own_rules import OwnRules, own_rules
from tracestore.engine.verdicts.rules import Rules
from tracestore.engine.verdicts.verdict import Verdict
from tracestore.errors import InputError
from tracestore.selection import Selection
from tracestore.store import Store
from tracestore.values import Plain

SCORE = "the score "
"""What a score's name begins with among the names of rules."""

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
    tests: frozenset[str] = frozenset()
    """The shell commands that judged them, with an empty one if a run had none."""


class Side:
    """One agent's runs in one campaign."""

    def __init__(self, store: Store, campaign: str, agent: str | None, option: str, usual: str | None = None) -> None:
        """If the campaign has several agents and none is named, `usual` is taken. `option` is how to name one."""
        self.store, self.campaign = store, campaign
        self._whole_campaign = store.selection(campaign=campaign).of_agents()
        self._agents = _distinct("agent", self._whole_campaign)
        if agent is None and len(self._agents) > 1:
            if usual is None:
                choices = _listed(self._agents)
                raise InputError(f"campaign {campaign} has several agents. Choose with {option}: {choices}")
            agent = usual
        self.selection = self._whole_campaign.where(agent=agent)
        self.agent = agent or next(iter(self._agents), None)
        self.groups: dict[ScenarioKey, ScenarioRuns] = {}
        self.judged_by: dict[str, int] = {}
        self.unnamed = self.left_out = 0
        self._own_rules: dict[OwnRules, None] = {}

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
        traces = self.store.traces(row[0] for row in latest)
        return {one.name: one for trace in traces for one in own_rules(trace).expected}

    def judge(self, rules: Rules, model: CoverageModel) -> Counts:
        """Fill `groups`, and return the coverage, which is counted in the same pass."""
        judgement, coverage = Judgement(self.store, self.selection, rules), Counts(model)
        scored: dict[str, tuple[Expectations, list[RunScore]]] = {}
        unscored: dict[str, Verdict] = {}
        tests: dict[str, str] = {}
        for trace in judgement.traces():
            own = own_rules(trace)
            if own.is_expected and own.expected and not rules.expected_of(trace, own):
                self.left_out += 1
                continue
            self._own_rules[own] = None
            verdict = judgement.of(trace)
            coverage.add(trace.id, *bins_hit(model, trace))
            for expected, run in verdict.scored:
                scored.setdefault(expected.name, (expected, []))[1].append(run)
            if verdict.test:
                tests[trace.id] = verdict.test
            if not verdict.scored:
                unscored[trace.id] = verdict
        self.groups |= {ScenarioKey(True, name): _scored_group(*group) for name, group in scored.items()}
        self._group_unscored(unscored)
        for key, group in self.groups.items():
            used = frozenset(tests.get(run_id, "") for run_id in group.passing + group.failing)
            self.groups[key] = group._replace(tests=used)
        self.judged_by = criteria(unscored.values())
        return coverage

    @property
    def invariants(self) -> list[Invariant]:
        """Those that the judged runs logged."""
        return [rule for own in self._own_rules for rule in own.invariants]

    def held_to(self) -> dict[str, Plain]:
        """The invariants and scores that the judged runs were run under, by name and in their logged form."""
        found: dict[str, Plain] = {}
        for own in self._own_rules:
            invariants = own.invariants if own.without_defaults else (*DEFAULT_INVARIANTS, *own.invariants)
            found |= {name_of(rule): logged_form(rule) for rule in invariants}
            found |= {SCORE + own.score: None} if own.score else {}
        return found

    def _group_unscored(self, judged: dict[str, Verdict]) -> None:
        selection = self.selection.among(judged)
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


def _scored_group(expected: Expectations, runs: list[RunScore]) -> ScenarioRuns:
    found = scenario_score(expected, None, None, runs)
    layers = {name: (rate.passed, rate.judged) for name, rate in found.layers.items() if rate.judged}
    failing = sorted((run for run in runs if run.verdict == FAIL), key=lambda run: run.reason != found.reason)
    passing = [run.run_id for run in runs if run.verdict == PASS]
    others = _others(found.reason, (miss for run in failing[:1] for miss in run.misses if miss.layer in found.gate))
    passes = found.passes
    standing = Standing(found.verdict, passes.passed, passes.judged, found.invalid, found.reason, layers, others)
    return ScenarioRuns(expected.name, found.risk_weight, standing, passing, [run.run_id for run in failing])


def _plain_group(name: str, runs: dict[str, Verdict]) -> ScenarioRuns:
    passing, failing, unknown = (
        [run_id for run_id, outcome in runs.items() if outcome.passed is result] for result in (True, False, None)
    )
    if failing and not passing:
        verdict = FAIL
    elif unknown:
        verdict = INVALID
    else:
        verdict = FLAKY if failing else PASS
    reasons = Counter(runs[run_id].reason for run_id in (unknown if verdict == INVALID else failing))
    reason = reasons.most_common(1)[0][0] if reasons else None
    failing.sort(key=lambda run_id: runs[run_id].reason != reason)
    others = _others(reason, runs[failing[0]].findings if failing else ())
    standing = Standing(verdict, len(passing), len(passing) + len(failing), len(unknown), reason, {}, others)
    return ScenarioRuns(name, 1, standing, passing, failing)


def _others(reason: str | None, findings: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(one.detail for one in findings if one.detail not in (reason or "")))
