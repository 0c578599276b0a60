"""A protocol as a state machine, with a shortest counterexample among the runs drawn on it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tracestore import InputError, engine
from tracestore.cli.viewer.site import Asked, Page, Site

_STATES_MAX = 60


class Move(NamedTuple):
    event: str
    target: int | None
    """The number of a state. None for the event that the protocol does not allow."""
    steps: list[int]
    """The counterexample's steps that take it."""


def page(site: Site, asked: Asked) -> Page:
    """Only the spec's protocols can be named, since a name that stood for a file would let a URL run code."""
    name = asked.get("name", next(iter(site.protocols()), None))
    if name is None or (protocol := site.protocols().get(name)) is None:
        raise InputError("there is no such protocol. Give one to `view` with --spec or --invariant")
    found = engine.refine(protocol, site.store.traces(site.select(asked)))
    states = _states(protocol, found.counterexample.trace if found.counterexample else ())
    command = site.command(
        "check", campaign=asked.get("campaign"), agent=asked.get("agent"), spec=site.spec_path, invariant=name
    )
    return Page("protocol", name, command, {"protocol": name, "found": found, "states": states})


def _states(protocol: engine.Protocol, trace: Sequence[str]) -> list[list[Move]]:
    """The moves of each state of its deterministic form, nearest first. There are none if it is too large to draw."""
    normal = protocol.normal
    nodes, numbers = [normal.START], {normal.START: 0}
    for node in nodes:
        for _, target in sorted(normal.after(node).items()):
            if numbers.setdefault(target, len(nodes)) == len(nodes):
                nodes.append(target)
        if len(nodes) > _STATES_MAX:
            return []
    steps = defaultdict[tuple[int, str], list[int]](list)
    states = [
        [Move(event, numbers[target], steps[node, event]) for event, target in sorted(normal.after(node).items())]
        for node in nodes
    ]
    node = normal.START
    for step, event in enumerate(trace, 1):
        if event not in normal.after(node):
            states[numbers[node]].append(Move(event, None, [step]))
            break
        steps[node, event].append(step)
        node = normal.after(node)[event]
    return states
