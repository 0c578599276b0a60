"""A run's file changes, joined to their content and to the tool calls that made them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from tracestore.events import FileChanged
from tracestore.traces.calls import ToolCall
from tracestore.values import decode

EMPTY_ID = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
"""The id that git gives an empty file."""


class Version(NamedTuple):
    """What was at a path, before or after a change."""

    mode: int
    id: str | None
    stored: Any
    """The content as the log holds it, which is decoded only when it is asked for."""

    @property
    def content(self) -> bytes | None:
        content = decode(self.stored)
        if isinstance(content, bytes):
            return content
        return b"" if self.id == EMPTY_ID else None


@dataclass(frozen=True)
class FileChange:
    """A file, a link or an empty folder that a run added, modified or deleted."""

    seq: int
    path: str
    """From the command's folder."""
    ignored: bool
    """git ignores the path."""
    call_seq: int | None
    """The tool call during which it happened, if any."""
    old: Version | None = field(repr=False)
    new: Version | None = field(repr=False)

    @property
    def change(self) -> Literal["added", "modified", "deleted"]:
        return "added" if self.old is None else "deleted" if self.new is None else "modified"

    @property
    def before(self) -> bytes | None:
        """None if there was no file, or its content was not kept."""
        return self.old.content if self.old else None

    @property
    def after(self) -> bytes | None:
        return self.new.content if self.new else None

    @cached_property
    def patch(self) -> str | None:
        """The change as `git diff` gives it. None for a folder, or if content that it needs was not kept."""
        from tracestore.traces.unified import git_patch

        return git_patch(self.path, self.old, self.new)


def join_file_changes(events: list[FileChanged], calls: list[ToolCall]) -> Iterator[FileChange]:
    """Every change. `events` are in stored form, and both lists are in order."""
    contents: dict[str | None, Any] = {}
    waiting, begun = calls[::-1], []
    for event in events:
        while waiting and waiting[-1].seq < event.seq:
            begun.append(waiting.pop())
        while begun and (end := begun[-1].end_seq) is not None and end < event.seq:
            begun.pop()
        old = _version(event.mode_before, event.id_before, event.before, contents)
        new = _version(event.mode_after, event.id_after, event.after, contents)
        yield FileChange(event.seq, str(decode(event.path)), event.ignored, begun[-1].seq if begun else None, old, new)


def _version(mode: int | None, blob_id: str | None, stored: Any, contents: dict[str | None, Any]) -> Version | None:
    if mode is None:
        return None
    if stored is None:
        return Version(mode, blob_id, contents.get(blob_id))
    if blob_id is not None:
        contents[blob_id] = stored
    return Version(mode, blob_id, stored)


def without_byproducts(changes: list[FileChange]) -> list[FileChange]:
    """Leave out the ignored paths that the run added, such as caches, and what became of them."""
    byproducts: set[str] = set()
    seen: set[str] = set()
    for change in changes:
        if change.path not in seen and change.ignored and change.old is None:
            byproducts.add(change.path)
        seen.add(change.path)
    return [change for change in changes if not (change.ignored and change.path in byproducts)]
