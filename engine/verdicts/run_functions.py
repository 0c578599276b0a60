"""A run's verdict, its check and its coverage bins, as functions whose results can be kept and made by workers."""

import dataclasses
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec.structs import asdict, astuple, replace

from tracestore.engine.support.per_run import OtherRuns, RunFunction, as_memo, memo_as
from tracestore.engine.verdicts.coverage.builtin import BuiltinGroup
from tracestore.engine.verdicts.coverage.measurement import BinsHit, bins_hit
from tracestore.engine.verdicts.coverage.model import CoverageModel
from tracestore.engine.verdicts.findings import Finding
from tracestore.engine.verdicts.invariants.builtin import BUILTIN_INVARIANTS, name_of
from tracestore.engine.verdicts.invariants.check import CheckReport, Unjudged
from tracestore.engine.verdicts.logged_coverage import LoggedGroup
from tracestore.engine.verdicts.own_rules import own_rules
from tracestore.engine.verdicts.rules import Basis, Rules, RuleSource
from tracestore.engine.verdicts.verdict import Scored, Verdict, checked_within, judge
from tracestore.index.rows import to_json
from tracestore.traces import Trace
from tracestore.values import encode

if TYPE_CHECKING:
    from tracestore.engine.verdicts.expectations.definition import Expectations

T = TypeVar("T")


class _KeptVerdict(msgspec.Struct, omit_defaults=True):
    """A verdict less its run's id, so that most passes have the same text."""

    passed: bool | None
    basis: Basis
    findings: Sequence[Finding] = ()
    unknown: Sequence[Unjudged] = ()
    score: str | None = None
    scored: Sequence[Any] = ()
    checked: CheckReport | None = None
    test: str | None = None


class _UnderRules(RunFunction[T]):
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        if rules.suite is None and all(one in BUILTIN_INVARIANTS for one in rules.named):
            names = [list(map(name_of, own)) for own in (rules.spec.named, rules.chosen)]
            flags = rules.spec.uses_defaults, rules.names_all, rules.is_exclusive
            self.topic = repr((type(self).__name__, names, flags, rules.score, sorted(rules.bases)))
        if rules.source:
            self.recipe = partial(self._loaded, rules.source, rules.bases, rules.is_exclusive)

    @classmethod
    def _loaded(cls, source: RuleSource, bases: frozenset[Basis], is_exclusive: bool) -> RunFunction[T]:
        return cls(dataclasses.replace(source.load(), bases=bases, is_exclusive=is_exclusive))

    def fingerprint(self) -> object:
        return self._rules.source, list(map(name_of, self._rules.named)), [one.name for one in self._rules.suite or ()]


class VerdictOf(_UnderRules[Verdict]):
    """A run's verdict, with no label but its own."""

    def __call__(self, trace: Trace, others: OtherRuns) -> Verdict:
        return judge(trace, self._rules, outers=others)

    def is_settled(self, result: Verdict) -> bool:
        # A scenario may name a secret, which only some users can recognise in a run.
        return not (result.scored or any(one.raised for one in result.unknown))

    def to_memo(self, result: Verdict) -> str:
        return as_memo(_KeptVerdict(**{name: value for name, value in asdict(result).items() if name != "run_id"}))

    def from_memo(self, run_id: str, text: str) -> Verdict:
        return Verdict(run_id, *astuple(memo_as(_KeptVerdict, text)))

    def packed(self, result: Verdict) -> Any:
        """A scenario may hold a user's functions, so it goes by its place in the suite, or as the run logged it."""
        places = {id(one): place for place, one in enumerate(self._rules.suite or ())} if result.scored else {}
        scored = [
            (places[id(one)] if id(one) in places else to_json(encode(one.logged)), run) for one, run in result.scored
        ]
        return replace(result, scored=scored) if scored else result

    def unpacked(self, packed: Any) -> Verdict:
        suite = self._rules.suite or ()
        scored = [Scored(suite[one] if type(one) is int else _logged(one), run) for one, run in packed.scored]
        verdict: Verdict = replace(packed, scored=scored) if scored else packed
        return verdict


@lru_cache(4096)
def _logged(text: str) -> "Expectations":
    from tracestore.engine.verdicts.expectations.definition import Expectations  # It imports pydantic.

    return Expectations.from_log(msgspec.json.decode(text))


class CheckOf(_UnderRules[CheckReport]):
    """A run against the invariants that the rules give it."""

    def __call__(self, trace: Trace, others: OtherRuns) -> CheckReport:
        return checked_within(trace, self._rules.invariants_for(own_rules(trace)), others)

    def is_settled(self, result: CheckReport) -> bool:
        return not any(one.raised for one in result.unknown)

    def from_memo(self, run_id: str, text: str) -> CheckReport:
        report: CheckReport = memo_as(CheckReport, text)
        return report


class BinsOf(RunFunction[BinsHit]):
    """The bins that a run hits. Workers can load a model of the user's if it is that of the `rules`."""

    def __init__(self, model: CoverageModel, rules: Rules | None = None) -> None:
        self._model, self._source = model, None
        if all(type(group) in (BuiltinGroup, LoggedGroup) for group in model.groups.values()):
            groups = [(type(group), name, group.bins) for name, group in model.groups.items()]
            self.topic, self.recipe = repr(groups), partial(_bins_of_data, groups)
        elif rules and rules.source and rules.spec.model is model:
            self._source, self.recipe = rules.source, partial(_bins_of_spec, rules.source)

    def __call__(self, trace: Trace, others: OtherRuns) -> BinsHit:
        return bins_hit(self._model, trace)

    def to_memo(self, result: BinsHit) -> str:
        return as_memo((sorted(result[0]), result[1]))

    def from_memo(self, run_id: str, text: str) -> BinsHit:
        hits: BinsHit = memo_as(BinsHit, text)
        return hits

    def fingerprint(self) -> object:
        return self._source, self._model.bins


def _bins_of_data(groups: list[tuple[Any, str, list[str]]]) -> BinsOf:
    return BinsOf(CoverageModel(*(kind(name, bins) for kind, name, bins in groups)))


def _bins_of_spec(source: RuleSource) -> BinsOf:
    rules = source.load()
    return BinsOf(rules.spec.model, rules)
