"""Every arc's count, from the counters of the arcs that are off the spanning tree.

What enters a block leaves it, the entry and the exit aside. So a tree arc carries whatever the counted arcs bring into
the subtree below it, less what they take out. List the ends of the counted arcs in the order of a walk over the tree,
and each subtree is a slice of that list: one running total gives every arc as a difference of two of its terms.
Time and space are linear in the arcs, where a matrix from counters to arcs can be quadratic.
"""

from collections.abc import Sequence

from tracestore.engine.bundles.gcov.counters import Integers, integers
from tracestore.engine.bundles.gcov.notes import ENTRY, EXIT, ON_TREE, CompiledFunction, Notes
from tracestore.engine.bundles.gcov.records import damaged


class Flow:
    """The solver for a whole program. Arcs and counters are numbered through all its objects' functions, in order."""

    def __init__(self, objects: Sequence[Notes]) -> None:
        walk = _TreeWalk()
        for notes in objects:
            for function in notes.functions:
                if not walk.add(function):
                    raise damaged(notes.path, function.byte, "the function's arcs cannot be solved from its counters")
        self._counters, self._signs = integers(walk.counters), integers(walk.signs)
        self._plus, self._minus = integers(walk.plus), integers(walk.minus)

    def solve(self, counters: Integers) -> Integers:
        totals = counters.take(self._counters)
        totals *= self._signs
        totals.cumsum(out=totals)
        arcs = totals.take(self._plus)
        arcs -= totals.take(self._minus)
        return arcs


class _TreeWalk:
    def __init__(self) -> None:
        self._counted = 0
        # The ends of counted arcs, after a term that starts the running total at zero.
        self.counters, self.signs = [0], [0]
        # For each arc, the two places in the running total.
        self.plus: list[int] = []
        self.minus: list[int] = []

    def add(self, function: CompiledFunction) -> bool:
        """Walk a function's spanning tree. Returns False if the arcs without counters form a cycle."""
        counters, signs = self.counters, self.signs
        tree, ends = self._split(function)
        plus, minus = [0] * len(function.arcs), [0] * len(function.arcs)
        seen = [False] * function.blocks
        for root in range(function.blocks):
            # A block, the arc that leads to it, and whether that arc enters it. No block means that its subtree ends.
            stack: list[tuple[int | None, int, bool]] = [] if seen[root] else [(root, -1, False)]
            while stack:
                block, arc, enters = stack.pop()
                if block is None:
                    (minus if enters else plus)[arc] = len(signs) - 1
                    continue
                if seen[block]:
                    return False
                seen[block] = True
                if arc >= 0:
                    (plus if enters else minus)[arc] = len(signs) - 1
                    stack.append((None, arc, enters))
                for counted, counter, sign in ends[block]:
                    if sign > 0:
                        minus[counted], plus[counted] = len(signs) - 1, len(signs)
                    counters.append(counter)
                    signs.append(sign)
                stack += [step for step in tree[block] if step[1] != arc]
        self.plus += plus
        self.minus += minus
        return True

    def _split(
        self, function: CompiledFunction
    ) -> tuple[list[list[tuple[int, int, bool]]], list[list[tuple[int, int, int]]]]:
        """Each block's steps along the tree, and its ends of counted arcs. The entry and the exit are one root."""
        tree: list[list[tuple[int, int, bool]]] = [[] for _ in range(function.blocks)]
        ends: list[list[tuple[int, int, int]]] = [[] for _ in range(function.blocks)]
        for arc, (source, target, flags) in enumerate(function.arcs):
            if target == EXIT:
                target = ENTRY
            if flags & ON_TREE:
                tree[source].append((target, arc, True))
                tree[target].append((source, arc, False))
            else:
                ends[source].append((arc, self._counted, -1))
                ends[target].append((arc, self._counted, 1))
                self._counted += 1
        return tree, ends
