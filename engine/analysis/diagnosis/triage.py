"""Group the failed runs of a store by cause."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from tracestore.engine.analysis.diagnosis.causes import UNKNOWN, Cause
from tracestore.engine.analysis.diagnosis.classifiers import ask, classify
from tracestore.engine.analysis.diagnosis.failure import Classifier, Failure
from tracestore.engine.analysis.diagnosis.judged_runs import JudgedRuns
from tracestore.engine.analysis.diagnosis.proposals import Optimiser, ProposedChange, propose, trial_command
from tracestore.engine.verdicts.expectations.suite import Suite
from tracestore.engine.verdicts.judgement import judgement_of
from tracestore.engine.verdicts.rules import Invariants, SpecLike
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
    basis: str
    reason: str | None
    """The basis and the reason of the run's verdict."""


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
    spec: SpecLike = None,
    invariants: Invariants = (),
    score: str | None = None,
    classifiers: Sequence[Classifier] = (),
    optimiser: Optimiser | None = None,
) -> TriageReport:
    """The failed runs, grouped by cause.

    `classifiers` are asked first, then the spec's, then the built-in ones. `optimiser` replaces the spec's.
    """
    judgement = judgement_of(store, run_ids, spec, invariants, suite, score)
    chosen, spec = judgement.selection, judgement.rules.spec
    judged = JudgedRuns(store, chosen, judgement.rules)
    verdicts = [judged.verdicts.get(run_id) or judgement.verdicts[run_id] for run_id in chosen]
    failed = [one.run_id for one in verdicts if one.passed is False]
    invalid = {one.run_id: one.wording for one in verdicts if one.passed is None}
    proposer, findings = _Proposer(optimiser or spec.optimiser or propose), []
    for trace in chosen.among(failed).traces():
        for run in (one for one in judged.by_run[trace.id] if one.passed is False):
            failure, expected = judged.failure(trace, run), run.expected
            cause, *also = classify(failure, [*classifiers, *spec.classifiers])
            name, cost = (expected.name, expected.failure_cost.weight) if expected else (trace.scenario_id, 1)
            proposal, verdict = proposer(name, cause, failure, trace), judged.verdicts[trace.id]
            findings.append(Diagnosis(trace.id, name, cost, cause, also, proposal, verdict.basis.value, verdict.reason))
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
