"""Turn a term into a graph of numbered nodes, in which recursion is a cycle."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from tracestore.engine.verdicts.protocols.processes import terms
from tracestore.engine.verdicts.protocols.processes.systems import TAU, TICK, Process, System, cycle_in
from tracestore.errors import InputError


class NodeKind(Enum):
    STEP = auto()
    """An event, or a silent step, to each of its parts."""
    CHOICE = auto()
    PARALLEL = auto()
    SEQUENCE = auto()
    HIDING = auto()
    RENAMING = auto()
    INTERRUPT = auto()
    TIMEOUT = auto()
    STATE = auto()
    """A state of a transition system inside a term."""

    __hash__ = object.__hash__  # An Enum's own is written in Python, and every node is hashed.


Node = tuple[Any, ...]
"""Its kind, what that kind needs to know, and then the numbers of its parts."""

STOPPED = 0

_WAITING_FROM = {NodeKind.STEP: 2, NodeKind.SEQUENCE: 3, NodeKind.TIMEOUT: 3}


def running_parts(node: Node) -> tuple[int, ...]:
    """The parts whose moves make a node's own. The others wait behind a step, which is what guards a recursion."""
    return node[2 : _WAITING_FROM.get(node[0])]


class UnguardedRecursion(InputError):
    def __init__(self, names: list[str]) -> None:
        way = f", by way of {', '.join(names[1:6])}," if names[1:] else ""
        super().__init__(f"unguarded recursion: {names[0]} comes back to itself{way} before any event")
        self.name = names[0]


@dataclass(frozen=True, eq=False)
class _Scope:
    definitions: dict[str, Process]
    outer: "_Scope | None"


_Placed = tuple[Process, _Scope | None]


class TermGraph:
    """A term as numbered nodes."""

    def __init__(self, process: Process) -> None:
        self.nodes: list[Node] = [(NodeKind.CHOICE, None)]
        self.names: dict[int, str] = {}
        self.alphabet: set[str] = set()
        self._numbers: dict[_Placed, int] = {}
        self._waiting: list[_Placed] = []
        self.root = self._number(process, None)
        for placed in self._waiting:
            self.nodes.append(self._node(*placed))
        if cycle := cycle_in(dict(enumerate(map(running_parts, self.nodes)))):
            first = cycle.index(min(cycle))
            raise UnguardedRecursion([self.names[at] for at in cycle[first:] + cycle[:first] if at in self.names])

    def _number(self, process: Process, scope: _Scope | None) -> int:
        """A term's node. A name has that of what it stands for, so following one is no step and no further state."""
        passed: dict[_Placed, str] = {}
        while (process, scope) not in self._numbers and isinstance(process, terms.Recursion | terms.Variable):
            if (process, scope) in passed:
                raise UnguardedRecursion(list(dict.fromkeys(passed.values())))
            passed[process, scope] = name = process.name
            if isinstance(process, terms.Recursion):
                scope = _Scope(process.definitions, scope)
            while scope and name not in scope.definitions:
                scope = scope.outer
            if scope is None:
                raise InputError(f"the variable {name!r} is inside no Recursion of that name")
            process = scope.definitions[name]
        if isinstance(process, terms.Stop):
            return STOPPED
        if (number := self._numbers.get((process, scope))) is None:
            self._waiting.append((process, scope))
            number = self._numbers[process, scope] = len(self._waiting)
        self._numbers.update(dict.fromkeys(passed, number))
        if passed:
            self.names.setdefault(number, next(reversed(passed.values())))
        return number

    def _node(self, process: Process, scope: _Scope | None) -> Node:
        parts = [self._number(part, scope) for part in getattr(process, "parts", ())]
        match process:
            case terms.Prefix():
                self.alphabet.add(process.event)
                return NodeKind.STEP, process.event, *parts
            case terms.Skip():
                self.alphabet.add(TICK)
                return NodeKind.STEP, TICK, STOPPED
            case terms.InternalChoice():
                return NodeKind.STEP, TAU, *parts
            case terms.ExternalChoice():
                return NodeKind.CHOICE, None, *parts
            case terms.Parallel():
                self.alphabet |= process.sync
                return NodeKind.PARALLEL, process.sync | {TICK}, *parts
            case terms.Sequential():
                return NodeKind.SEQUENCE, None, *parts
            case terms.Hiding():
                return NodeKind.HIDING, process.events, *parts
            case terms.Rename():
                self.alphabet.update(*process.mapping.values())
                return NodeKind.RENAMING, process, *parts
            case terms.Interrupt():
                return NodeKind.INTERRUPT, None, *parts
            case terms.Timeout():
                return NodeKind.TIMEOUT, None, *parts
            case System():
                self.alphabet |= process.alphabet
                return NodeKind.STATE, (process, process.initial)
        raise InputError(f"{process!r} is not a process")
