"""Whether each run succeeded, and on what basis."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from tracestore.engine.verdicts.invariants.builtin import DEFAULT_INVARIANTS, Invariant
from tracestore.engine.verdicts.invariants.check import CheckReport, check
from tracestore.errors import InputError
from tracestore.index.rows import CHOSEN, to_json
from tracestore.store import LABEL, Store
from tracestore.traces import Trace

BY_LABEL, BY_EXPECTATIONS, BY_INVARIANTS = "label", "expectations", "invariants"

_SUCCESS_SCORES = ("reward", "success", "passed", "pass", "correct")
_TOLERANCE = 1e-6


class Outcome(NamedTuple):
    passed: bool | None
    """None when the run could not be judged."""
    basis: str
    """What decided it, or why nothing could."""
    violated: str | None = None


def outcomes(
    store: Store, run_ids: Sequence[str], invariants: Iterable[Invariant] = DEFAULT_INVARIANTS, score: str | None = None
) -> dict[str, Outcome]:
    """A person's label decides, else a scored scenario's expectations, else the source's score, else the invariants.

    Given `score`, only a label comes before it, and nothing after.
    """
    return _outcomes(store, run_ids, score, store.traces, partial(check, invariants=invariants))


def outcome_of(store: Store, trace: Trace, checked: CheckReport) -> Outcome:
    """The same for a run that has been read and checked, without doing either again."""

    def known(traces: Iterable[Trace]) -> CheckReport:
        return checked if list(traces) else CheckReport(checked.invariants)

    return _outcomes(store, [trace.id], None, lambda run_ids: [trace] * len(run_ids), known)[trace.id]


def _outcomes(
    store: Store,
    run_ids: Sequence[str],
    score: str | None,
    read: Callable[[list[str]], Iterable[Trace]],
    checking: Callable[[Iterable[Trace]], CheckReport],
) -> dict[str, Outcome]:
    deciding = [score] if score else [*_SUCCESS_SCORES, *_sole_verdict(store)]
    labelled = labels(store, run_ids)
    found = _by_scores(store, run_ids, deciding) | labelled
    if score:
        return dict.fromkeys(run_ids, Outcome(None, f"the run has no score {score!r}")) | found
    # A run that has a score is read only if it may be of a scored scenario.
    query = f"SELECT run_id FROM runs WHERE {CHOSEN} AND origin NOT IN ('imported', 'recorded')"
    generated = {run_id for (run_id,) in store.sql(query, [to_json(list(found))])} - labelled.keys()
    scorer = cache(lambda: _by_expectations(store))

    def never_scored() -> Iterator[Trace]:
        for trace in read([run_id for run_id in run_ids if run_id not in found or run_id in generated]):
            if isinstance(given := trace.scenario, dict) and given.get("expected"):
                found[trace.id] = scorer()(trace)
            elif "score" in (trace.start.unrecorded or ()):
                found.setdefault(trace.id, Outcome(None, "its source scores runs, and gave this one no score"))
            elif trace.id not in found:
                yield trace

    report = checking(never_scored())
    by_default = Outcome(True, BY_INVARIANTS) if report.invariants else Outcome(None, "there is no invariant to check")
    found |= {unjudged.run_id: Outcome(None, unjudged.reason) for unjudged in reversed(report.unknown)}
    found |= {one.run_id: Outcome(False, BY_INVARIANTS, one.invariant) for one in reversed(report.violations)}
    return dict.fromkeys(run_ids, by_default) | found


def labels(store: Store, run_ids: Sequence[str]) -> dict[str, Outcome]:
    return _by_scores(store, run_ids, [LABEL])


def _by_scores(store: Store, run_ids: Sequence[str], deciding: list[str]) -> dict[str, Outcome]:
    """By the first of these scores that a run has."""
    scores: defaultdict[str, dict[str, float]] = defaultdict(dict)
    query = f"SELECT run_id, name, value FROM scores WHERE {CHOSEN} AND name IN (SELECT unnest($2::JSON::VARCHAR[]))"
    for run_id, name, value in store.sql(query, [to_json(run_ids), to_json(deciding)]):
        scores[run_id][name] = value
    found = {}
    for run_id, own in scores.items():
        name = min(own, key=deciding.index)
        found[run_id] = Outcome(own[name] >= 1 - _TOLERANCE, BY_LABEL if name == LABEL else f"score {name}")
    return found


def _by_expectations(store: Store) -> Callable[[Trace], Outcome]:
    """Scoring imports pydantic, so it waits for a run that needs it."""
    from tracestore.engine.verdicts.expectations.layers import INVALID, PASS, score_run
    from tracestore.engine.verdicts.expectations.report import Matcher
    from tracestore.engine.verdicts.expectations.rubric_judge import RecordedJudge

    logged, judge = Matcher(None), RecordedJudge(store, None)

    def outcome(trace: Trace) -> Outcome:
        try:
            run = score_run(trace, logged(trace)[0], judge)
        except InputError as error:
            return Outcome(None, str(error))
        if run.verdict == INVALID:
            return Outcome(None, str(run.reason))
        return Outcome(run.verdict == PASS, BY_EXPECTATIONS)

    return outcome


def _sole_verdict(store: Store) -> list[str]:
    """A score of any other name decides too, if it is the store's only one that is always 0 or 1, and sometimes 1."""
    query = "SELECT name FROM scores GROUP BY name HAVING bool_and(value IN (0, 1)) AND max(value) = 1"
    names = [name for (name,) in store.sql(query) if name not in (LABEL, *_SUCCESS_SCORES)]
    return names if len(names) == 1 else []
