"""Group the failed runs of a store by cause."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from tracestore.arguments import StrPath
from tracestore.engine.analysis.diagnosis.causes import UNKNOWN, Cause
from tracestore.engine.analysis.diagnosis.classifiers import ask, classify
from tracestore.engine.analysis.diagnosis.failure import Classifier, Failure
from tracestore.engine.analysis.diagnosis.judged_runs import JudgedRuns
from tracestore.engine.analysis.diagnosis.proposals import Optimiser, ProposedChange, propose, trial_command
from tracestore.engine.verdicts.expectations.suite import Suite, load_scenarios
from tracestore.engine.verdicts.spec import load_spec
from tracestore.store import Store
from tracestore.traces import Trace


class Diagnosis(msgspec.Struct, frozen=True):
    """Why one run failed one scenario, and what to try."""

    run_id: str
    scenario: str | None
    cost: int
    """The weight of its scenario's failure cost, or 1."""
    cause: Cause
    also: list[Cause]
    """The other causes that fit."""
    proposal: ProposedChange | None


class CauseGroup(msgspec.Struct, frozen=True):
    """The failures that have one category of cause."""

    category: str
    cost: int
    findings: list[Diagnosis]
    """The costliest first, and then the most confident."""


class TriageReport(msgspec.Struct):
    """What `triage` found."""

    runs: int
    failed: int
    invalid: dict[str, str]
    """Why each run that neither passed nor failed could not be judged."""
    groups: list[CauseGroup]
    """The costliest first, and `unknown` last."""

    @property
    def findings(self) -> list[Diagnosis]:
        return [finding for group in self.groups for finding in group.findings]


def triage(
    store: Store,
    suite: "Suite | None" = None,
    run_ids: Iterable[str] | None = None,
    *,
    spec: StrPath | None = None,
    invariants: Sequence[str] = (),
    classifiers: Sequence[Classifier] = (),
    optimiser: Optimiser | None = None,
) -> TriageReport:
    """The failed runs, grouped by cause.

    Without a `suite`, each run is checked against what its scenario expected when it ran.
    `classifiers` are asked first, then the spec's, then the built-in ones. `optimiser` replaces the spec's.
    """
    rules, chosen = load_spec(spec), store.selected(run_ids)
    held_to = rules.choose(invariants)
    judged = JudgedRuns(store, chosen, None if suite is None else load_scenarios(suite), held_to)
    verdicts = {run_id: {one.passed: one.reason for one in judged.by_run[run_id]} for run_id in chosen}
    failed = [run_id for run_id in chosen if False in verdicts[run_id]]
    invalid = {run_id: found[None] or "" for run_id, found in verdicts.items() if None in found and False not in found}
    proposer, findings = _Proposer(optimiser or rules.optimiser or propose), []
    for trace in chosen.among(failed).traces():
        for run in (one for one in judged.by_run[trace.id] if one.passed is False):
            failure, expected = judged.failure(trace, run), run.expected
            cause, *also = classify(failure, [*classifiers, *rules.classifiers])
            name, cost = (expected.name, expected.failure_cost.weight) if expected else (trace.scenario_id, 1)
            findings.append(Diagnosis(trace.id, name, cost, cause, also, proposer(name, cause, failure, trace)))
    return TriageReport(len(chosen), len(failed), invalid, _grouped(findings))


class _Proposer:
    """Asks the optimiser once for the runs of a scenario that fail alike, since it may call a model."""

    def __init__(self, optimiser: Optimiser) -> None:
        self._optimiser = optimiser
        self._given: dict[tuple[str | None, ...], ProposedChange | None] = {}

    def __call__(self, scenario: str | None, cause: Cause, failure: Failure, trace: Trace) -> ProposedChange | None:
        if (key := (scenario or trace.id, trace.agent, cause.category, cause.tool)) not in self._given:
            self._given[key] = ask("optimiser", self._optimiser, ProposedChange, cause, failure)
        proposal = self._given[key]
        return proposal and replace(proposal, command=proposal.command or trial_command(trace))


def _grouped(findings: list[Diagnosis]) -> list[CauseGroup]:
    by_category = defaultdict[str, list[Diagnosis]](list)
    for finding in sorted(findings, key=lambda one: (-one.cost, -one.cause.confidence)):
        by_category[finding.cause.category].append(finding)
    groups = [CauseGroup(name, sum(one.cost for one in found), found) for name, found in by_category.items()]
    return sorted(groups, key=lambda group: (group.category == UNKNOWN, -group.cost, group.category))
