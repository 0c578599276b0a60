"""Sources: what a call is passed through on its way out, what each is given, and what it gives back.

The order of a run's sources is its mode. The engine's `running/modes.py` lists them.
"""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, runtime_checkable

from tracestore.events import Fault
from tracestore.values import Plain, printable

if TYPE_CHECKING:
    from tracestore.dialects import Usage
    from tracestore.recording.boundary import Crossing

Kind = Literal["tool", "model", "reading"]


class Handoff(NamedTuple):
    """What a replay tells the later sources about a call that it passes on. Any other call has the defaults.

    A source that changes a call must copy it, as `with_args` does, so that this goes on with it.
    """

    replays: int | None = None
    """The `seq` of the recorded call that this one stands for."""
    is_approved: bool = False
    """The recording or the fork has approved the call, so no policy is asked again."""
    approved_args: Plain = None
    """All the arguments that were approved, if a reviewer changed any."""
    may_ask_reviewer: bool = True
    """If not, a call that a policy would hold is rejected."""
    is_uncaptured: bool = False
    """Nothing captured the call when it was recorded, so it runs as such calls do."""


_NO_HANDOFF = Handoff()


@dataclass(slots=True)
class Call:
    """A call on its way out."""

    kind: Kind
    target: str
    """The tool's name, `model`, a model's operation such as `embedding`, or what is read."""
    args: dict[str, Any]
    """By parameter name. For a model, the request's body."""
    streams: bool
    """Whether a tool's caller expects an iterator: an asynchronous one from `answer_async`."""
    crossing: "Crossing" = field(repr=False)
    """Not public."""
    handoff: Handoff = field(default=_NO_HANDOFF, repr=False)
    """Not public."""

    def with_args(self, **changes: Any) -> "Call":
        return replace(self, args={**self.args, **changes})

    def log_fault(self, kind: str, *, at_call: int | None = None, delay_ms: float | None = None) -> None:
        """Record that a fault is being injected into this call. A delay is virtual: nothing sleeps."""
        crossing, kind = self.crossing, printable(kind)
        crossing.log(Fault(call_id=crossing.call_id, target=self.target, kind=kind, at_call=at_call, delay_ms=delay_ms))
        if delay_ms:
            crossing.delay(delay_ms)


@dataclass(slots=True)
class Reply:
    """The answer to a model call, or to any other HTTP request."""

    status: int = 200
    headers: list[tuple[str, str]] = field(default_factory=list)
    content: bytes = b""
    stream: Iterable[bytes] | AsyncIterable[bytes] | None = None
    """The body in pieces, in place of `content`. It is closed if it has `close` or `aclose`."""
    cost: float | None = None
    """What it was charged when it was recorded."""

    @property
    def content_type(self) -> str:
        return next((value for name, value in self.headers if name.lower() == "content-type"), "")


@runtime_checkable
class Source(Protocol):
    """May answer a call, pass it on to `rest`, change it first, wait, or wrap what comes back.

    Both methods are required, so that no kind of call slips past a policy or a budget.
    """

    @property
    def name(self) -> str: ...

    def answer(self, call: Call, rest: Callable[[Call], Any]) -> Any: ...

    async def answer_async(self, call: Call, rest: Callable[[Call], Awaitable[Any]]) -> Any: ...


def handed_on(call: Call, **changes: Any) -> Call:
    """A copy of `call` in which these fields of its `Handoff` are changed."""
    # A replay does this for every call, and `replace` takes several times as long.
    return Call(call.kind, call.target, call.args, call.streams, call.crossing, call.handoff._replace(**changes))


class Answer(Protocol):
    """An answer that has been chosen, and can be given to a sync or an async caller. Giving it may raise."""

    def give(self) -> Any: ...

    async def give_async(self) -> Any: ...


class DecidingSource:
    """The base of a source that neither waits nor looks at what comes back, and so needs only one method."""

    name: str

    def decide(self, call: Call) -> Call | Answer:
        """The call to pass on, or the answer to give in its place. Raise to refuse the call."""
        raise NotImplementedError

    def answer(self, call: Call, rest: Callable[[Call], Any]) -> Any:
        decision = self.decide(call)
        return rest(decision) if isinstance(decision, Call) else decision.give()

    async def answer_async(self, call: Call, rest: Callable[[Call], Awaitable[Any]]) -> Any:
        decision = self.decide(call)
        return await (rest(decision) if isinstance(decision, Call) else decision.give_async())


def inherited_policies(sources: Iterable[Source]) -> list[Source]:
    """The policies among a run's sources that also govern the runs opened inside it."""
    return [source for source in sources if getattr(source, "governs_inside", False)]


class ModelUse(NamedTuple):
    """A model call that has ended, as a meter is told of it."""

    model: str | None
    url: str
    operation: str | None
    usage: "Usage"
    response: Any
    recorded_cost: float | None
    is_live_and_whole: bool
    """The provider itself gave the whole of an answer, so the call was paid for."""


class CallMeter(Protocol):
    """What keeps a run within its budgets. It comes before the sources, since a call that it refuses was never made."""

    cost_unit: str | None

    def admit(self, crossing: "Crossing") -> int:
        """Count the call, or raise to refuse it. Returns how many calls of its target came before."""

    def elapse(self, delay_ms: float) -> None: ...

    def charge_model(self, use: ModelUse) -> float | None:
        """Count a model call's cost, and return it, if the model has a price."""
