"""Whether each run succeeded, and on what basis. Every report that says so asks here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from tracestore.engine.verdicts.expectations import logged_expectations
from tracestore.engine.verdicts.invariants.builtin import DEFAULT_INVARIANTS, Invariant
from tracestore.engine.verdicts.invariants.check import CheckReport, check
from tracestore.errors import InputError
from tracestore.index.database import one_of
from tracestore.index.rows import to_json
from tracestore.selection import Selection
from tracestore.store import LABEL, Store
from tracestore.traces import Trace

if TYPE_CHECKING:
    from tracestore.engine.verdicts.expectations.run_score import RunScore

_SUCCESS_SCORES = ("reward", "success", "passed", "pass", "correct")
_TOLERANCE = 1e-6


class Basis(StrEnum):
    """What decided a run's outcome, in order of precedence."""

    LABEL = "label"
    EXPECTATIONS = "expectations"
    SCORE = "score"
    INVARIANTS = "invariants"


class Outcome(NamedTuple):
    """Whether one run succeeded."""

    passed: bool | None
    """None when the run could not be judged."""
    basis: Basis | None
    """None when the run could not be judged."""
    score: str | None = None
    """The name of the score that decided. A label is the score `label`."""
    violated: str | None = None
    """The invariant that decided a failure."""
    reason: str | None = None
    """Why the run could not be judged."""

    @classmethod
    def unknown(cls, reason: str) -> "Outcome":
        return cls(None, None, reason=reason)

    @property
    def wording(self) -> str:
        """The basis, or else the reason, as results and JSON give it. It is for people, and nothing parses it."""
        if self.basis is None:
            return self.reason or ""
        return f"score {self.score}" if self.basis is Basis.SCORE else self.basis.value


class Judgement:
    """Some runs and what was found of them. Each part is worked out once, however many parts of a report use it.

    A person's label decides a run, else a scored scenario's expectations, else its source's score, else the
    invariants. Given `score`, only a label comes before that score, and nothing after it.
    """

    def __init__(
        self,
        store: Store,
        run_ids: Iterable[str] | None,
        invariants: Iterable[Invariant] = DEFAULT_INVARIANTS,
        score: str | None = None,
        *,
        run_scores: "dict[str, RunScore] | None" = None,
    ) -> None:
        """`run_scores` is given the score of each run that expectations judge, for a report that shows those too."""
        self._run_scores = run_scores
        self.store, self.selection = store, store.selected(run_ids)
        self.invariants, self._score = tuple(invariants), score

    @property
    def outcomes(self) -> dict[str, Outcome]:
        """Each run's outcome, in the selection's order."""
        return self._decided[0]

    @cached_property
    def checked(self) -> CheckReport:
        """The invariants applied to every run, whatever decided its outcome."""
        _, report = self._decided
        return report if report.runs == len(self.selection) else check(self.selection.traces(), self.invariants)

    @cached_property
    def _decided(self) -> tuple[dict[str, Outcome], CheckReport]:
        """The outcomes, and the check of the runs that were left to the invariants."""
        if self._score:
            lacking = Outcome.unknown(f"the run has no score {self._score!r}")
            found = _by_scores(self.selection, [LABEL, self._score])
            return dict.fromkeys(self.selection, lacking) | found, check([], self.invariants)
        found, open_runs = _by_index(self.selection)

        def left_to_invariants() -> Iterator[Trace]:
            by_trace = _ByTrace(self.store, self._run_scores)
            for trace in self.selection.among(open_runs).traces():
                if outcome := by_trace(trace, found.get(trace.id)):
                    found[trace.id] = outcome
                else:
                    yield trace

        report = check(left_to_invariants(), self.invariants)
        return _by_invariants(self.selection, report) | found, report


def outcomes(
    store: Store, run_ids: Iterable[str], invariants: Iterable[Invariant] = DEFAULT_INVARIANTS, score: str | None = None
) -> dict[str, Outcome]:
    """Each run's outcome, for a caller that needs no more of a `Judgement`."""
    return Judgement(store, run_ids, invariants, score).outcomes


def outcome_of(store: Store, trace: Trace, checked: CheckReport) -> Outcome:
    """The outcome of a run that has been read and checked, without doing either again."""
    found, is_open = _by_index(store.selected([trace.id]))
    if not is_open:
        return found[trace.id]
    return _ByTrace(store)(trace, found.get(trace.id)) or _by_invariants([trace.id], checked)[trace.id]


def labels(selection: Selection) -> dict[str, Outcome]:
    """The outcomes of the runs that a person has labelled."""
    return _by_scores(selection, [LABEL])


def _by_index(selection: Selection) -> tuple[dict[str, Outcome], list[str]]:
    """What labels and scores say, and the runs that have to be read before they are decided."""
    found = _by_scores(selection, [LABEL, *_SUCCESS_SCORES, *_sole_verdict(selection)])
    # A run that has a score is read only if it may be of a scored scenario.
    rows = selection.sql("SELECT run_id FROM runs WHERE origin NOT IN ('imported', 'recorded')")
    generated = {run_id for (run_id,) in rows}

    def is_open(run_id: str) -> bool:
        return run_id not in found or (run_id in generated and found[run_id].basis is not Basis.LABEL)

    return found, list(filter(is_open, selection))


def _by_scores(selection: Selection, deciding: list[str]) -> dict[str, Outcome]:
    """The outcome of each run that has one of these scores, by the first that it has."""
    scores: defaultdict[str, dict[str, float]] = defaultdict(dict)
    query = f"SELECT run_id, name, value FROM scores WHERE {one_of('name')}"
    for run_id, name, value in selection.sql(query, [to_json(deciding)]):
        scores[run_id][name] = value
    found = {}
    for run_id, own in scores.items():
        name = min(own, key=deciding.index)
        found[run_id] = Outcome(own[name] >= 1 - _TOLERANCE, Basis.LABEL if name == LABEL else Basis.SCORE, score=name)
    return found


def _sole_verdict(selection: Selection) -> list[str]:
    """A score of any other name decides too, if it is the store's only one that is always 0 or 1, and sometimes 1."""
    query = "SELECT name FROM scores GROUP BY name HAVING bool_and(value IN (0, 1)) AND max(value) = 1"
    names = [name for (name,) in selection.whole_store_sql(query) if name not in (LABEL, *_SUCCESS_SCORES)]
    return names if len(names) == 1 else []


class _ByTrace:
    """Decides a run by its scenario's expectations or its score. None leaves it to the invariants."""

    def __init__(self, store: Store, run_scores: "dict[str, RunScore] | None" = None) -> None:
        self._store, self._run_scores = store, run_scores

    def __call__(self, trace: Trace, by_score: Outcome | None) -> Outcome | None:
        if logged_expectations(trace):
            return self._by_expectations(trace)
        if by_score is None and "score" in (trace.start.unrecorded or ()):
            return Outcome.unknown("its source scores runs, and gave this one no score")
        return by_score

    @cached_property
    def _by_expectations(self) -> Callable[[Trace], Outcome]:
        # Scoring imports pydantic, so it waits for a run that needs it.
        from tracestore.engine.verdicts.expectations.report import Matcher
        from tracestore.engine.verdicts.expectations.rubric_judge import RecordedJudge
        from tracestore.engine.verdicts.expectations.run_score import INVALID, PASS, score_run

        logged, judge = Matcher(None), RecordedJudge(self._store, None)

        def outcome(trace: Trace) -> Outcome:
            try:
                run = score_run(trace, logged(trace)[0], judge)
            except InputError as error:
                return Outcome.unknown(str(error))
            if self._run_scores is not None:
                self._run_scores[trace.id] = run
            if run.verdict == INVALID:
                return Outcome.unknown(str(run.reason))
            return Outcome(run.verdict == PASS, Basis.EXPECTATIONS)

        return outcome


def _by_invariants(run_ids: Iterable[str], report: CheckReport) -> dict[str, Outcome]:
    """Each run's outcome by its first violation, else by the first invariant that could not judge it."""
    clean = Outcome(True, Basis.INVARIANTS) if report.invariants else Outcome.unknown("there is no invariant to check")
    unjudged = {one.run_id: Outcome.unknown(one.reason) for one in reversed(report.unknown)}
    violating = {
        one.run_id: Outcome(False, Basis.INVARIANTS, violated=one.invariant) for one in reversed(report.violations)
    }
    return dict.fromkeys(run_ids, clean) | unjudged | violating
