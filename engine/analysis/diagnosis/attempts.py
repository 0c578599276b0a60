"""Which runs failed, and how their siblings fared."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from tracestore.engine.analysis.diagnosis.case import actions_of
from tracestore.engine.analysis.diagnosis.dialogue import Dialogue
from tracestore.engine.analysis.diagnosis.failure import Sibling
from tracestore.engine.analysis.diagnosis.wording import text_of
from tracestore.engine.verdicts.expectations.definition import Expectations
from tracestore.engine.verdicts.expectations.layers import Miss, score_run
from tracestore.engine.verdicts.expectations.report import Matcher
from tracestore.engine.verdicts.expectations.rubric_judge import RecordedJudge
from tracestore.engine.verdicts.expectations.scenario_scores import passed
from tracestore.engine.verdicts.invariants.builtin import Invariant
from tracestore.engine.verdicts.invariants.check import check
from tracestore.engine.verdicts.outcomes import outcomes
from tracestore.index.rows import CHOSEN, to_json
from tracestore.store import Store
from tracestore.traces import Trace

# Each failure is compared with each sibling, which would be quadratic without a limit.
SIBLINGS_MAX = 200

_KIN = f"""
    SELECT run_id FROM runs AS kin WHERE EXISTS (
        SELECT 1 FROM (SELECT * FROM runs WHERE {CHOSEN}) AS own
        WHERE own.scenario_id = kin.scenario_id AND own.origin = kin.origin
        AND own.campaign IS NOT DISTINCT FROM kin.campaign AND own.agent IS NOT DISTINCT FROM kin.agent
    ) ORDER BY ordinal, run_id
"""


class Attempt(NamedTuple):
    """One run against one scenario, or against none."""

    run_id: str
    family: tuple[str | None, ...]
    expected: Expectations | None
    passed: bool | None
    reason: str | None
    misses: list[Miss]
    sampling: dict[str, float]
    prompts: int
    """This and `results` are hashes, so that no trace has to be kept."""
    results: dict[int, int]
    actions: list[tuple[str, Any]]


class Attempts:
    """Those of the selected runs, and of their siblings whether selected or not."""

    def __init__(
        self,
        store: Store,
        run_ids: list[str],
        scenarios: Sequence[Expectations] | None,
        invariants: Sequence[Invariant],
    ) -> None:
        every = list(dict.fromkeys([*run_ids, *(run_id for (run_id,) in store.sql(_KIN, [to_json(run_ids)]))]))
        given, logged, judge = Matcher(scenarios), Matcher(None), RecordedJudge(store, None)
        found = [one for trace in store.traces(every) for one in _attempts(trace, given(trace) or logged(trace), judge)]
        unscored = outcomes(store, [one.run_id for one in found if one.expected is None], invariants)
        self.by_run = defaultdict[str, list[Attempt]](list)
        self._by_family = defaultdict[tuple[str | None, ...], list[Attempt]](list)
        for one in found:
            if one.expected is None:
                one = one._replace(passed=unscored[one.run_id].passed, reason=unscored[one.run_id].basis)
            self.by_run[one.run_id].append(one)
            self._by_family[one.family].append(one)

    def siblings(self, own: Attempt) -> list[Sibling]:
        others = (one for one in self._by_family[own.family] if one is not own and one.passed is not None)
        return [
            Sibling(one.run_id, bool(one.passed), one.sampling, _same_input(own, one), one.actions)
            for one in islice(others, SIBLINGS_MAX)
        ]


def invariant_misses(trace: Trace, invariants: Sequence[Invariant]) -> list[Miss]:
    return [Miss("invariant", one.invariant or "", one.detail, one.seq) for one in check(trace, invariants).violations]


def _same_input(one: Attempt, other: Attempt) -> bool:
    return one.prompts == other.prompts and all(other.results.get(call, it) == it for call, it in one.results.items())


def _attempts(trace: Trace, scenarios: list[Expectations], judge: RecordedJudge) -> Iterator[Attempt]:
    dialogue, family = Dialogue(trace), (trace.campaign, trace.agent, trace.scenario_id or trace.id)
    faults = sorted({(fault.target, fault.kind) for fault in trace.faults})
    prompts = hash((dialogue.system, *(said.text for said in dialogue.asked), *faults))
    results = {
        hash((call.tool, text_of(call.args))): hash((call.ok, text_of(call.result)))
        for call in reversed(trace.tool_calls)
    }
    given = (dialogue.sampling, prompts, results, [(call.tool, call.args) for call in actions_of(trace)])
    for expected in scenarios:
        score = score_run(trace, expected, judge)
        yield Attempt(trace.id, (*family, expected.name), expected, passed(score), score.reason, score.misses, *given)
    if not scenarios:
        yield Attempt(trace.id, family, None, None, None, [], *given)
