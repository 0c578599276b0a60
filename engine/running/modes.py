"""The modes: for each, the sources that a call is passed through, in order, before the real tool or model.

Each function adds its mode's sources to the chain so far, so modes combine. At most, a fork of a governed scenario has:

    recorded, changes, the agent's own, policies, faults, perturbations, mocks, live, functions

A run's chain is fixed when the run is made. Its budgets are no source: the meter is asked before the call is logged.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from tracestore.recording.sources import Source

if TYPE_CHECKING:
    from tracestore.engine.running.sources.meter import Meter

Chain = tuple[Source, ...]


def record(own: Iterable[Source] = ()) -> Chain:
    """Only the sources that the agent gave to `store.run`. They see each call as the agent made it."""
    return tuple(own)


def governed(chain: Chain, *policies: Source) -> Chain:
    """Policies see a call as the agent's sources left it. Outer ones go last, to see an inner reviewer's changes."""
    return (*chain, *policies)


def scenario(chain: Chain, meter: "Meter") -> Chain:
    """A scenario stands for the real world, so it comes after policies. Faults come first, to take a mock's place."""
    # A process that only records has no use for these.
    from tracestore.engine.running.sources.perturbations import Perturbations
    from tracestore.engine.running.sources.world import Faults, Mocks

    if Perturbations.are_in(meter.scenario):
        return (*chain, Faults(meter), Perturbations(meter.scenario), Mocks(meter.mocks))
    return (*chain, Faults(meter), Mocks(meter.mocks))


def shrink(chain: Chain, reuse: Source) -> Chain:
    """`reuse` comes after the scenario, to answer or refuse only the calls that would otherwise go live."""
    return (*chain, reuse)


def replay(chain: Chain, recorded: Source, live: Source) -> Chain:
    """The log answers first, so nothing else acts twice. `live` is the last check of what the others let through."""
    return (recorded, *chain, live)


def fork(chain: Chain, recorded: Source, changes: Source, live: Source) -> Chain:
    """A replay, in which `changes` come right after `recorded` has said which event a call stands for."""
    return (recorded, changes, *chain, live)


def bystander(chain: Chain, recorded: Source) -> Chain:
    """The chain of a run that is replayed only to reach another. The plan's limits are not for it, nor is `live`."""
    return (recorded, *chain)


def with_functions(chain: Iterable[Source], functions: Source) -> Chain:
    """A written scenario's Python tools take the place of real ones, so they come after all that guards those."""
    return (*chain, functions)


def mcp_wrapper(chain: Iterable[Source], policy: Source) -> Chain:
    """The wrapper's own policy guards its server, so it rules last, on the very call that the server would get."""
    return (*chain, policy)


def inner_run(own: Iterable[Source], outer: Iterable[Source]) -> Chain:
    """A run that the agent opens in a worker's scenario keeps that one's chain, or its calls would escape the mocks."""
    kept = tuple(outer)
    return (*(source for source in own if source not in kept), *kept)  # It may have inherited that one's policy.
