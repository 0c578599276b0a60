"""A run's verdict. Every command, page, query and claim gets it from `judge`, which sees only the run and the rules."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from tracestore.engine.support.text import exact
from tracestore.engine.verdicts.findings import SCENARIO, Finding
from tracestore.engine.verdicts.invariants.builtin import Invariant, name_of
from tracestore.engine.verdicts.invariants.check import CheckReport, Unjudged, apply_invariants
from tracestore.engine.verdicts.invariants.failure_key import OVER_BUDGET
from tracestore.engine.verdicts.invariants.inquiry import ENDING_EVENTS
from tracestore.engine.verdicts.invariants.scan_rule import PREFIX
from tracestore.engine.verdicts.invariants.strict_trace import WithInnerCalls
from tracestore.engine.verdicts.logged_rule import BUILT_IN, LoggedResult
from tracestore.engine.verdicts.own_rules import OwnRules, own_rules
from tracestore.engine.verdicts.rules import Basis, Rules
from tracestore.events import InnerRun, Score
from tracestore.events.gaps import STOPPED, TEST, UNSCORED
from tracestore.events.vocabulary import LABEL
from tracestore.traces import Trace, Violation
from tracestore.traces.gaps import harness_gap
from tracestore.traces.scores import are_guessed, latest_scores, source_scores

if TYPE_CHECKING:
    from tracestore.engine.verdicts.expectations.definition import Expectations
    from tracestore.engine.verdicts.expectations.run_score import RunScore

WORDS = {True: "passed", False: "failed", None: "unknown"}

_TOLERANCE = 1e-6
_FIRST_FAILURE = re.compile(r"^(?:FAILED [^(]|\w*(?:Error|Exception):).*", re.MULTILINE)

Outers = Callable[[str], Trace | None]
"""Reads a run that another was opened in, or that was opened in it. Such runs go everywhere together."""


class Scored(NamedTuple):
    """A run against one scenario. The verdict in `run` also counts the rules that are not that scenario's."""

    expected: "Expectations"
    run: "RunScore"


class Verdict(msgspec.Struct, frozen=True, gc=False):
    """Whether a run passed, and why."""

    run_id: str
    passed: bool | None
    """None if it could not be judged."""
    basis: Basis
    """The kind of rule that decided, or that could not."""
    findings: Sequence[Finding] = ()
    """Why it failed, the most telling first."""
    unknown: Sequence[Unjudged] = ()
    """The rules that could not judge it. A run that has failed may have some too."""
    score: str | None = None
    """The name of the score that counted, if one did."""
    scored: Sequence[Scored] = ()
    checked: CheckReport | None = None
    """What its invariants found, if any applied. That stays here if a label overrules it."""
    test: str | None = None
    """The shell command that gave the score, if one did."""

    @property
    def word(self) -> str:
        return WORDS[self.passed]

    @property
    def reason(self) -> str | None:
        """Why it failed or could not be judged. None for a pass."""
        if self.passed is None:
            return self.unknown[0].reason
        return self.findings[0].text if self.findings else None

    @property
    def wording(self) -> str:
        """The basis with its score's name, or else the reason. It is for people, and nothing parses it."""
        if self.passed is None:
            return self.unknown[0].reason
        return f"score {self.score}" if self.basis is Basis.SCORE else self.basis.value

    def row(self) -> dict[str, Any]:
        """Its row of the view `verdicts`, with the rule and the event that the reason is about."""
        rule = self.findings[0].rule if self.findings else self.unknown[0].invariant if self.unknown else None
        seq = self.findings[0].seq if self.findings else None
        about = {"run_id": self.run_id, "verdict": self.word, "basis": self.basis.value}
        return about | {"reason": self.reason, "rule": rule, "seq": seq}

    @property
    def violations(self) -> list[Violation]:
        """The first finding of each rule, as a violation."""
        firsts = {one.rule: one for one in reversed(self.findings)}
        return [
            Violation(one.detail, one.seq, one.rule, self.run_id) for one in self.findings if firsts[one.rule] is one
        ]

    @property
    def lapses(self) -> list[Finding]:
        """Every expectation that it missed and invariant that it broke, even if a gate or a label excuses that."""
        misses = [miss for one in self.scored for miss in one.run.misses if miss.rule == SCENARIO]
        return distinct([*misses, *map(Finding.of, self.checked.violations if self.checked else ())])


def as_check(verdicts: Sequence[Verdict]) -> CheckReport:
    """Verdicts as one report, in which a score or a scenario is one more rule."""
    names = (name for one in verdicts for name in (one.checked.invariants if one.checked else [one.basis.value]))
    violations = [violation for one in verdicts for violation in one.violations]
    unknown = [unjudged for one in verdicts for unjudged in one.unknown]
    return CheckReport(list(dict.fromkeys(names)), len(verdicts), violations, unknown)


def judge(trace: Trace, rules: Rules, *, label: Score | None = None, outers: Outers | None = None) -> Verdict:
    """The verdict of one run. `label` is one that it has from an earlier revision of itself.

    A label decides. Otherwise the run fails if any of its rules does, and is unknown if one cannot be judged.
    """
    own = own_rules(trace)
    of_source = source_scores(trace) if Basis.SCORE in rules.bases else None
    others: list[Verdict] = []
    if Basis.SCORE in rules.bases and ((name := rules.score or own.score) or of_source is not None):
        others.append(_by_scores(trace, name, of_source or []))
    is_scored = of_source is not None and not are_guessed(trace, of_source)
    if Basis.INVARIANTS in rules.bases and (invariants := rules.invariants_for(own, is_scored=is_scored)):
        others.append(_by_invariants(trace, invariants, outers))
    label = latest_scores(trace).get(LABEL, label) if Basis.LABEL in rules.bases else None
    scenarios = _by_expectations(trace, rules, own) if Basis.EXPECTATIONS in rules.bases else []
    verdict = _joined(trace.id, [*scenarios, *others], label)
    if not verdict.scored or not (others or label):
        return verdict
    return replace(verdict, scored=[_with_others(one, others, label) for one in scenarios if one.scored])


def _joined(run_id: str, parts: list[Verdict], label: Score | None) -> Verdict:
    if len(parts) == 1 and label is None:
        return parts[0]
    if not parts and label is None:
        return doubted(run_id, Basis.INVARIANTS, "there is no invariant to check")
    ranked = sorted(parts, key=lambda part: (False, None, True).index(part.passed))
    decided = ranked[0] if label is None else by_score(run_id, label)
    findings = [] if decided.passed else [*decided.findings, *(one for part in ranked for one in part.findings)]
    return replace(
        decided,
        findings=distinct(findings),
        unknown=[] if label else [one for part in ranked for one in part.unknown],
        score=next((part.score for part in parts if part.score), None) if label is None else None,
        scored=[one for part in parts for one in part.scored],
        checked=next((part.checked for part in parts if part.checked), None),
        test=next((part.test for part in parts if part.test), None),
    )


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """Each once, since a crash both misses a scenario and breaks an invariant."""
    firsts: dict[tuple[str, int | None], Finding] = {}
    for finding in findings:
        firsts.setdefault((finding.text, finding.seq), finding)
    return list(firsts.values())


def doubted(run_id: str, basis: Basis, reason: str) -> Verdict:
    rule = SCENARIO if basis is Basis.EXPECTATIONS else basis.value
    return Verdict(run_id, None, basis, unknown=[Unjudged(run_id, rule, reason)])


def by_score(run_id: str, score: Score) -> Verdict:
    """The verdict by one score or label."""
    basis = Basis.LABEL if score.name == LABEL else Basis.SCORE
    name = None if basis is Basis.LABEL else score.name
    if score.value >= 1 - _TOLERANCE:
        return Verdict(run_id, True, basis, score=name)
    by, note = f", by {score.by}" if score.by else "", f": {score.note}" if score.note else ""
    if name == TEST and "\n" in note:  # Its exit status, and its first failure or else its last line.
        failure = _FIRST_FAILURE.search(note)
        note = ": ".join([note.partition("\n")[0], failure[0] if failure else note.rpartition("\n")[2]])
    detail = f"{score.name} = {exact(score.value)}{by}{note}"
    finding = Finding(detail, score.seq if score.seq >= 0 else None, layer=basis.value)
    return Verdict(run_id, False, basis, [finding], score=name)


def _by_scores(trace: Trace, chosen: str | None, deciding: list[Score]) -> Verdict:
    """The verdict by the `chosen` score, or else by those that the source goes by."""
    run_id, scores = trace.id, latest_scores(trace)
    if gap := harness_gap(trace):  # The agent was scored on something other than its scenario.
        return doubted(run_id, Basis.SCORE, gap.detail)
    if chosen:
        causes = (gap.detail for gap in trace.gaps if gap.kind == chosen == TEST)
        lacking = doubted(run_id, Basis.SCORE, next(causes, f"the run has no score {chosen!r}"))
        if (score := scores.get(chosen)) is None:
            return lacking
        return replace(by_score(run_id, score), test=score.by if chosen == TEST and trace.command else None)
    verdicts, names = [by_score(run_id, score) for score in deciding], scores.keys() - {LABEL}
    if len({verdict.passed for verdict in verdicts}) == 1:
        return verdicts[0]
    if not verdicts and (gap := next((gap for gap in trace.gaps if gap.kind in (STOPPED, UNSCORED)), None)):
        return doubted(run_id, Basis.SCORE, gap.detail)
    if not names:
        return doubted(run_id, Basis.SCORE, "its source scores runs, and gave this one no score")
    cause = "disagree" if verdicts else "do not say whether it passed"
    listed = ", ".join(sorted(one.name for one in deciding) or sorted(names))
    return doubted(run_id, Basis.SCORE, f"its scores ({listed}) {cause}. Choose one with --score")


def _by_invariants(trace: Trace, invariants: Sequence[Invariant], outers: Outers | None) -> Verdict:
    checked = checked_within(trace, invariants, outers)
    if not (checked.violations or checked.unknown):
        return Verdict(trace.id, True, Basis.INVARIANTS, checked=_all_held(tuple(checked.invariants)))
    passed = False if checked.violations else None
    # Running out of a budget comes last, since it most often follows from another failure.
    findings = sorted(map(Finding.of, checked.violations), key=lambda one: one.check == OVER_BUDGET)
    return Verdict(trace.id, passed, Basis.INVARIANTS, findings, checked.unknown, checked=checked)


@lru_cache(256)
def _all_held(names: tuple[str, ...]) -> CheckReport:
    """One report for all the runs that meet these invariants, since a million verdicts may be in memory."""
    return CheckReport(list(names), 1)


def _around(trace: Trace, read: Outers) -> list[Trace]:
    found: dict[str, Trace] = {}
    while (run_id := trace.start.outer_run_id) and run_id not in found and (outer := read(run_id)):
        found[run_id] = trace = outer
    return list(found.values())


def _with_each_inner_run(trace: Trace, read: Outers) -> Iterator[Trace]:
    """A command's run, each time with the tool calls of another run that was opened in it."""
    waiting, met = [(one.seq, one.inner_run_id) for one in trace.rare(InnerRun)], {trace.id}
    for seq, run_id in waiting:
        if run_id not in met and (inner := read(run_id)):
            met.add(run_id)
            waiting += [(seq, one.inner_run_id) for one in inner.rare(InnerRun)]
            yield WithInnerCalls(trace, seq, inner)


def has_relatives(trace: Trace) -> bool:
    """Whether other runs may bear on this one's check."""
    return bool(trace.start.outer_run_id or (trace.rare(InnerRun) and trace.command))


def checked_within(trace: Trace, invariants: Sequence[Invariant], outers: Outers | None) -> CheckReport:
    """The check of one run.

    A rule about files holds for a run inside a command if it holds for the command's run. A call that the command's
    run lacks may have been made by a run inside it.
    """
    checked = apply_invariants(trace, invariants)
    if outers is None or not (checked.violations or checked.unknown) or not has_relatives(trace):
        return checked
    if checked.unknown and (around := _around(trace, outers)):
        open_names = {one.invariant for one in checked.unknown}
        together = apply_invariants([*around, trace], [one for one in invariants if name_of(one) in open_names])
        troubled = {one.invariant for one in together.violations} | {one.invariant for one in together.unknown}
        checked.unknown = [one for one in checked.unknown if one.invariant in troubled]
    for rule in invariants if trace.command else ():
        found = [one for one in checked.violations if one.invariant == name_of(rule)]
        # Only an omission is mended, since the order of two runs' calls is not known.
        is_omission = all(one.seq is None or type(trace.events[one.seq]) in ENDING_EVENTS for one in found)
        if not (found and is_omission) or name_of(rule) in BUILT_IN or _is_of_one_run(rule):
            continue
        if any(apply_invariants(whole, [rule]).ok for whole in _with_each_inner_run(trace, outers)):
            checked.violations = [one for one in checked.violations if one not in found]
    return checked


def _is_of_one_run(rule: Invariant) -> bool:
    """Whether it goes by what was said of this very run, which no other run's calls can change."""
    return isinstance(rule, LoggedResult) or name_of(rule).startswith(PREFIX)


def _by_expectations(trace: Trace, rules: Rules, own: OwnRules) -> list[Verdict]:
    if not (applying := rules.expected_of(trace, own)) and not rules.is_exclusive:
        if own.suite_doubt:
            return [doubted(trace.id, Basis.EXPECTATIONS, own.suite_doubt)]
        applying = own.expected
    return [_by_scenario(trace, expected) for expected in applying]


def _by_scenario(trace: Trace, expected: "Expectations") -> Verdict:
    from tracestore.engine.verdicts.expectations.run_score import FAIL, INVALID, score_run  # It imports pydantic.

    run = score_run(trace, expected)
    if run.verdict == INVALID:
        verdict = doubted(trace.id, Basis.EXPECTATIONS, str(run.reason))
    else:
        gated = expected.gated_layers() if run.verdict == FAIL else ()
        findings = [miss for miss in run.misses if miss.layer in gated]
        verdict = Verdict(trace.id, not findings, Basis.EXPECTATIONS, findings)
    return replace(verdict, scored=[Scored(expected, run)])


def _with_others(scenario: Verdict, others: list[Verdict], label: Score | None) -> Scored:
    from tracestore.engine.verdicts.expectations.run_score import FAIL, INVALID, PASS

    (expected, run), whole = scenario.scored[0], _joined(scenario.run_id, [scenario, *others], label)
    if whole.basis is Basis.EXPECTATIONS and len(whole.findings) == len(scenario.findings):
        return Scored(expected, run)
    word = {True: PASS, False: FAIL, None: INVALID}[whole.passed]
    reason = run.reason if whole.basis is Basis.EXPECTATIONS else whole.reason
    return Scored(expected, replace(run, verdict=word, reason=reason, misses=distinct([*run.misses, *whole.findings])))
