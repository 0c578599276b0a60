"""Split states into classes of bisimilar ones, a round at a time."""

from collections.abc import Iterable, Sequence

from tracestore.engine.verdicts.protocols.processes.systems import LTS, Move

Table = Sequence[Sequence[Move]]
"""The moves of the states 0, 1, 2 and so on."""


class Partition:
    """States in blocks. After k rounds, two states share a block unless a game of k moves tells them apart.

    A round looks only at states with a move to one that has just changed block, and the largest part of a block keeps
    its number. So a state changes block at most log n times, and a chain of n states does not take n² steps.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._sources: list[list[int]] = [[] for _ in table]
        for source, moves in enumerate(table):
            for _, target in moves:
                self._sources[target].append(source)
        self.blocks = [0] * len(table)
        self.rounds = 0
        self._members = [set(range(len(table)))]
        self._origins = [(0, 0)]
        """For each block, the round in which it left another, and which."""
        self._unsettled: Iterable[int] = range(len(table))

    def refine(self) -> bool:
        """Run one round, and say whether any block split."""
        blocks = self.blocks
        self.rounds += 1
        groups: dict[int, dict[frozenset[Move], list[int]]] = {}
        for state in self._unsettled:
            signature = frozenset([(event, blocks[target]) for event, target in self._table[state]])
            groups.setdefault(blocks[state], {}).setdefault(signature, []).append(state)
        moved = [state for block, parts in groups.items() for state in self._split(block, list(parts.values()))]
        self._unsettled = {source for state in moved for source in self._sources[state]}
        return bool(moved)

    def _split(self, block: int, parts: list[list[int]]) -> list[int]:
        members = self._members[block]
        parts.sort(key=len)
        if len(parts[-1]) > len(members) - sum(map(len, parts)):
            parts[-1] = list(members.difference(*parts))  # The largest stays, so those that were not looked at leave.
        for part in filter(None, parts):
            members.difference_update(part)
            for state in part:
                self.blocks[state] = len(self._members)
            self._members.append(set(part))
            self._origins.append((self.rounds, block))
        return [state for part in parts for state in part]

    def parted_in(self, first: int, second: int) -> float:
        """The round that told two states apart, or infinity."""
        ours, theirs, earliest = self.blocks[first], self.blocks[second], float("inf")
        while ours != theirs:
            ours, theirs = sorted((ours, theirs))
            earliest, theirs = self._origins[theirs]
        return earliest


def table_of(system: LTS) -> tuple[list[int], list[list[Move]]]:
    states = system.states
    places = {state: place for place, state in enumerate(states)}
    return states, [[(event, places[target]) for event, target in system.moves(state)] for state in states]


def merged_states(system: LTS) -> dict[int, int]:
    """Maps each state to the first that is strongly bisimilar to it."""
    states, table = table_of(system)
    partition = Partition(table)
    while partition.refine():
        pass
    firsts: dict[int, int] = {}
    return {state: firsts.setdefault(block, state) for state, block in zip(states, partition.blocks, strict=True)}


def minimised(system: LTS) -> LTS:
    first = merged_states(system)
    transitions = dict.fromkeys((first[source], event, first[target]) for source, event, target in system.transitions)
    return LTS(transitions, system.initial, alphabet=system.alphabet, names=system.names)
