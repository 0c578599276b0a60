"""The lines that `show` prints, as fields for a template."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from tracestore import FileChange, Trace, events
from tracestore.cli.reports.conversation import Conversation
from tracestore.cli.reports.files import change_note, patch_lines

_DEPTH_MAX = 6


class Entry(NamedTuple):
    seq: int
    label: str
    style: str
    text: str
    depth: int
    note: str
    tone: str
    patch: Sequence[Text] = ()

    def shows(self, text: str) -> bool:
        return text in self.text or any(text in line.plain for line in self.patch)


class Entries(Conversation):
    """Only the events that are asked for are laid out, so a page of a long run costs little more than reading it."""

    def __init__(self, trace: Trace) -> None:
        super().__init__(trace, full=True, width=0)
        self._entries: list[Entry] = []
        for call in self._tools.values():
            self._depths[call.call_id] = self._depths.get(call.parent, -1) + 1

    def at(self, seqs: Iterable[int]) -> list[Entry]:
        self._entries = []
        for seq in seqs:
            list(self._event(self._trace.events[seq]))
        return self._entries

    def _line(
        self, seq: int, label: str, style: str, text: str, *, depth: int = 0, note: str = "", tone: str = ""
    ) -> Text:
        event = self._trace.events[seq]
        if isinstance(event, events.ToolCalled) and (outer := self._tools.get(event.parent or "")):
            note = f"{note} (in {outer.tool} at {outer.seq})".lstrip()  # Among parallel calls, an indent does not say.
        self._entries.append(Entry(seq, label, style, text, min(depth, _DEPTH_MAX), note, tone))
        return Text()

    def _file_change(self, change: FileChange) -> Iterator[Text]:
        patch = list(patch_lines(change, full=True))
        self._entries.append(Entry(change.seq, change.change, "yellow", change.path, 0, change_note(change), "", patch))
        yield Text()


def containing(trace: Trace, text: str) -> list[Entry]:
    """The first entry of each event that shows this text."""
    entries = Entries(trace).at(range(len(trace.events) - len(trace.spans)))
    return list({one.seq: one for one in reversed(entries) if one.shows(text)}.values())[::-1]
