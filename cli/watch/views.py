"""Which updates each view shows."""

from collections.abc import Callable

from tracestore import events
from tracestore.traces.updates import Update

_DETAILS = (
    events.Blob,
    events.BranchSet,
    events.CaseRan,
    events.Charge,
    events.Chunk,
    events.Command,  # The task says the same.
    events.Effect,
    events.Foreign,
    events.FrameworkCall,
    events.InnerRun,
    events.Objects,
    events.Proposal,
    events.Reading,
    events.ScenarioGiven,
    events.Universe,
    events.UnknownEvent,
)


def _needs_attention(update: Update) -> bool:
    return update.held or update.ends or isinstance(update.event, events.Error | events.Gap)


def _is_progress(update: Update) -> bool:
    if isinstance(update.event, events.Decision):  # That a call was allowed shows in its result.
        return update.held or update.event.verdict != "approved" or update.event.args is not None
    if isinstance(update.event, events.Stdio):
        return bool(str(update.event.text or "").strip())
    if isinstance(update.event, events.FileChanged):
        return not update.event.ignored
    return not isinstance(update.event, _DETAILS)


VIEWS: dict[str, Callable[[Update], bool]] = {
    "quiet": _needs_attention,
    "progress": _is_progress,
    "interactive": _is_progress,
    "debug": lambda update: True,
}
