"""Weak bisimulation is the strong one, on moves that take in the silent steps before and after them."""

from tracestore.engine.verdicts.protocols.checks.partition import Table
from tracestore.engine.verdicts.protocols.processes.bounds import Allowance
from tracestore.engine.verdicts.protocols.processes.systems import TAU, Move


def saturated(table: Table, allowance: Allowance) -> tuple[list[int], list[list[Move]]]:
    """The state that stands for each state, and the weak moves of those that stand for any.

    Weak moves can number the square of the states, so first each silent loop becomes one state, and a state that
    only steps silently to one that can do as much becomes that one.
    """
    stands_for = list(range(len(table)))
    silent: dict[int, set[int]] = {}
    for component in _silent_components(table):
        inside = set(component)
        moves = {(event, to) for state in component for event, to in table[state] if event != TAU or to not in inside}
        after = {stands_for[to] for event, to in moves if event == TAU}
        visible = {move for move in moves if move[0] != TAU}
        if len(after) == 1 and (not visible or visible.issubset(table[min(after)])):
            head = after.pop()
        else:
            head = min(component)
            silent[head] = {head}.union(*(silent[target] for target in after))
            allowance.take_moves(len(silent[head]))
        for state in component:
            stands_for[state] = head
    direct: dict[int, set[Move]] = {head: set() for head in silent}
    for state, own in enumerate(table):
        direct[stands_for[state]].update((event, stands_for[to]) for event, to in own if event != TAU)
    weak: list[list[Move]] = [[] for _ in table]
    for head, reached in silent.items():
        found = {(TAU, state) for state in reached}
        for event, to in set[Move]().union(*(direct[state] for state in reached)):
            allowance.take_moves(len(silent[to]))
            found.update((event, target) for target in silent[to])
        weak[head] = list(found)
    return stands_for, weak


def _silent_components(table: Table) -> list[list[int]]:
    """The strongly connected components of the silent steps, each after all that it leads to. This is Kosaraju's."""
    sources: dict[int, list[int]] = {}
    for state, moves in enumerate(table):
        for event, target in moves:
            if event == TAU:
                sources.setdefault(target, []).append(state)
    finished, seen = [], set()
    stack = [(state, False) for state in range(len(table))]
    while stack:
        state, is_done = stack.pop()
        if is_done:
            finished.append(state)
        elif state not in seen:
            seen.add(state)
            stack += [(state, True), *((source, False) for source in sources.get(state, ()))]
    components = []
    for first in reversed(finished):
        if first in seen:
            seen.remove(first)
            components.append(component := [first])
            for state in component:
                for event, target in table[state]:
                    if event == TAU and target in seen:
                        seen.remove(target)
                        component.append(target)
    return components
