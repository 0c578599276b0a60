"""The one place that an agent's calls to the outside pass: it logs each call and asks a chain of sources.

`tool_calls`, `model_calls` and `readings` say how each kind of call is logged.
"""

import contextlib
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

from tracestore.dialects import Dialect, Endpoint
from tracestore.errors import TracestoreError
from tracestore.events import Event, Proposal
from tracestore.events.vocabulary import LIVE as LIVE
from tracestore.events.vocabulary import RECORDED as RECORDED
from tracestore.recording.failures import exception_fields
from tracestore.recording.scope import Scope, active
from tracestore.recording.sources import Call, Kind
from tracestore.values import Plain, printable

Execute = Callable[[dict[str, Any] | None], Any]
"""Makes the live call: with these arguments, or with None as the agent made it."""


class RemoteCaller(NamedTuple):
    """A caller in another process, who is told when its call is held, and may give up on it."""

    on_hold: Callable[[], None]
    has_left: Callable[[], bool]


class PausedCall(NamedTuple):
    """What the attempt that resumes a call takes over from the one that paused."""

    call_id: str
    """That of the first attempt."""
    number: int
    went_live: bool
    """If so, every policy has approved it."""
    sent: Plain


class Crossing:
    """One call's way across the boundary and back. Creating it logs the call.

    Its attributes are facts about the call, which sources only read. What one source has to tell a later one goes in
    the `Call` that it passes on.
    """

    kind: ClassVar[Kind] = "tool"
    streams = False
    logged_args: Plain = None
    replayed = True
    """False for a tool whose body runs in a replay too."""
    owner: str | None = None
    provider_id: str | None = None
    resumes: "PausedCall | None" = None
    number = 0
    """How many calls of this target came before, if the run has a meter to count them."""

    # Only a model call has these.
    dialect: Dialect | None = None
    endpoint: Endpoint | None = None
    url = ""
    attempt = 1

    _served_from = LIVE
    _replays: int | None = None
    _has_logged_proposal = False
    _sent: Plain = None
    _outcome: object = object()  # Something that no source can give.
    _started: int

    def __init__(
        self,
        scope: Scope,
        target: str,
        args: dict[str, Any],
        execute: Execute,
        caller: RemoteCaller | None = None,
        is_metered: bool = True,
    ) -> None:
        self.scope = scope
        self.run = run = scope.run
        self.target, self.made, self._execute, self.caller = target, args, execute, caller
        if run.meter is not None and is_metered:
            self.number = run.meter.admit(self)
        if run.surroundings is not None and self.kind != "reading":
            run.surroundings.look_at_files(after_tool=False)
        self.call_id = call_id = run.journal.new_call_id()
        self._inner = Scope(run, call_id, scope.lane, scope.strand, (*scope.within, (target, self.replayed)))

    def log(self, event: Event) -> None:
        self.run.journal.write(event, self.scope.lane)

    def log_as_replay_of(self, seq: int) -> None:
        """Have the call's result say which recorded call it stands for."""
        self._replays = seq

    def log_under(self, call_id: str, *, is_proposed: bool) -> None:
        """Have decisions logged for a call that another process has logged, and perhaps proposed."""
        self.call_id, self._has_logged_proposal = call_id, is_proposed

    def proposal_events(self, proposal: Proposal) -> list[Event]:
        """What to log for a proposal of this call: nothing after the first, however many policies rule on it."""
        if self._has_logged_proposal:
            return []
        self._has_logged_proposal = True
        return [proposal]

    def delay(self, delay_ms: float) -> None:
        self._started -= int(delay_ms * 1e6)
        if self.run.meter is not None:
            self.run.meter.elapse(delay_ms)

    def end(self, **outcome: Any) -> None:
        raise NotImplementedError

    def failed(self, error: BaseException) -> None:
        try:
            if isinstance(error, GeneratorExit):  # The caller left, and nobody knows how it would have ended.
                self.end()
            else:
                self.end(**exception_fields(error))
        except TracestoreError as failure:
            error.add_note(f"tracestore could not record this error: {failure}")

    def plain(self, value: Any) -> Plain:
        return self.run.journal.plain(value, self.target)

    def inside(self, function: Callable[..., Any], *args: Any) -> Any:
        token = active.set(self._inner)
        try:
            return function(*args)
        finally:
            active.reset(token)

    async def inside_async(self, function: Callable[..., Awaitable[Any]], *args: Any) -> Any:
        token = active.set(self._inner)
        try:
            return await function(*args)
        finally:
            # An abandoned coroutine is finalised in some other context, where a `set` could crash Python 3.11.
            with contextlib.suppress(ValueError):
                active.reset(token)

    def _latency_ms(self) -> float:
        return (time.perf_counter_ns() - self._started) // 1000 / 1000

    def _as_sent(self, args: dict[str, Any]) -> Plain:
        """How the arguments that go live differ from those of the agent, or None."""
        return sent if (sent := self.plain(args)) != self.logged_args else None

    def _first_source(self) -> Any:
        if not self.run.sources:
            return self._execute(None)
        return self._ask(0, Call(self.kind, self.target, self.made, self.streams, self))

    def _first_source_async(self) -> Awaitable[Any]:
        return self._ask_async(0, Call(self.kind, self.target, self.made, self.streams, self))

    def _ask(self, position: int, call: Call) -> Any:
        sources = self.run.sources
        try:
            if position == len(sources):
                return self._note(position, self._go_live(call))
            return self._note(position, sources[position].answer(call, partial(self._ask, position + 1)))
        except BaseException as error:
            self._note(position, error)
            raise

    async def _ask_async(self, position: int, call: Call) -> Any:
        sources = self.run.sources
        try:
            if position == len(sources):
                answer = self._go_live(call)
                return self._note(position, answer if call.streams else await answer)
            rest = partial(self._ask_async, position + 1)
            return self._note(position, await sources[position].answer_async(call, rest))
        except BaseException as error:
            self._note(position, error)
            raise

    def _go_live(self, call: Call) -> Any:
        if self.run.sources:
            self._sent = self._as_sent(call.args)
        return self._execute(None if call.args is self.made and self._sent is None else call.args)

    def _note(self, position: int, outcome: Any) -> Any:
        """Return `outcome`, having noted who answered: the last source to hand back other than what it was handed."""
        if outcome is not self._outcome:
            sources = self.run.sources
            self._outcome = outcome
            self._served_from = printable(sources[position].name) if position < len(sources) else LIVE
        return outcome
