"""Live events as lines, in the words of `show`, each marked with its time and its run."""

import time
import zlib
from collections.abc import Iterator

from msgspec.structs import replace
from rich.text import Text

from tracestore import FileChange, ToolCall, Trace, Update, events
from tracestore.cli.reports.conversation import Conversation, aside, call_text
from tracestore.cli.reports.text import duration, fold, inert, short
from tracestore.errors import ID_CHARS
from tracestore.traces.files import shown_body
from tracestore.values import to_text

_RUN_STYLES = ("cyan", "green", "yellow", "blue", "magenta", "bright_cyan", "bright_green", "bright_magenta")

_LOSSES = {"died": "its process died before the run ended", "closed": "its process closed the log before the run ended"}


class LiveLines(Conversation):
    """The conversation of one update: a trace of just the event and what it answers."""

    def __init__(self, update: Update, *, full: bool, width: int | None) -> None:
        """With no `width`, as in a pipe, nothing is wrapped and line breaks are escaped."""
        call = update.call
        if isinstance(call, events.ModelCalled):  # It may build on requests that were not kept.
            call = replace(call, request=None, same=None, spliced=None)
        causes = [] if isinstance(update.event, events.ToolCalled | events.ModelCalled) else [call, update.proposal]
        excerpt = [event for event in (*causes, update.event) if event]
        numbered = [replace(event, seq=seq) for seq, event in enumerate(excerpt)]
        super().__init__(Trace(numbered, lost_events=1), full=full, width=width or 0)
        self._update = update
        self._event_here = numbered[-1]

    def raw(self) -> Iterator[Text]:
        """The event with all its fields."""
        if self._update.lost:
            return self.told()
        event = self._update.event
        return iter([self._line(0, event.type, "bold", to_text({"seq": event.seq, **shown_body(event)}))])

    def told(self, own_words: str | None = None) -> Iterator[Text]:
        """`own_words` are a renderer's. They never hide a held call's arguments, or that a call failed."""
        update, event = self._update, self._event_here
        match event:
            case events.RunStarted():
                yield self._line(0, "start", "bold", self._who(), note=self._start_note(event))
                if event.task is not None:
                    yield self._line(0, "task", "bold", to_text(event.task))
            case events.RunEnded() if update.lost:
                yield self._line(0, "LOST", "bold red", f"{self._who()}: {_LOSSES[update.lost]}", tone="red")
            case events.RunEnded():
                facts = [None if event.duration_ms is None else duration(event.duration_ms)]
                facts += [f"exit status {event.exit_status}" if event.exit_status else None]
                reason, tone = self._ending()
                yield self._line(0, "end", "bold", f"{self._who()}: {reason}", tone=tone, note=aside(facts))
            case events.Decision() if update.waits:
                yield self._hold(event)
                if own_words is not None:
                    yield self._line(0, "", "", own_words)
            case events.State() | events.ToolReturned() if own_words is not None:
                label, style = ("state", "yellow") if isinstance(event, events.State) else ("result", "cyan")
                failed = isinstance(event, events.ToolReturned) and event.ok is False
                yield self._line(0, *(("ERROR", "bold red") if failed else (label, style)), own_words)
            case events.ToolCalled():
                yield self._line(0, "call", "cyan", call_text(event.tool, event.args))
            case events.ModelCalled():
                yield self._line(0, "model", "blue", f"asking {event.model or 'the model'}", tone="dim")
            case events.ModelReturned() if event.call_id in self._models:
                yield from self._model_call(self._models[event.call_id])
            case events.Span():
                text = f"{event.name}: {event.status_message or 'error'}" if event.status == "error" else event.name
                took = duration((event.end_ns - event.start_ns) / 1e6) if event.start_ns and event.end_ns else None
                yield self._line(0, "end" if update.ends else "span", "cyan", text, note=aside([took]))
            case _:
                yield from self._event(event)

    def _who(self) -> str:
        return self._update.start.agent or "run"

    def _start_note(self, start: events.RunStarted) -> str:
        facts = {"campaign": start.campaign, "scenario": start.scenario_id, "trial": start.trial}
        facts |= {"inside": start.outer_run_id and short(start.outer_run_id)}
        if start.parent_run_id and start.parent_run_id != start.outer_run_id:
            facts[f"{start.origin} of"] = short(start.parent_run_id)
        return aside([f"{name} {value}" for name, value in facts.items() if value is not None])

    def _hold(self, decision: events.Decision) -> Text:
        call, proposal = self._update.call, self._update.proposal
        if isinstance(call, events.ToolCalled):
            text = call_text(call.tool, call.args)
        else:
            text = call_text(proposal.action, proposal.args) if proposal else decision.proposal_id
        progress = f"delegated to {decision.to or 'another reviewer'}" if decision.verdict == "delegated" else None
        note = aside([self._update.start.agent, proposal.effect if proposal else None, progress, decision.note])
        return self._line(0, "HELD", "bold yellow", text, tone="yellow", note=note)

    def _result(self, seq: int, call: ToolCall) -> Text:
        """Other runs and calls come between a call and its answer, so the answer names the tool."""
        result = "(streamed)" if getattr(self._event_here, "streamed", False) else to_text(call.result)
        named = replace(call, seq=seq, result=f"{call.tool}: {result}", error=f"{call.tool}: {call.error or 'failed'}")
        return super()._result(seq, named)

    def _file_change(self, change: FileChange) -> Iterator[Text]:
        """With no patch, since the file's earlier content may be in an event that has gone by."""
        yield self._line(0, change.change, "yellow", change.path)

    def _gutter(self, seq: int) -> Text:
        run_id, ts = self._update.run_id, self._update.event.ts
        clock = time.strftime("%H:%M:%S", time.localtime(ts / 1e6 if ts and 0 < ts < 2**55 else None))
        style = _RUN_STYLES[zlib.crc32(run_id.encode()) % len(_RUN_STYLES)]
        return Text.assemble((clock, "dim"), " ", (short(run_id).ljust(ID_CHARS), style), " ")

    def _folded(self, text: str, margin: int) -> str:
        if self._width:
            return super()._folded(text, margin)
        return inert(text) if self._chars_max is None else fold(text, self._chars_max)
