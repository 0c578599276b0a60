"""Choose the next scenarios. That depends only on the seed and the runs so far, so a campaign resumes exactly."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from tracestore.engine.campaigns.search.behaviour import Behaviour, Tracker, token
from tracestore.engine.campaigns.search.mutation import varied
from tracestore.engine.campaigns.search.rehearsal import Rehearsal, imagined, new_tracker, rehearse
from tracestore.engine.campaigns.target import Target
from tracestore.engine.scenarios.scenario import Scenario, from_plain
from tracestore.engine.scenarios.setting import given_to
from tracestore.engine.scenarios.space import pick
from tracestore.engine.verdicts.coverage.measurement import bins_hit
from tracestore.errors import InputError
from tracestore.traces import Trace

_DRAWS = 40
_VARIATIONS = 400
# While no rehearsal reaches a hole, the search goes on this far.
_VARIATIONS_MAX = 1500
_PAIRED_FACTS_MAX = 24

# Where a hole is worth 1: an unseen situation, one in an unseen context, and one whose context differs only in detail.
_NEW_FACT, _NEW_CONTEXT, _NEW_DETAIL = 0.1, 0.1, 0.01
# A hole counts for this much less with each guess on the way to it, and each time it was promised and missed.
_PER_GUESS, _PER_MISS = 0.9, 0.5


class _Candidate(NamedTuple):
    score: float
    rehearsal: Rehearsal
    bins: frozenset[int]


class Planner:
    """Plans a directed campaign's scenarios a round at a time, and learns from each round's runs."""

    def __init__(self, target: Target, seed: int) -> None:
        self._target, self._seed, self._model = target, seed, target.spec.model
        self._behaviour = Behaviour([mock.tool for mock in target.scenario(seed).mocks])
        self._holes = set(range(len(self._model.bins)))
        self._misses: Counter[int] = Counter()
        self._seen: set[Hashable] = set()
        self._predictions: dict[Hashable, frozenset[int]] = {}

    def study(self, traces: Iterable[Trace]) -> None:
        """Learn how the agent behaves from runs that earn this campaign no coverage."""
        for trace in traces:
            tracker = (
                new_tracker(scenario) if (scenario := _scenario_of(trace)) else Tracker(token(trace.task), (), None)
            )
            self._behaviour.learn(trace, tracker)
            self._seen.update(_novelties(tracker))
        self._predictions.clear()

    def learn(self, traces: list[Trace]) -> None:
        """Take in a whole round."""
        for trace in traces:
            if scenario := _scenario_of(trace):
                self._misses.update(self._bins(self._rehearse(scenario)) & self._holes)
        for trace in traces:
            self._holes.difference_update(bins_hit(self._model, trace)[0])
        self.study(traces)

    def plan(self, ordinals: Iterable[int]) -> list[Scenario]:
        """A round's scenarios. Each counts on those before it to go as rehearsed."""
        holes, seen, planned = set(self._holes), set(self._seen), []
        for ordinal in ordinals:
            best = max(self._search(Random(f"{self._seed} {ordinal}"), holes, seen), key=lambda found: found.score)
            holes -= best.bins
            seen.update(_novelties(best.rehearsal.tracker))
            planned.append(best.rehearsal.scenario)
        return planned

    def unreachable(self) -> dict[str, list[str]]:
        """The holes that no rehearsal reaches, or that were promised again and again and never hit."""
        holes, rng = set(self._holes), Random(f"{self._seed} unreachable")
        hopeless = {place for place in holes if self._misses[place] > 2}
        holes -= hopeless
        while reached := holes and holes & {
            place for one in self._search(rng, holes, self._seen) for place in one.bins
        }:
            holes -= reached
        found: dict[str, list[str]] = {}
        for group, name in (self._model.bins[place] for place in sorted(holes | hopeless)):
            found.setdefault(group, []).append(name)
        return found

    def _search(self, rng: Random, holes: set[int], seen: set[Hashable]) -> Iterator[_Candidate]:
        """Fuzzing, on rehearsals. It varies the best so far, and any that were first to show a bin or a situation."""
        corpus: list[_Candidate] = []
        shown: set[Hashable] = set()
        best: _Candidate | None = None
        for count in range(_DRAWS + _VARIATIONS_MAX):
            if count >= _DRAWS + _VARIATIONS and (not holes or (best and best.bins & holes)):
                return
            parent = best if best is None or rng.random() < 0.4 else pick(rng, corpus)
            if (scenario := self._candidate(rng, parent if count >= _DRAWS else None)) is None:
                continue
            yield (found := self._scored(self._rehearse(scenario), holes, seen))
            features = {*found.bins, *found.rehearsal.tracker.facts}
            if not features <= shown:
                shown |= features
                corpus.append(found)
            if best is None or found.score >= best.score:
                best = found

    def _candidate(self, rng: Random, parent: _Candidate | None) -> Scenario | None:
        space = self._target.space
        if space is None or parent is None:
            return self._target.scenario(rng.getrandbits(31))
        scenario = replace(parent.rehearsal.scenario, seed=None)
        for _ in range(pick(rng, (1, 1, 2, 3))):
            scenario = varied(space, scenario, list(parent.rehearsal.tracker.calls), rng)
        return scenario if not space.constraints or self._target.allows(scenario) else None

    def _rehearse(self, scenario: Scenario) -> Rehearsal:
        return rehearse(self._behaviour, scenario, is_priced=bool(self._target.prices))

    def _scored(self, rehearsal: Rehearsal, holes: set[int], seen: set[Hashable]) -> _Candidate:
        bins = self._bins(rehearsal)
        gain = sum(_PER_MISS ** self._misses[place] for place in sorted(bins & holes)) * _PER_GUESS**rehearsal.guesses
        novelty = sum(worth for new, worth in _novelties(rehearsal.tracker).items() if new not in seen)
        return _Candidate(gain + novelty, rehearsal, bins)

    def _bins(self, rehearsal: Rehearsal) -> frozenset[int]:
        if (bins := self._predictions.get(rehearsal.path)) is None:
            trace = imagined(rehearsal, asks_model=self._behaviour.asks_model)
            bins = self._predictions[rehearsal.path] = frozenset(bins_hit(self._model, trace)[0])
        for name, group in self._model.groups.items():
            if group.project:
                places = self._model.places[name]
                try:
                    bins |= {places[one] for one in group.project(rehearsal.scenario) if one in places}
                except Exception as error:
                    raise InputError(f"the `project` of {name} raised {type(error).__name__}: {error}") from None
        return bins


def _novelties(tracker: Tracker) -> dict[Hashable, float]:
    """What a run can teach, and what each lesson is worth if it is new.

    The next move may hang on any one earlier fact. So a situation's worth is shared out among those, and one that comes
    early, with few facts before it, is not crowded out by long runs with many.
    """
    facts = list(tracker.facts.items())[:_PAIRED_FACTS_MAX]
    worth = dict.fromkeys(tracker.facts, _NEW_FACT)
    for place, (fact, rough) in enumerate(facts):
        for earlier, earlier_rough in facts[:place]:
            worth[earlier, fact] = _NEW_DETAIL / place
            worth[earlier_rough, rough] = _NEW_CONTEXT / place
    return worth


def _scenario_of(trace: Trace) -> Scenario | None:
    return from_plain(given.scenario) if (given := given_to(trace)) else None
