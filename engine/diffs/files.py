"""Compare what two runs did to their files. Each path counts once, from its first state to its last."""

import re
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from tracestore.arguments import VolatileRule
from tracestore.engine.diffs.volatile import Mask
from tracestore.events import GitChanged
from tracestore.traces import FileChange, Trace
from tracestore.traces.files import Version, commits_of
from tracestore.values import Plain, printable

_ID_CHARS_MIN = 7
_INDEX_LINE = re.compile(r"(?m)^index .*\n")


@dataclass(frozen=True)
class FileDifference:
    """A path that two runs changed differently. A side is None if that run left the path as it was."""

    path: str
    a: FileChange | None
    b: FileChange | None

    def to_json(self) -> dict[str, Any]:
        a, b = (side and {"seq": side.seq, "change": side.change, "patch": side.patch} for side in (self.a, self.b))
        return {"path": printable(self.path), "a": a, "b": b}


@dataclass(frozen=True)
class FileComparison:
    """What two runs did differently to their files and commits, and what cannot be told."""

    files: list[FileDifference] = field(default_factory=list)
    commits: tuple[list[str], list[str]] | None = None
    """The subjects of each run's new commits, if they differ."""
    unknown: list[str] = field(default_factory=list)


class _RunChanges:
    """One run's changes, and what is volatile in them."""

    def __init__(self, trace: Trace, rules: list[VolatileRule]) -> None:
        commits = [commit for event in trace.of_type(GitChanged) for commit in commits_of(event)]
        ids = [re.compile(rf"\b{re.escape(one[:_ID_CHARS_MIN])}[0-9a-f]*\b") for one, _ in commits if one]
        self._mask = Mask([*rules, *ids])
        self.is_whole = trace.hiding("files") is None
        self.subjects = [subject for _, subject in commits]
        self.changes: dict[str, FileChange] = {}
        globs = [rule for rule in rules if isinstance(rule, str)]
        for change in _net_changes(trace):
            names = (change.path, change.path.rpartition("/")[2])
            if not any(fnmatchcase(name, glob) for name in names for glob in globs):
                key = str(self.masked(change.path))
                while key in self.changes:  # Several volatile names are paired in the order of their making.
                    key += "/"
                self.changes[key] = change

    def masked(self, text: str) -> Plain:
        return self._mask.apply(text)

    def state(self, version: Version | None) -> Any:
        """A version's mode and content, which are equal for versions that differ only in what is volatile."""
        if version is None:
            return None
        content = version.content
        return version.mode, version.id if content is None else self.masked(content.decode(errors="surrogateescape"))


def compare_files(a: Trace, b: Trace, rules: list[VolatileRule]) -> FileComparison:
    """What two runs in stored form did differently to their files. Nothing, unless the files of both were watched."""
    if not (a.files_watched and b.files_watched):
        return FileComparison()
    one, other = _RunChanges(a, rules), _RunChanges(b, rules)
    files, unknown = [], []
    for key in sorted(one.changes.keys() | other.changes.keys()):
        x, y = one.changes.get(key), other.changes.get(key)
        if x and y and _is_same(one, x, other, y):
            if _is_unread(x.new) or _is_unread(y.new):
                unknown.append(f"Both runs changed {printable(x.path)}, whose content was not read")
        elif (x or one.is_whole) and (y or other.is_whole):  # Otherwise a gap may hide the same change.
            files.append(FileDifference(next(side.path for side in (x, y) if side), x, y))
    same_commits = [*map(one.masked, one.subjects)] == [*map(other.masked, other.subjects)]
    differ = one.is_whole and other.is_whole and not same_commits
    return FileComparison(files, (one.subjects, other.subjects) if differ else None, unknown)


def _net_changes(trace: Trace) -> list[FileChange]:
    """One change for each path, from its first state to its last. It is placed at the path's last change."""
    net: dict[str, FileChange] = {}
    for change in trace.file_changes:
        net[change.path] = replace(change, old=net[change.path].old) if change.path in net else change
    return [
        change for change in net.values() if _identity(change.old) != _identity(change.new) or _is_unread(change.new)
    ]


def _identity(version: Version | None) -> tuple[int, str | None] | None:
    return version and (version.mode, version.id)


def _is_unread(version: Version | None) -> bool:
    return version is not None and version.id is None and not version.is_folder


def _is_same(one: _RunChanges, x: FileChange, other: _RunChanges, y: FileChange) -> bool:
    if (_identity(x.old), _identity(x.new)) == (_identity(y.old), _identity(y.new)):
        return True
    if (one.state(x.old), one.state(x.new)) == (other.state(y.old), other.state(y.new)):
        return True
    # The runs may have begun with different files, and made the same edit to them.
    if x.patch is None or y.patch is None or "\n@@ " not in x.patch:
        return False
    return bool(one.masked(_INDEX_LINE.sub("", x.patch)) == other.masked(_INDEX_LINE.sub("", y.patch)))
