"""Compare a candidate campaign with a baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from statistics import fmean

from tracestore.engine.analysis.baseline import nearest
from tracestore.engine.analysis.comparison.decision import ALPHA, Significance, decide, runs_to_show
from tracestore.engine.analysis.comparison.measures import coverage_change, measure_changes
from tracestore.engine.analysis.comparison.results import ComparedCampaign, CompareReport, ScenarioChange, Standing
from tracestore.engine.analysis.comparison.sides import SCORE, ScenarioKey, ScenarioRuns, Side
from tracestore.engine.diffs.compare import Diff, diff
from tracestore.engine.support.statistics import PassCount
from tracestore.engine.verdicts.expectations.definition import Expectations
from tracestore.engine.verdicts.expectations.run_score import FAIL, INVALID, score_run
from tracestore.engine.verdicts.expectations.suite import Suite
from tracestore.engine.verdicts.invariants.builtin import DEFAULT_INVARIANTS, name_of
from tracestore.engine.verdicts.judgement import read_lazily
from tracestore.engine.verdicts.logged_coverage import coverage_model
from tracestore.engine.verdicts.logged_rule import logged_form
from tracestore.engine.verdicts.rules import Invariants, Rules, SpecLike, means_each_run_s_own
from tracestore.engine.verdicts.spec import Spec
from tracestore.errors import InputError
from tracestore.store import Store
from tracestore.values import Plain

_PASSING_RUNS_MAX = 10
_ORDER = {"regressed": 0, "worse": 1, "invalid": 1, "missing": 1, "new": 2, "improved": 3, "better": 4, "same": 5}


def compare(
    store: Store,
    base: str,
    candidate: str,
    *,
    base_store: Store | None = None,
    agent: str | None = None,
    base_agent: str | None = None,
    suite: "Suite | None" = None,
    spec: SpecLike = None,
    invariants: Invariants = (),
    score: str | None = None,
    strict: bool = False,
    alpha: float = ALPHA,
) -> CompareReport:
    """Find what got worse from the campaign `base` to `candidate`. No model is asked.

    Runs have their usual verdicts, but both sides are held to what the candidate's scenarios expected, if there is no
    `suite`. With `strict`, any worse verdict is a regression.
    """
    if not 1e-9 <= alpha <= 0.5:
        raise InputError(f"alpha is the rate of false alarms to allow. It must be from 1e-9 to 0.5, not {alpha}")
    new = Side(store, candidate, agent, "--agent")
    old = Side(base_store or store, base, base_agent, "--base-agent", usual=new.agent)
    was = old.logged()
    named = Rules.of(
        spec, invariants, suite, score, among=chain(read_lazily(new.selection), read_lazily(old.selection))
    )
    expectations = tuple((was | new.logged()).values()) if named.suite is None else named.suite
    model = coverage_model(old.selection, new.selection, given=named.spec.model)
    before, after = (side.judge(replace(named, suite=expectations), model).report() for side in (old, new))

    keys = dict.fromkeys([*(ScenarioKey(True, one.name) for one in expectations), *new.groups, *old.groups])
    changes = {key: _change(key, old.groups.get(key), new.groups.get(key), strict) for key in keys}
    paired = [key for key, one in changes.items() if all(side and side.judged for side in (one.base, one.candidate))]
    pairs = [(_trials(old.groups[key]), _trials(new.groups[key])) for key in paired]
    drop, rise = decide(pairs, alpha), decide([(b, a) for a, b in pairs], alpha)
    _apply(drop, rise, [changes[key] for key in paired])
    for expected in expectations:
        change = changes[key := ScenarioKey(True, expected.name)]
        change.expectations_changed = _differ(was.get(expected.name, expected), expected)
        if change.expectations_changed and suite is None and change.change in ("same", "worse") and not change.unknown:
            change.unknown = _why_loosened(new, new.groups[key], was[expected.name])
    worse = [key for key in paired if changes[key].change in ("regressed", "worse")]
    for key, found in zip(worse, _divergences(old, new, worse, named.spec), strict=True):
        changes[key].diff = found

    dropped = _dropped(old, new, named) if paired else {}
    is_short = not strict and any(trials.total < drop.runs_needed for pair in pairs for trials in pair)
    drops = [(p, pair) for key, p, pair in zip(paired, drop.each, pairs, strict=True) if changes[key].change == "worse"]
    return CompareReport(
        base=_described(old, paired),
        candidate=_described(new, paired),
        scenarios=sorted(changes.values(), key=lambda one: (_ORDER[one.change], -one.risk)),
        paired=len(paired),
        p=drop.p,
        alpha=alpha,
        beyond_noise=drop.regression,
        improvement=rise.regression,
        runs_needed=drop.runs_needed if is_short else None,
        runs_to_tell=runs_to_show(min(drops)[1], pairs, alpha) if drops and not drop.regression else None,
        measures=measure_changes(old, new, paired),
        coverage=coverage_change(before, after),
        rules_dropped=[rule for rule, is_settled in dropped.items() if not is_settled] or list(dropped),
        rules_chosen=all(dropped.values()),
        unpaired_reason=None if paired else old.why_empty() or new.why_empty() or _why_unpaired(old, new),
    )


def _dropped(old: Side, new: Side, named: Rules) -> dict[str, bool]:
    """The rules that only the baseline was run under, and for each whether what is named now holds both sides alike."""
    now, applied = new.held_to(), {name_of(one): one for one in named.named_beside([*old.invariants, *new.invariants])}

    def is_settled(name: str, form: Plain) -> bool:
        if name.startswith(SCORE):
            return named.score is not None
        if name in applied:
            return not (name in now and means_each_run_s_own(applied[name]))
        return not named.spec.uses_defaults and name not in now and form in map(logged_form, DEFAULT_INVARIANTS)

    return {
        f"another version of {name}" if name in now else name: is_settled(name, form)
        for name, form in old.held_to().items()
        if name not in now or now[name] != form
    }


def _trials(group: ScenarioRuns) -> PassCount:
    return PassCount(group.standing.passed, group.standing.judged)


def _change(key: ScenarioKey, old: ScenarioRuns | None, new: ScenarioRuns | None, strict: bool) -> ScenarioChange:
    """All that can be said of a scenario without the others."""
    if (either := new or old) is None:
        return ScenarioChange(key.scenario, "missing", None, None, unknown="neither campaign ran it")
    base, candidate = (group.standing if group else None for group in (old, new))
    found = ScenarioChange(either.name, "same", base, candidate, unknown=_why_unknown(base, candidate))
    if old and new and not found.unknown:
        found.unknown = _why_tested_apart(old, new)
    lost = (base.rate if base else 0) - (candidate.rate if candidate else 0)
    found.risk = either.weight * max(lost, 0.0)
    found.fallen_layers = base.layers_above(candidate) if base and candidate else []
    if base is None or candidate is None:
        found.change = "missing" if base else "new"
    elif base.judged and candidate.judged and lost:
        found.change = "worse" if lost > 0 else "better"
        found.fails = strict and lost > 0 and base.verdict != FAIL and candidate.verdict not in (base.verdict, INVALID)
    elif not base.judged or candidate.invalid:
        found.change = "invalid"
    return found


def _why_unknown(base: Standing | None, candidate: Standing | None) -> str | None:
    """Why missing runs may hide a regression. They cannot if the baseline never passed or the candidate always does."""
    if candidate is None:
        return "it passed in the baseline, and the candidate did not run it" if base and base.passed else None
    if candidate.verdict == INVALID:
        return f"the candidate could not be judged: {candidate.reason}"
    if candidate.invalid and base and base.passed:
        return f"{candidate.invalid:,} of the candidate's runs could not be judged"
    if base and not base.judged and candidate.rate < 1:
        return f"the baseline could not be judged: {base.reason}"
    return None


def _why_tested_apart(old: ScenarioRuns, new: ScenarioRuns) -> str | None:
    """Nobody can tell which of two commands is the stricter, so the candidate's passes may be owed to its own."""
    gone, added = old.tests - new.tests, new.tests - old.tests
    if not (any(old.tests) and new.passing and (any(gone) or added)):
        return None
    was, now = max(gone if any(gone) else old.tests), max(added or new.tests)
    change = f"is now `{now}`" if now else "it now has none"
    return f"its test was `{was}`, and {change}. Record both sides with the same --test"


def _apply(drop: Significance, rise: Significance, paired: list[ScenarioChange]) -> None:
    for one, p in zip(paired, drop.each, strict=True):
        one.p = p
    for place in rise.regressed:
        paired[place].change = "improved"
    for place in drop.regressed:
        paired[place].change, paired[place].fails = "regressed", True
    for one in (paired[place] for place in drop.undecided):
        if not one.fails and not one.unknown:
            one.unknown = "it always passed and now never does, but there are too few runs to rule out noise"


def _differ(a: Expectations, b: Expectations) -> bool:
    """Whether they differ in the form that the log keeps."""
    fields = (a.logged.keys() | b.logged.keys()) - {"tags", "applies_to"}
    return any(a.logged.get(field) != b.logged.get(field) for field in fields)


def _why_loosened(side: Side, group: ScenarioRuns, earlier: Expectations) -> str | None:
    """Why a passing run fails the earlier expectations, if one does: a candidate must not lower its own bar unseen."""
    scores = (score_run(trace, earlier) for trace in side.store.traces(group.passing))
    if failed := next((one for one in scores if one.verdict == FAIL), None):
        return f"it passes only as its expectations have changed ({failed.reason}). Say which count with --suite"
    return None


def _divergences(old: Side, new: Side, keys: list[ScenarioKey], spec: Spec) -> Iterator[Diff]:
    """For each scenario, a failure against the nearest pass. Each side is read in one query, however many there are."""
    groups = [old.groups[key].passing[:_PASSING_RUNS_MAX] for key in keys]
    passes = old.store.traces(chain.from_iterable(groups))
    failures = new.store.traces(new.groups[key].failing[0] for key in keys)
    for group, failing in zip(groups, failures, strict=True):
        yield diff(nearest(islice(passes, len(group)), failing, spec.volatile), failing, volatile=spec.volatile)


def _described(side: Side, paired: Sequence[ScenarioKey]) -> ComparedCampaign:
    rate = fmean(side.groups[key].standing.rate for key in paired) if paired else None
    return ComparedCampaign(
        side.campaign, side.agent, len(side.selection), rate, side.unnamed, side.left_out, side.judged_by
    )


def _why_unpaired(old: Side, new: Side) -> str:
    if old.groups.keys() & new.groups.keys():
        return "no scenario has runs that could be judged on both sides"
    return "the campaigns have no scenario in common. Runs pair by their scenario_id, or else by their task"
