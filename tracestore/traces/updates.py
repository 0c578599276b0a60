"""One event of a live run, with what it takes to understand it alone."""

from collections import OrderedDict
from typing import Any

import msgspec
from msgspec.structs import force_setattr, replace

from tracestore.events import (
    Decision,
    Event,
    ModelCalled,
    ModelReturned,
    Proposal,
    RunEnded,
    RunStarted,
    Span,
    State,
    ToolCalled,
    ToolReturned,
)
from tracestore.events.lines import with_decoded_values
from tracestore.log.follower import Loss

# Calls that never return, and proposals that nobody decides, must not pile up.
_UNANSWERED_MAX = 10_000

_OPEN_VERDICTS = ("pending", "delegated")


class Update(msgspec.Struct, frozen=True):
    """An event of a live run, with the call, proposal and states that it belongs with."""

    event: Event
    """Its `seq` counts in order of arrival. A run with several writers may be numbered otherwise once it has ended."""
    start: RunStarted
    call: ToolCalled | ModelCalled | None = None
    """The call that the event belongs to."""
    proposal: Proposal | None = None
    """What a decision is about."""
    before: State | None = None
    """The run's state before the event, or before its call was made."""
    after: State | None = None
    last_step: tuple[Event, ...] = ()
    """For a state: the latest tool call that returned since the state before, and its result."""
    held: bool = False
    """The event is a decision that holds a call for review, or one that follows it."""
    ends: bool = False
    """The run is over."""
    lost: Loss | None = None
    """The run's writer has gone. The event is then an end with the reason `incomplete`, which is not in the log."""

    @property
    def run_id(self) -> str:
        return self.start.run_id

    @property
    def waits(self) -> bool:
        """Whether the event leaves a call waiting for a reviewer."""
        return isinstance(self.event, Decision) and self.event.verdict in _OPEN_VERDICTS

    def decoded(self) -> "Update":
        parts = {name: getattr(self, name) for name in ("event", "start", "call", "proposal", "before", "after")}
        decoded = {name: with_decoded_values(event) for name, event in parts.items() if event}
        return replace(self, last_step=tuple(map(with_decoded_values, self.last_step)), **decoded)


class RunContext:
    """What is still open in one run. It keeps nothing of the calls that are over."""

    def __init__(self, start: RunStarted) -> None:
        self._start = start
        self._seq = 0
        self._state: State | None = None
        self._last_step: tuple[Event, ...] = ()
        self._calls: OrderedDict[str | None, tuple[ToolCalled | ModelCalled, State | None]] = OrderedDict()
        self._proposals: OrderedDict[str, tuple[Proposal, bool]] = OrderedDict()

    def update(self, event: Event, lost: Loss | None = None) -> Update:
        force_setattr(event, "seq", self._seq)
        if lost is None:
            self._seq += 1
        proposal, held = self._review(event)
        if isinstance(event, ToolCalled | ModelCalled):
            _keep(self._calls, event.call_id, (event, self._state))
        call_id = getattr(proposal or event, "call_id", None)
        call, before = self._calls.get(call_id, (None, self._state))
        last_step: tuple[Event, ...] = ()
        if isinstance(event, ToolReturned | ModelReturned):
            self._calls.pop(call_id, None)
        if isinstance(event, ToolReturned) and call:
            self._last_step = call, event
        elif isinstance(event, State):
            self._state, last_step, self._last_step = event, self._last_step, ()
        update = Update(event, self._start, call, proposal, before, self._state, last_step, held, ends_run(event), lost)
        if update.ends and not lost:  # Thousands of runs that are over are remembered, so each keeps little.
            self._start = replace(self._start, task=None, plan=None)
            self._state, self._last_step = None, ()
            self._calls.clear()
            self._proposals.clear()
        return update

    def _review(self, event: Event) -> tuple[Proposal | None, bool]:
        if isinstance(event, Proposal):
            _keep(self._proposals, event.proposal_id, (event, False))
        if not isinstance(event, Decision):
            return None, False
        proposal, held = self._proposals.pop(event.proposal_id, (None, False))
        waits = event.verdict in _OPEN_VERDICTS
        if proposal and waits:
            _keep(self._proposals, event.proposal_id, (proposal, True))
        return proposal, held or waits


def ends_run(event: Event) -> bool:
    """Whether the event is a run's end. A run that comes as spans has no end but that of its root."""
    return isinstance(event, RunEnded) or (isinstance(event, Span) and not (event.parent_span_id or event.is_open))


def _keep(unanswered: OrderedDict[Any, Any], key: str, value: object) -> None:
    unanswered[key] = value
    if len(unanswered) > _UNANSWERED_MAX:
        unanswered.popitem(last=False)
