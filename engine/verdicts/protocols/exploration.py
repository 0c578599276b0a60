"""One process on its own: can it get stuck, and what does it look like."""

import msgspec

from tracestore.engine.verdicts.protocols.checks.partition import minimised
from tracestore.engine.verdicts.protocols.checks.progress import check_deadlock, check_divergence
from tracestore.engine.verdicts.protocols.checks.results import ProcessVerdict, require_model
from tracestore.engine.verdicts.protocols.formats.writers import write_process
from tracestore.engine.verdicts.protocols.operands import Operand, StoreOrOpener, resolve
from tracestore.engine.verdicts.protocols.processes.semantics import system_of, unfold
from tracestore.engine.verdicts.protocols.projection import Projection
from tracestore.engine.verdicts.protocols.protocol import Protocol
from tracestore.engine.verdicts.protocols.runs import Doubt, holds_unless
from tracestore.engine.verdicts.protocols.sides import ProcessSide
from tracestore.errors import Unknown

_SEARCHES = {"deadlock": check_deadlock, "divergence": check_divergence}


class Exploration(msgspec.Struct):
    """What `explore` found."""

    holds: bool | None
    """Whether it is free of all that was looked for."""
    verdicts: dict[str, ProcessVerdict]
    names: dict[int, str]
    """The names of the states that have one."""
    unknown: list[Doubt]


def explore(
    process: Operand,
    find: str | None = None,
    *,
    store: StoreOrOpener = None,
    max_states: int | None = None,
    max_trace_length: int | None = None,
) -> Exploration:
    """Look for a deadlock and for a divergence, or for the one that `find` names."""
    require_model(find or "deadlock", tuple(_SEARCHES))
    side = ProcessSide(resolve(process, store, Projection()), None, Projection())
    if side.doubts:  # A run that was cut short would look like a deadlock.
        return Exploration(None, {}, {}, side.doubts)
    system = system_of(side.process, max_states)
    verdicts = {
        name: search(system, max_states=max_states, max_trace_length=max_trace_length)
        for name, search in _SEARCHES.items()
        if find in (None, name)
    }
    doubts = [Doubt(reason) for reason in dict.fromkeys(one.unknown for one in verdicts.values()) if reason]
    is_stuck = any(one.holds is False for one in verdicts.values())
    return Exploration(holds_unless(is_broken=is_stuck, doubts=doubts), verdicts, system.names, doubts)


def draw(
    process: Operand,
    format: str = "mermaid",
    *,
    store: StoreOrOpener = None,
    minimise: bool = False,
    max_states: int | None = None,
) -> str:
    """A process as `csp`, `aut`, `dot` or `mermaid`. Raises `Unknown` at the bound, or if no run was selected."""
    own = resolve(process, store, Projection())
    side = ProcessSide(own, None, Projection())
    if side.doubts and not side.runs:
        raise Unknown(side.doubts[0].reason)
    system = unfold(side.process, max_states)
    projection, watch = (own.projection, own.watch) if isinstance(own, Protocol) else (None, ("*",))
    return write_process(minimised(system) if minimise else system, format, projection=projection, watch=watch)
