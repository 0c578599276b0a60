"""The calls of a recorded run that a replay can answer."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tracestore import dialects
from tracestore.dialects.neutral import dig
from tracestore.events import (
    Chunk,
    Decision,
    Fault,
    FrameworkCall,
    Gap,
    ModelCalled,
    ModelReturned,
    Proposal,
    Reading,
    ToolCalled,
    ToolReturned,
)
from tracestore.events.vocabulary import PAUSED, Strand
from tracestore.traces import ModelCall, Trace
from tracestore.values import Plain


@dataclass(eq=False, slots=True)
class CallEntry:
    """One recorded call, with all the events that belong to it."""

    kind: str
    target: str
    called: ToolCalled | ModelCalled | Reading
    model_call: ModelCall | None = None
    outer: "CallEntry | None" = None
    inner: list["CallEntry"] = field(default_factory=list)
    returned: Any = None
    chunks: list[Plain] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    steps: list[FrameworkCall] = field(default_factory=list)
    """What it asked of its framework, and what the calls inside it did."""
    proposal: Proposal | None = None
    decisions: list[Decision] = field(default_factory=list)

    @property
    def seq(self) -> int:
        return self.called.seq

    @property
    def strand(self) -> Strand:
        return self.called.strand

    @property
    def args(self) -> Plain:
        if self.model_call:
            return self.model_call.request
        return with_owner(getattr(self.called, "args", None), getattr(self.called, "owner", None))

    @property
    def is_by_hand(self) -> bool:
        """Whether `run.model_call` logged it afterwards, so that the call itself may never come to the boundary."""
        return isinstance(self.called, ModelCalled) and self.called.url is None

    @property
    def is_paused(self) -> bool:
        return type(self.returned) is ToolReturned and self.returned.flow == PAUSED

    def descendants(self) -> list["CallEntry"]:
        found = list(self.inner)
        for entry in found:
            found += entry.inner
        return found


def with_owner(args: Plain, owner: str | None) -> Plain:
    """A method's arguments with its class, since methods that share a name must not get each other's answers."""
    return {"self": owner, **args} if owner and isinstance(args, dict) else args


def entries_of(trace: Trace) -> list[CallEntry]:
    """The calls of a trace that is in stored form, in order."""
    model_calls = {call.call_id: call for call in trace.model_calls}
    entries: list[CallEntry] = []
    calls: dict[str | None, CallEntry] = {}
    for event in trace.events:
        if type(event) is Reading:
            entries.append(CallEntry("reading", event.name, event))
        elif type(event) is ModelCalled or (type(event) is ToolCalled and event.witnessed):
            kind, target = ("tool", event.tool) if type(event) is ToolCalled else ("model", _operation(event))
            entry = calls[event.call_id] = CallEntry(kind, target, event, model_calls.get(event.call_id))
            entries.append(entry)
            if event.parent != event.call_id and (outer := calls.get(event.parent)):
                entry.outer = outer
                outer.inner.append(entry)
        elif type(event) is Decision and (call := calls.get(event.proposal_id)) and call.proposal:
            call.decisions.append(event)
        elif call := calls.get(getattr(event, "call_id", "") or ""):
            if type(event) in (ToolReturned, ModelReturned):
                call.returned = event
            elif type(event) is Chunk:
                call.chunks.append(event.value)
            elif type(event) is Fault:
                call.faults.append(event)
            elif type(event) is Gap:
                call.gaps.append(event)
            elif type(event) is FrameworkCall:
                while call:
                    call.steps.append(event)
                    call = call.outer
            elif type(event) is Proposal:
                call.proposal = event
    return entries


def _operation(called: Any) -> str:
    return dialects.named(called.dialect).operation or "model"


def can_answer(entry: CallEntry) -> bool:
    """Whether a call can be served. One that was logged by hand may hold a bare text, which no SDK would take."""
    return not entry.is_by_hand or dig(getattr(entry.returned, "response", None), "id") is not None


def has_calls(recordings: Iterable[Trace]) -> bool:
    """Whether a replay would have anything to answer."""
    return any(entry.kind != "reading" and can_answer(entry) for run in recordings for entry in entries_of(run))


def is_inside(recordings: dict[str, Trace], run_id: str | None, outer_id: str) -> bool:
    """Whether a run is `outer_id`, or was opened inside it."""
    for _ in recordings:
        if run_id == outer_id or run_id not in recordings:
            break
        run_id = recordings[run_id].start.outer_run_id
    return run_id == outer_id
