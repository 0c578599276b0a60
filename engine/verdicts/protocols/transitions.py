"""A protocol's transitions as a coverage group."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tracestore.engine.verdicts.coverage.groups import Coverpoint
from tracestore.engine.verdicts.protocols.processes.bounds import BoundReached
from tracestore.engine.verdicts.protocols.processes.normal import NormalForm
from tracestore.engine.verdicts.protocols.processes.semantics import system_of
from tracestore.engine.verdicts.protocols.processes.systems import TICK
from tracestore.errors import Unknown
from tracestore.traces import Trace

if TYPE_CHECKING:
    from tracestore.engine.verdicts.protocols.protocol import Protocol

# A spec's model is made whenever the spec is loaded, so finding that one is too large must take no time.
_STATES_MAX = 5_000
_TRANSITIONS_MAX = 10_000


def transition_group(protocol: "Protocol") -> Coverpoint:
    """A bin for each transition of the protocol's deterministic form, in which a run takes exactly one path."""
    normal = NormalForm(system_of(protocol.process, _STATES_MAX), _STATES_MAX)
    bins = _bins(normal)

    def taken(trace: Trace) -> Iterator[str]:
        for sequence in protocol.sequences(trace).values():
            node = normal.START
            for event, _, _ in sequence:
                if protocol.is_ambiguous(event):
                    raise Unknown("the record does not say whether a call failed")
                if (node, event) not in bins:
                    break
                yield bins[node, event]
                node = normal.after(node)[event]

    if not bins:
        return Coverpoint(protocol.__name__, lambda trace: "start", ["start"])
    return Coverpoint(protocol.__name__, taken, list(bins.values()))


def _bins(normal: NormalForm) -> dict[tuple[int, str], str]:
    labels: dict[int, str] = {}
    used: set[str] = set()
    waiting: list[int] = []

    def label(node: int) -> str:
        if node not in labels:
            names = (normal.system.names.get(state) for state in normal.states[node])
            labels[node] = next((name for name in names if name and name not in used), f"#{len(labels)}")
            used.add(labels[node])
            waiting.append(node)
        return labels[node]

    label(normal.START)
    bins = {}
    for node in waiting:
        for event, target in sorted(normal.after(node).items()):
            bins[node, event] = (
                f"{labels[node]} ends" if event == TICK else f"{labels[node]} -{event}-> {label(target)}"
            )
        if len(bins) > _TRANSITIONS_MAX:
            raise BoundReached
    return bins
