"""Score stored runs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

import msgspec
from pydantic import ValidationError

from tracestore.engine.support.validation import as_mistake
from tracestore.engine.verdicts.expectations import logged_expectations
from tracestore.engine.verdicts.expectations.definition import Expectations
from tracestore.engine.verdicts.expectations.rubric_judge import RecordedJudge
from tracestore.engine.verdicts.expectations.run_score import FAIL, INVALID, RunScore, score_run
from tracestore.engine.verdicts.expectations.scenario_scores import ScenarioScore, scenario_score
from tracestore.engine.verdicts.expectations.suite import Suite, load_scenarios
from tracestore.engine.verdicts.invariants.builtin import Invariant
from tracestore.errors import InputError, Unknown, short_id
from tracestore.store import Store
from tracestore.traces import Trace, Violation
from tracestore.values import decode

_Group = tuple[str | None, str | None]


class ScoreReport(msgspec.Struct):
    """How some runs fared against their scenarios."""

    scenarios: list[ScenarioScore]
    runs: int = 0
    """How many were scored."""
    unmatched: int = 0
    """Selected runs that no scenario applies to."""
    judge_calls: int = 0
    """Model calls that this scoring made."""
    campaign: str | None = None
    """The campaign that was just run, if one was."""
    resumed: int = 0
    """How many of the runs were reused from the log, rather than made just now."""
    other_runs: int = 0
    """How many runs that campaign held already that are no part of this report."""

    @property
    def ok(self) -> bool:
        return bool(self.scenarios) and all(scenario.ok for scenario in self.scenarios)

    @property
    def risk(self) -> float:
        return sum(scenario.risk for scenario in self.scenarios)

    @property
    def failed(self) -> list[ScenarioScore]:
        return [scenario for scenario in self.scenarios if scenario.verdict == FAIL]

    @property
    def invalid(self) -> list[ScenarioScore]:
        return [scenario for scenario in self.scenarios if scenario.verdict == INVALID]


class Matcher:
    """Finds the scenarios that apply to a run: among those given, or else the one that the run logged."""

    def __init__(self, scenarios: Sequence[Expectations] | None) -> None:
        self._is_given = scenarios is not None
        self._by_name = {one.name: one for one in scenarios or ()}
        self._by_prompt = defaultdict[str, list[Expectations]](list)
        for one in scenarios or ():
            for turn in one.turns[:1]:
                self._by_prompt[turn.strip()].append(one)
        patterns = [(one, pattern) for one in scenarios or () for pattern in one.applies_to]
        self._general = lru_cache(4096)(
            lambda name: list({one.name: one for one, pattern in patterns if fnmatchcase(name, pattern)}.values())
        )
        self._logged: dict[bytes, Expectations] = {}

    def __call__(self, trace: Trace) -> list[Expectations]:
        if not self._is_given:
            return self._own(trace)
        name = trace.scenario_id or ""
        found = [self._by_name[name]] if name in self._by_name else []
        if not found and self._by_prompt and not logged_expectations(trace):
            asked = trace.task or next((one.content for one in trace.messages if one.role == "user"), None)
            found = list(self._by_prompt.get(asked.strip(), ())) if isinstance(asked, str) else []
        return found + [one for one in self._general(name) if not any(one is other for other in found)]

    def _own(self, trace: Trace) -> list[Expectations]:
        if not (logged := logged_expectations(trace)):
            return []
        if (key := msgspec.json.encode(logged)) not in self._logged:
            try:
                self._logged[key] = Expectations.model_validate(decode(logged), context={"folder": None})
            except ValidationError as error:
                cause = f"the scenario of run {short_id(trace.id)} cannot be read ({as_mistake(error)})"
                raise InputError(f"{cause}. Name its file") from None
        return [self._logged[key]]


def score(
    store: Store,
    suite: "Suite | None" = None,
    run_ids: Iterable[str] | None = None,
    *,
    names: Sequence[str] = (),
    tags: Sequence[str] = (),
    judge: str | None = None,
) -> ScoreReport:
    """Score stored runs against a suite, or without one against what each run's scenario expected when it ran.

    `judge`, such as `openai:MODEL`, is asked about a rubric only if the store does not have its answer.
    """
    if suite is None and (names or tags):
        raise InputError("to choose scenarios by name or tag, give their file")
    scenarios = None if suite is None else load_scenarios(suite, names=names, tags=tags)
    return score_traces(store.traces(run_ids), scenarios, RecordedJudge(store, judge))


def score_traces(
    traces: Iterable[Trace],
    scenarios: Sequence[Expectations] | None,
    judge: RecordedJudge | None,
    known: Mapping[str, RunScore] = {},
) -> ScoreReport:
    """Score runs. A scenario's trials are the runs of one campaign and agent that it applies to.

    `known` has, by id, runs that have been scored against their own logged expectations already.
    """
    report, applying = ScoreReport([]), Matcher(scenarios)
    groups = defaultdict[_Group, dict[str, tuple[Expectations, list[RunScore]]]](dict)
    for trace in traces:
        found = applying(trace)
        report.runs += bool(found)
        report.unmatched += not found
        for expected in found:
            _, runs = groups[trace.campaign, trace.agent].setdefault(expected.name, (expected, []))
            runs.append(known.get(trace.id) or score_run(trace, expected, judge))
    places = {one.name: place for place, one in enumerate(scenarios or ())}
    for group, by_name in groups.items():
        for name in sorted(by_name, key=lambda name: places.get(name, 0)):
            report.scenarios.append(scenario_score(by_name[name][0], *group, by_name[name][1]))
    seen = {scenario.name for scenario in report.scenarios}
    report.scenarios += [scenario_score(one, None, None, []) for one in scenarios or () if one.name not in seen]
    report.judge_calls = judge.calls if judge else 0
    return report


def as_invariant(scenarios: Sequence[Expectations]) -> Invariant:
    """A suite as one invariant, for `shrink` and `repro`. A perturbation that shrinking took out need not fire."""
    unperturbed = {one.name: one.model_copy(update={"perturbations": []}) for one in scenarios}

    def meets_its_scenario(trace: Trace) -> Violation | None:
        if (expected := unperturbed.get(trace.scenario_id or "")) is None:
            raise Unknown(f"the suite has no scenario {trace.scenario_id}")
        if (result := score_run(trace, expected)).verdict == INVALID:
            raise Unknown(result.reason)
        miss = next((one for one in result.misses if one.detail == result.reason), None)
        return Violation(miss.detail, miss.seq) if miss else None

    return meets_its_scenario
