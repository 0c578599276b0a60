"""Apply a coverage model to traces."""

from collections.abc import Iterable

import msgspec

from tracestore.engine.verdicts.coverage.groups import Hits
from tracestore.engine.verdicts.coverage.model import DEFAULT_MODEL, CoverageModel
from tracestore.engine.verdicts.invariants.check import describe_failure
from tracestore.engine.verdicts.invariants.strict_trace import StrictTrace
from tracestore.errors import Unknown
from tracestore.traces import Trace
from tracestore.values import printable

BinsHit = tuple[list[int], dict[str, str]]
"""The places of the bins that a trace hits, and why any group could not tell."""

_EXAMPLES_MAX = 3


class Unmeasured(msgspec.Struct):
    """A group that could not say which of its bins some runs hit."""

    group: str
    reason: str
    run_id: str
    """The first of them."""
    runs: int = 1


class Coverage(msgspec.Struct):
    """How many runs hit each bin of a model."""

    runs: int
    hit: int
    total: int
    bins: dict[str, dict[str, int]]
    """For each group and bin, how many runs hit it."""
    holes: dict[str, list[str]]
    examples: dict[str, dict[str, list[str]]]
    """The first few runs that hit each bin."""
    unknown: list[Unmeasured]


def bins_hit(model: CoverageModel, trace: Trace) -> BinsHit:
    strict, places, unknown = StrictTrace.of(trace), [], {}
    hits: Hits = {}
    for name, group in model.groups.items():
        try:
            hits[name] = found = group.hit(strict, hits)
        except (Exception, SystemExit) as error:
            hits[name] = set()
            unknown[name] = printable(error) if isinstance(error, Unknown) else describe_failure(error, skipped=2)
        else:
            known = model.places[name]
            places += [known[one] for one in found if one in known]
    return places, unknown


class Counts:
    """Coverage as runs are added. Its memory does not grow with them."""

    def __init__(self, model: CoverageModel) -> None:
        self._model = model
        self._runs = 0
        self._counts = [0] * len(model.bins)
        self._examples: list[list[str]] = [[] for _ in model.bins]
        self._unknown: dict[str, Unmeasured] = {}
        self.hit = 0

    def add(self, run_id: str, places: list[int], unknown: dict[str, str]) -> None:
        self._runs += 1
        counts = self._counts
        for place in places:
            if counts[place] < _EXAMPLES_MAX:
                self.hit += not counts[place]
                self._examples[place].append(run_id)
            counts[place] += 1
        for group, reason in unknown.items():
            self._unknown.setdefault(group, Unmeasured(group, reason, run_id, 0)).runs += 1

    @classmethod
    def joined(cls, model: CoverageModel, parts: list[Coverage]) -> Coverage:
        counts = cls(model)
        counts._runs = sum(part.runs for part in parts)
        counts._counts = [sum(part.bins[group][one] for part in parts) for group, one in model.bins]
        counts._examples = [
            [run_id for part in parts for run_id in part.examples[group][one]][:_EXAMPLES_MAX]
            for group, one in model.bins
        ]
        counts.hit = sum(map(bool, counts._counts))
        return msgspec.structs.replace(counts.report(), unknown=[one for part in parts for one in part.unknown])

    def report(self) -> Coverage:
        places = self._model.places
        bins = {group: {one: self._counts[place] for one, place in own.items()} for group, own in places.items()}
        holes = {group: [one for one, runs in own.items() if not runs] for group, own in bins.items()}
        examples = {group: {one: self._examples[place] for one, place in own.items()} for group, own in places.items()}
        holes = {group: own for group, own in holes.items() if own}
        return Coverage(self._runs, self.hit, len(self._counts), bins, holes, examples, list(self._unknown.values()))


def measure_coverage(traces: Iterable[Trace], model: CoverageModel = DEFAULT_MODEL) -> Coverage:
    """The coverage of these runs. A bin counts once for each run, and a fault only if it fired."""
    counts = Counts(model)
    for trace in traces:
        counts.add(trace.id, *bins_hit(model, trace))
    return counts.report()
