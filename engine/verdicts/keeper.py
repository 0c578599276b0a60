"""Keep rules with the runs that are held to them, so that every later reader gives the verdict that was given here."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from tracestore.engine.verdicts.coverage.measurement import BinsHit, bins_hit
from tracestore.engine.verdicts.coverage.model import DEFAULT_MODEL
from tracestore.engine.verdicts.declaration import Declaration, with_expectations
from tracestore.engine.verdicts.invariants.builtin import Invariant
from tracestore.engine.verdicts.logged_coverage import logged_hits, logged_model, python_groups
from tracestore.engine.verdicts.logged_rule import LoggedResult, by_name, is_python, logged_form, result_of
from tracestore.engine.verdicts.own_rules import OwnRules, own_rules
from tracestore.engine.verdicts.rules import AS_LOGGED, Rules
from tracestore.engine.verdicts.verdict import Outers, Verdict, checked_within, judge
from tracestore.events import Event, RulesApplied
from tracestore.traces import Trace
from tracestore.values import Plain, encode

if TYPE_CHECKING:
    from tracestore.engine.verdicts.expectations.definition import Expectations

_PythonRule = tuple[dict[str, Any], Invariant]

_NOTHING = Declaration()


class RuleKeeper:
    """Applies some rules to runs that have ended, and logs on each what its own events do not say yet."""

    def __init__(self, rules: Rules, write: Callable[[Trace, Event], Event] | None = None) -> None:
        """`write` logs an event of a run, and returns it as it was logged. Only `event` can do without it."""
        self.rules, self._write = rules, write
        self.python_groups = python_groups(rules.spec.model)
        self._lacking: dict[OwnRules, Declaration] = {}
        self._checks: dict[str, list[_PythonRule]] = {}

    def declaration(self, *, of_suite: bool) -> Plain:
        """The rules for `RunStarted`, or None if there are none. `of_suite` says that a suite has to apply."""
        return _plain(replace(self._undeclared(OwnRules()), suite=of_suite))

    def keep(self, trace: Trace, *, outers: Outers | None = None, hits: BinsHit | None = None) -> Trace:
        """The run with its `event`, which is logged."""
        if (event := self.event(trace, outers=outers, hits=hits)) is None:
            return trace
        assert self._write is not None
        return trace.followed_by(self._write(trace, event))

    def verdict(self, trace: Trace, *, outers: Outers | None = None) -> Verdict:
        """Keep the rules with a run, and judge it as a later reader will."""
        return judge(self.keep(trace, outers=outers), AS_LOGGED, outers=outers)

    def event(self, trace: Trace, *, outers: Outers | None = None, hits: BinsHit | None = None) -> RulesApplied | None:
        """What a run has to log to be held to these rules, if anything. `hits` spares measuring its coverage again."""
        own, earlier = own_rules(trace), trace.rare(RulesApplied)
        declared = self._undeclared(own)
        if declared == _NOTHING and not (self._python or self.python_groups or self.rules.suite or own.expected):
            return None
        applying = self.rules.expected_of(trace, own)
        if self.rules.suite is not None and _is_news(applying, own):
            declared = replace(declared, expected=[one.logged for one in applying])
        declared = _with_placeholders(declared, trace, own)
        python = [*self._python, *(rule for expected in applying for rule in self._checks_of(expected))]
        results = [result_of(form, checked_within(trace, [rule], outers)) for form, rule in python]
        if earlier and all(one in LoggedResult(one["function"], one["digest"]).results(trace) for one in results):
            results = []
        model, bins = self.rules.spec.model, []
        if self.python_groups:
            bins = logged_hits(model, self.python_groups, hits or bins_hit(model, trace))
        if any(event.bins == bins for event in earlier):
            bins = []
        if declared == _NOTHING and not results and not bins:
            return None
        return RulesApplied(rules=_plain(declared), results=results or None, bins=bins or None)

    def _undeclared(self, own: OwnRules) -> Declaration:
        if own not in self._lacking:
            rules = self.rules
            named = rules.named_beside(own.invariants)
            is_logged = _forms(by_name(own.invariants, named)) == _forms(own.invariants)
            model = None if rules.spec.model is DEFAULT_MODEL else logged_model(rules.spec.model)
            self._lacking[own] = Declaration(
                invariants=[] if is_logged else _forms(named),
                defaults=rules.spec.uses_defaults or own.without_defaults,
                score=None if rules.score == own.score else rules.score,
                model=None if model == own.model else model,
            )
        return self._lacking[own]

    @cached_property
    def _python(self) -> list[_PythonRule]:
        return _runnable(self.rules.named)

    def _checks_of(self, expected: "Expectations") -> list[_PythonRule]:
        if expected.name not in self._checks:
            self._checks[expected.name] = _runnable(expected.invariants)
        return self._checks[expected.name]


def _plain(declared: Declaration) -> Plain:
    return encode({name: value for name, value in asdict(declared).items() if value != getattr(_NOTHING, name)}) or None


def _forms(rules: Iterable[Invariant]) -> list[Plain]:
    return list(map(logged_form, rules))


def _runnable(rules: Iterable[Invariant]) -> list[_PythonRule]:
    forms = ((logged_form(rule), rule) for rule in rules)
    return [(form, rule) for form, rule in forms if is_python(form) and not isinstance(rule, LoggedResult)]


def _with_placeholders(declared: Declaration, trace: Trace, own: OwnRules) -> Declaration:
    """Add what the run's placeholders stand for in its expectations, which a reader without the key cannot find out."""
    uncompared = () if with_expectations(trace).placeholders else own.expected
    if not (expected := declared.expected or [one.logged for one in uncompared]):
        return declared
    from tracestore.engine.verdicts.expectations.hidden_secrets import compared_placeholders

    placeholders = compared_placeholders(trace, expected)
    return replace(declared, expected=expected, placeholders=placeholders) if placeholders else declared


def _is_news(applying: "tuple[Expectations, ...]", own: OwnRules) -> bool:
    """Whether the run has to log which scenarios apply."""
    if own.awaits_suite:
        return True
    return bool(applying) and [one.logged for one in applying] != [one.logged for one in own.expected]
