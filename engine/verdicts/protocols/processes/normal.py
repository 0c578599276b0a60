"""A system made deterministic as it is walked: a node is every state that it may be in after some trace."""

from tracestore.engine.verdicts.protocols.processes.bounds import Allowance
from tracestore.engine.verdicts.protocols.processes.systems import (
    System,
    acceptances,
    closure,
    silent_loop,
    targets_by_event,
)
from tracestore.limits import SEARCH_STATES_MAX


class NormalForm:
    """The deterministic form of a system."""

    START = 0

    def __init__(self, system: System, max_states: int | None = None) -> None:
        self.system = system
        self.states: list[tuple[int, ...]] = []
        """The system's states that each node stands for."""
        self._allowance = Allowance(max_states, SEARCH_STATES_MAX, "making the process deterministic takes")
        self._nodes: dict[tuple[int, ...], int] = {}
        self._after: dict[int, dict[str, int]] = {}
        self._acceptances: dict[int, frozenset[frozenset[str]]] = {}
        self._diverges: dict[int, bool] = {}
        self._node([system.initial])

    def after(self, node: int) -> dict[str, int]:
        """The node that each event leads to from this one."""
        if (found := self._after.get(node)) is None:
            targets = targets_by_event(self.system, self.states[node])
            found = self._after[node] = {event: self._node(states) for event, states in targets.items()}
        return found

    def acceptances(self, node: int) -> frozenset[frozenset[str]]:
        """The least offers of a node's stable states. It can refuse a set that leaves one of them untouched."""
        if (found := self._acceptances.get(node)) is None:
            least: list[frozenset[str]] = []
            for offer in sorted(set(acceptances(self.system, self.states[node])), key=len):
                if not any(map(offer.issuperset, least)):
                    least.append(offer)
            found = self._acceptances[node] = frozenset(least)
        return found

    def diverges(self, node: int) -> bool:
        if node not in self._diverges:
            self._diverges[node] = bool(silent_loop(self.system, self.states[node]))
        return self._diverges[node]

    def _node(self, seeds: list[int]) -> int:
        is_closed = len(seeds) == 1 and not self.system.may_step_silently
        states = tuple(seeds if is_closed else sorted(closure(self.system, seeds, set())))
        if (node := self._nodes.get(states)) is None:
            self._allowance.take_states(len(states))
            node = self._nodes[states] = len(self.states)
            self.states.append(states)
        return node
