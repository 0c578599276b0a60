"""Put steps that ran in parallel in the order that the other run has them, since they have none of their own."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from itertools import pairwise

from tracestore.engine.diffs.steps import Step


def concurrent(one: Step, other: Step) -> bool:
    """Whether the log shows that two steps of one run could have come in either order."""
    first, second = (one, other) if one.starts < other.starts else (other, one)
    if first.ends >= second.starts:
        return first.kind != "tool" or second.kind != "return" or first.seq != second.seq
    # The later step's lane had already been started, and is not one that may have waited for the earlier step's.
    for depth, born in enumerate(second.lane):
        if depth == len(first.lane) or born != first.lane[depth]:
            return born < first.end_clock
    return False


def in_order_of(a: list[Step], b: list[Step], keys: list[Callable[[Step], Hashable]]) -> list[Step]:
    """Reorder `b` to follow `a`, swapping two steps only if they are concurrent in one of the runs.

    `keys`, from the strictest on, say which step of `a` stands for which of `b`.
    """
    if not any(step.lane or step.ends >= later.starts for steps in (a, b) for step, later in pairwise(steps)):
        return b
    twins = _twins(a, b, keys)
    places = {step: place for place, step in enumerate(a)}
    ranks, rank = {}, -1
    for step in b:  # A step with no twin stays behind the one before it.
        rank = ranks[step] = places[twins[step]] if step in twins else rank

    def may_swap(one: Step, other: Step) -> bool:
        return concurrent(one, other) or (one in twins and other in twins and concurrent(twins[one], twins[other]))

    ordered: list[Step] = []
    for batch in _batches(b):  # Sorting these first keeps a fan-out of thousands from taking quadratic time.
        for step in sorted(batch, key=ranks.__getitem__):
            place = len(ordered)
            while place and ranks[ordered[place - 1]] > ranks[step] and may_swap(ordered[place - 1], step):
                place -= 1
            ordered.insert(place, step)
    return ordered


def _twins(a: list[Step], b: list[Step], keys: list[Callable[[Step], Hashable]]) -> dict[Step, Step]:
    """The step of `a` that stands for each step of `b`."""
    twins: dict[Step, Step] = {}
    for key in keys:
        taken = set(twins.values())
        waiting: defaultdict[Hashable, deque[Step]] = defaultdict(deque)
        for step in a:
            if step not in taken:
                waiting[key(step)].append(step)
        for step in b:
            if step not in twins and (value := key(step)) is not None and waiting[value]:
                twins[step] = waiting[value].popleft()
    return twins


def _batches(steps: list[Step]) -> Iterator[list[Step]]:
    """Stretches of steps that are all concurrent: they were under way at one moment, or each has a sibling lane."""
    batch, soonest, lanes = [steps[0]], steps[0], {steps[0].lane}
    for step in steps[1:]:
        has_sibling_lane = len(lanes) == len(batch) and step.lane not in lanes and step.lane[:-1] == soonest.lane[:-1]
        overlaps = step.starts <= soonest.ends
        if step.kind == "return" or not (overlaps or (has_sibling_lane and soonest.lane and concurrent(soonest, step))):
            yield batch
            batch, soonest, lanes = [], step, set()
        batch.append(step)
        lanes.add(step.lane)
        soonest = step if step.ends < soonest.ends else soonest
    yield batch
