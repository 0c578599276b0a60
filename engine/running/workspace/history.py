"""What the log says of a recorded run's folder."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from tracestore.engine.running.workspace.git import GitObject, git
from tracestore.engine.running.workspace.start import FolderStart
from tracestore.events import Command, Event, FileChanged, GitChanged, Objects
from tracestore.events.lines import from_lines
from tracestore.values import Plain, decode
from tracestore.values.redaction import restored
from tracestore.values.redaction.placeholders import is_foreign_id

if TYPE_CHECKING:  # A sandbox's keeper has no use for it.
    from tracestore.traces import Trace

_ABOUT_FILES = (Command, FileChanged, GitChanged, Objects)


class FolderHistory:
    """The events about one run's files, in stored form."""

    def __init__(self, events: Sequence[Event]) -> None:
        self.start = next((FolderStart.of(event.folder) for event in events if type(event) is Command), None)
        self.changes = [event for event in events if type(event) is FileChanged]
        self.git_changes = [event for event in events if type(event) is GitChanged]
        self._batches = [event for event in events if type(event) is Objects]

    @cached_property
    def objects(self) -> dict[str, GitObject]:
        """All the content that it holds, by id."""
        found = {row[0]: GitObject(*row) for batch in self._batches for row in _value(batch.objects)}
        for change in self.changes:
            for blob, data in ((change.id_before, change.before), (change.id_after, change.after)):
                if blob and data is not None:
                    found[blob] = GitObject(blob, "blob", _value(data))
        return found

    def first_changes(self) -> dict[str, FileChanged]:
        """For each path, the change that says how it stood before the run."""
        return {self.from_top(change.path): change for change in reversed(self.changes)}

    def first_refs(self) -> dict[str, dict[str, str | None]]:
        """For each repository by its path, where the refs that the run moved had been."""
        refs: dict[str, dict[str, str | None]] = {}
        for change in reversed(self.git_changes):
            moved = {name: before for name, before, _ in decode(change.refs) or ()}
            refs.setdefault(self.repository_of(change), {}).update(moved)
        return refs

    def repository_of(self, change: GitChanged) -> str:
        return "." if change.repository is None else self.from_top(change.repository)

    def from_top(self, path: Plain) -> str:
        """An event's path, which is from the command's folder, as one from the watched folder."""
        return os.path.normpath(os.path.join(self.start.inner if self.start else "", _value(path)))


def packed_histories(traces: Iterable["Trace"], *, has_kept_files: bool) -> bytes:
    """A line for each event about files, and an empty line between runs. Kept files are many, and seldom needed."""
    encode_lines = msgspec.json.Encoder().encode_lines

    def is_needed(event: Event) -> bool:
        return type(event) in _ABOUT_FILES and (has_kept_files or not (type(event) is Objects and event.is_kept))

    return b"\n".join(encode_lines(filter(is_needed, trace.stored.events)) for trace in traces)


def unpacked_histories(packed: bytes) -> list[FolderHistory]:
    return [FolderHistory(from_lines(lines)) for lines in packed.split(b"\n\n") if lines.strip()]


def unpacked_start(packed: bytes) -> FolderStart | None:
    """How the first run found its folder, without reading the rest."""
    return FolderHistory(from_lines(packed[: packed.find(b"\n") + 1])).start


def changed_since(recorded: FolderStart, now: FolderStart, cwd: Path) -> list[str]:
    """The paths at which a replay's folder was not as the recording had found it."""
    paths = {path for path, _, _ in set(recorded.differing).symmetric_difference(now.differing)}
    paths -= {path for path, _, blob in recorded.differing if blob and is_foreign_id(blob)}
    commits = [commit for commit in (recorded.commit, now.commit) if commit and commit.isalnum()]
    if len(set(commits)) == 2:
        listed = git(now.top_of(cwd), "diff-tree", "-r", "-z", "--name-only", *commits) or b""
        paths.update(os.fsdecode(listed).split("\0")[:-1])
    return sorted(os.path.relpath(path, now.inner) for path in paths)


def _value(plain: Plain) -> Plain:
    return decode(restored(plain))


def recorded_folder(trace: "Trace") -> Path | None:
    """The folder that a run's command ran in, if the log names one that could exist."""
    cwd = trace.stored.command and decode(restored(trace.stored.command.cwd))
    return Path(cwd) if isinstance(cwd, str) and Path(cwd).is_absolute() and "\0" not in cwd else None
