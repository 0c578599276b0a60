"""The operators of CSP. A term is compared by identity, so its depth costs nothing."""

from collections.abc import Callable, Iterable, Mapping

from tracestore.engine.verdicts.protocols.processes.systems import TAU, TICK, Process
from tracestore.errors import InputError


class Term(Process):
    """An operator of CSP, applied to its `parts`."""

    def __init__(self, *parts: Process) -> None:
        if wrong := [part for part in parts if not isinstance(part, Process)]:
            raise InputError(f"{type(self).__name__} takes processes, and {wrong[0]!r} is not one")
        self.parts = parts


class Stop(Term):
    """Does nothing."""

    def __init__(self) -> None:
        super().__init__()


class Skip(Term):
    """Ends successfully."""

    def __init__(self) -> None:
        super().__init__()


class Prefix(Term):
    """`event -> then`."""

    def __init__(self, event: str, then: Process) -> None:
        super().__init__(then)
        (self.event,) = _events([event])


class ExternalChoice(Term):
    """`P [] Q`: the first visible event chooses."""


class InternalChoice(Term):
    """`P |~| Q`: the process chooses, in a silent step."""

    def __init__(self, first: Process, *others: Process) -> None:
        super().__init__(first, *others)


class Parallel(Term):
    """`P [| {a} |] Q`: both do the events in `sync` together, and end together. With none it is `P ||| Q`."""

    def __init__(self, left: Process, right: Process, sync: Iterable[str] = ()) -> None:
        super().__init__(left, right)
        self.sync = _events(sync)


class Sequential(Term):
    """`P ; Q`: the end of the first is a silent step to the second."""

    def __init__(self, first: Process, second: Process) -> None:
        super().__init__(first, second)


class Hiding(Term):
    r"""`P \ {a}`: these events become silent."""

    def __init__(self, process: Process, events: Iterable[str]) -> None:
        super().__init__(process)
        self.events = _events(events)


class Interrupt(Term):
    r"""`P /\ Q`: until the first ends, a visible event of the handler takes over."""

    def __init__(self, process: Process, handler: Process) -> None:
        super().__init__(process, handler)


class Timeout(Term):
    """`P [> Q`: until the first does a visible event, a silent step may lead to the fallback. Time is not modelled."""

    def __init__(self, process: Process, fallback: Process) -> None:
        super().__init__(process, fallback)


class Rename(Term):
    """`P [[a <- b]]`: it does b where it did a. Given as pairs, one event may have several new names."""

    def __init__(self, process: Process, mapping: Mapping[str, str] | Iterable[tuple[str, str]]) -> None:
        super().__init__(process)
        self.mapping: dict[str, list[str]] = {}
        for old, new in mapping.items() if isinstance(mapping, Mapping) else mapping:
            _events([old, new])
            self.mapping.setdefault(old, []).append(new)


class Guard(ExternalChoice):
    """`condition & P`: the process if the condition holds, else STOP. A function is asked once, here."""

    def __init__(self, condition: bool | Callable[[], bool], process: Process) -> None:
        holds = condition() if callable(condition) else condition
        options = [process] if holds else []
        super().__init__(*options)


class Pipe(Hiding):
    """`P >> {a} Q`: both do the channel's events together, and nobody else sees them."""

    def __init__(self, producer: Process, consumer: Process, channel: Iterable[str]) -> None:
        joined = Parallel(producer, consumer, channel)
        super().__init__(joined, joined.sync)


class Variable(Term):
    """Stands for what the nearest `Recursion` around it gives this name."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name


class Recursion(Term):
    """`name = body`. `others` are further definitions, and all of them may refer to each other."""

    def __init__(self, name: str, body: Process, others: Mapping[str, Process] | None = None) -> None:
        self.name, self.definitions = name, {**(others or {}), name: body}
        super().__init__(*self.definitions.values())


def _events(events: Iterable[str]) -> frozenset[str]:
    if isinstance(events, str):
        raise InputError(f"give a set of events, such as {{{events!r}}}, and not a string")
    listed = list(events)
    if wrong := [event for event in listed if not isinstance(event, str) or event in ("", TAU, TICK)]:
        raise InputError(f"{wrong[0]!r} cannot be an event's name")
    return frozenset(listed)
