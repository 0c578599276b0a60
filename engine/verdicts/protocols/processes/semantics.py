"""The operational semantics of CSP: a term as a transition system, worked out state by state."""

from collections.abc import Iterator, Sequence
from typing import Any

from tracestore.engine.verdicts.protocols.processes.bounds import Allowance, collector_paused
from tracestore.engine.verdicts.protocols.processes.compiler import STOPPED, Node, NodeKind, TermGraph, running_parts
from tracestore.engine.verdicts.protocols.processes.systems import LTS, TAU, TICK, Move, Process, System, reachable
from tracestore.limits import TERM_STATES_MAX


def system_of(process: Process, max_states: int | None = None) -> System:
    return process if isinstance(process, System) else Unfolding(process, max_states)


def unfold(process: Process, max_states: int | None = None) -> LTS:
    """All of a process's states. Raises `Unknown` if there are more than the bound."""
    if isinstance(process, LTS):
        return process
    with collector_paused():
        system = system_of(process, max_states)
        transitions = [(state, *move) for state in reachable(system) for move in system.moves(state)]
        return LTS(transitions, system.initial, alphabet=system.alphabet, names=system.names)


class Unfolding(System):
    """A term as a system. Equal nodes are kept once, so a part is worked out once for all the states that hold it."""

    def __init__(self, process: Process, max_states: int | None = None) -> None:
        graph = TermGraph(process)
        self._allowance = Allowance(max_states, TERM_STATES_MAX, "the process unfolds into")
        self._nodes, self._node_names = graph.nodes, graph.names
        self._numbers = {node: number for number, node in reversed(list(enumerate(graph.nodes)))}
        self._node_moves: dict[int, list[Move]] = {}
        # Only some nodes are states, and those are numbered again, in the order in which they are met.
        self._states: dict[int, int] = {}
        self._state_nodes: list[int] = []
        self._state_moves: dict[int, list[Move]] = {}
        self.alphabet, self.names = frozenset(graph.alphabet), {}
        self.initial = self._state(graph.root)

    def moves(self, state: int) -> Sequence[Move]:
        if (moves := self._state_moves.get(state)) is None:
            found = self._moves_of(self._state_nodes[state])
            moves = self._state_moves[state] = [(event, self._state(target)) for event, target in found]
        return moves

    def _state(self, number: int) -> int:
        if (state := self._states.get(number)) is None:
            self._allowance.take_states(1)
            state = self._states[number] = len(self._state_nodes)
            self._state_nodes.append(number)
            if number in self._node_names:
                self.names[state] = self._node_names[number]
        return state

    def _moves_of(self, wanted: int) -> list[Move]:
        known, stack = self._node_moves, [wanted]
        while stack:
            node = self._nodes[number := stack[-1]]
            if number in known:
                stack.pop()
            elif missing := [part for part in running_parts(node) if part not in known]:
                stack += missing
            else:
                moves = list(dict.fromkeys(_RULES[node[0]](self, *node[1:])))
                self._allowance.take_moves(len(moves))
                known[number] = moves
        return known[wanted]

    def _number(self, *node: Any) -> int:
        if (number := self._numbers.get(node)) is None:
            self._allowance.take_moves(len(node))
            number = self._numbers[node] = len(self._nodes)
            self._nodes.append(node)
        return number

    def _step(self, event: str, *targets: int) -> Iterator[Move]:
        return ((event, target) for target in targets)

    def _choice(self, _: None, *parts: int) -> Iterator[Move]:
        for at, part in enumerate(parts):
            for event, to in self._node_moves[part]:
                yield (
                    event,
                    self._number(NodeKind.CHOICE, None, *parts[:at], to, *parts[at + 1 :]) if event == TAU else to,
                )

    def _parallel(self, sync: frozenset[str], left: int, right: int) -> Iterator[Move]:
        partners: dict[str, list[int]] = {}
        for event, to in self._node_moves[right]:
            if event in sync:
                partners.setdefault(event, []).append(to)
            else:
                yield event, self._number(NodeKind.PARALLEL, sync, left, to)
        for event, to in self._node_moves[left]:
            for partner in partners.get(event, ()) if event in sync else (right,):
                yield event, STOPPED if event == TICK else self._number(NodeKind.PARALLEL, sync, to, partner)

    def _sequence(self, _: None, first: int, second: int) -> Iterator[Move]:
        for event, to in self._node_moves[first]:
            yield (TAU, second) if event == TICK else (event, self._number(NodeKind.SEQUENCE, None, to, second))

    def _hiding(self, hidden: frozenset[str], part: int) -> Iterator[Move]:
        for event, to in self._node_moves[part]:
            # Two hidings are one, or a recursion through hiding would never come back to a state.
            inner: Node = self._nodes[to]
            events, to = (hidden | inner[1], inner[2]) if inner[0] is NodeKind.HIDING else (hidden, to)
            yield TAU if event in hidden else event, self._around(to, NodeKind.HIDING, events)

    def _renaming(self, rename: Any, part: int) -> Iterator[Move]:
        for event, to in self._node_moves[part]:
            for renamed in rename.mapping.get(event, (event,)):
                yield renamed, self._around(to, NodeKind.RENAMING, rename)

    def _around(self, part: int, kind: NodeKind, parameter: Any) -> int:
        return STOPPED if part == STOPPED else self._number(kind, parameter, part)

    def _interrupt(self, _: None, main: int, handler: int) -> Iterator[Move]:
        for event, to in self._node_moves[main]:
            yield event, STOPPED if event == TICK else self._number(NodeKind.INTERRUPT, None, to, handler)
        for event, to in self._node_moves[handler]:
            yield event, self._number(NodeKind.INTERRUPT, None, main, to) if event == TAU else to

    def _timeout(self, _: None, main: int, fallback: int) -> Iterator[Move]:
        for event, to in self._node_moves[main]:
            yield event, self._number(NodeKind.TIMEOUT, None, to, fallback) if event == TAU else to
        yield TAU, fallback

    def _inner_state(self, place: tuple[System, int]) -> Iterator[Move]:
        system, state = place
        return ((event, self._number(NodeKind.STATE, (system, to))) for event, to in system.moves(state))


_RULES: dict[NodeKind, Any] = {
    NodeKind.STEP: Unfolding._step,
    NodeKind.CHOICE: Unfolding._choice,
    NodeKind.PARALLEL: Unfolding._parallel,
    NodeKind.SEQUENCE: Unfolding._sequence,
    NodeKind.HIDING: Unfolding._hiding,
    NodeKind.RENAMING: Unfolding._renaming,
    NodeKind.INTERRUPT: Unfolding._interrupt,
    NodeKind.TIMEOUT: Unfolding._timeout,
    NodeKind.STATE: Unfolding._inner_state,
}
