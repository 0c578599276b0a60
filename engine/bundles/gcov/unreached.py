"""Find the lines that gcov says were never reached, on which lcov reports no branch as taken.

That changes nothing while every count is positive or zero. But a forked child starts in the middle of a line, with its
counters at zero, and `exit` in a signal handler leaves in the middle of one. Both show as arcs with negative counts.
"""

from collections.abc import Sequence
from itertools import accumulate, chain

import numpy as np
from numpy.typing import NDArray

from tracestore.engine.bundles.gcov.counters import Integers, integers
from tracestore.engine.bundles.gcov.lines import BlockGraph, BranchLine


class _IndexLists:
    """Many short lists of indices, kept flat so that numpy can sum over all of them at once."""

    def __init__(self, groups: Sequence[Sequence[int]]) -> None:
        self._members = integers(chain.from_iterable(groups))
        self._bounds = integers(accumulate(map(len, groups), initial=0))

    def __getitem__(self, group: int) -> Integers:
        return self._members[self._bounds[group] : self._bounds[group + 1]]

    def sums(self, values: NDArray[np.int64 | np.bool_]) -> Integers:
        totals = np.zeros(len(self._members) + 1, np.int64)
        values.take(self._members).cumsum(out=totals[1:])
        return np.diff(totals.take(self._bounds))


class UnreachedLines:
    def __init__(self, graph: BlockGraph, lines: Sequence[BranchLine]) -> None:
        entering, within = [], []
        for line in lines:
            blocks = set(line.blocks)
            arriving = (arc for block in line.blocks for arc in graph.entering[block])
            entering.append([arc for arc in arriving if graph.arcs[arc][0] not in blocks])
            leaving = (arc for block in sorted(blocks) for arc in graph.leaving[block])
            within.append([arc for arc in leaving if graph.arcs[arc][1] in blocks])
        self._entering, self._within, self._leaving = (
            _IndexLists(entering),
            _IndexLists(within),
            _IndexLists(graph.leaving),
        )
        self._ordinary_blocks = _IndexLists([line.ordinary_blocks for line in lines])
        self._branches = _IndexLists([line.branches for line in lines])
        self._sources, self._targets = integers(arc[0] for arc in graph.arcs), integers(arc[1] for arc in graph.arcs)

    def find(self, arcs: Integers) -> list[int]:
        """The lines with a branch that was taken, a block that never ran, and a count of zero."""
        entries = self._entering.sums(arcs)
        suspects = np.flatnonzero((entries <= 0) & (self._branches.sums(arcs != 0) > 0)).tolist()
        if not suspects:
            return []
        idle = self._leaving.sums(arcs) == 0
        suspects = [line for line in suspects if idle[self._ordinary_blocks[line]].any()]
        return [line for line in suspects if int(entries[line]) + self._turns(line, arcs) == 0]

    def _turns(self, line: int, arcs: Integers) -> int:
        """How often the loops that lie wholly on a line went round, which gcov adds to how often it was entered."""
        left: dict[int, dict[int, int]] = {}
        for arc in self._within[line]:
            if arcs[arc] > 0:
                left.setdefault(int(self._sources[arc]), {})[int(self._targets[arc])] = int(arcs[arc])
        turns = 0
        for start in left:
            while loop := _loop_through(start, left):
                least = min(left[source][target] for source, target in loop)
                turns += least
                for source, target in loop:
                    left[source][target] -= least
        return turns


def _loop_through(start: int, left: dict[int, dict[int, int]]) -> list[tuple[int, int]]:
    came_from: dict[int, int] = {}
    stack = [start]
    while stack and start not in came_from:
        block = stack.pop()
        onward = [target for target, count in left.get(block, {}).items() if count and target not in came_from]
        came_from |= dict.fromkeys(onward, block)
        stack += reversed(onward)
    loop, block = [], start
    while block in came_from:
        loop.append((came_from[block], block))
        block = came_from.pop(block)
    return loop
