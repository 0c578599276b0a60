"""Turn what happens in a folder into events."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from tracestore.engine.running.workspace.git import IndexEntry, Repository, blob_id
from tracestore.engine.running.workspace.start import Survey
from tracestore.engine.running.workspace.tree import FileStat, StatChange, folders_above
from tracestore.errors import LimitError
from tracestore.events import Event, FileChanged, Gap
from tracestore.limits import CHANGED_BYTES_MAX, FILE_BYTES_MAX, FILE_CHANGES_MAX
from tracestore.values import Plain, encode

_ORIGINALS_AT_ONCE = 200
_SUBMODULE = 0o160000


class FileWatcher:
    """Follows the files of one folder."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self._tree = survey, survey.tree
        self._ids: dict[str, str | None] = {}
        """What each path that has been read since the start holds now."""
        self._logged_ids: set[str] = set()
        self._withheld = survey.secret_ids() - {blob_id(b"", survey.algorithm)}
        """What files of secrets hold, which stays out of the log under any name."""
        self._made: set[str] = set()
        """Ignored paths whose coming or first change is logged."""
        self._count = self._bytes = 0
        self._lacking: set[str] = set()

    def events(self, paths: set[str] | None, *, after_tool: bool) -> Iterator[Event]:
        """The changes at these paths, or at any. Raises `LimitError` when there is too much to follow."""
        prefix = self._tree.prefix
        differences = self._tree.refresh(paths and {path[len(prefix) :] for path in paths if path.startswith(prefix)})
        self._note_ignored(path for path, (before, _) in differences.items() if before is None)
        folders = {path for path, (before, after) in differences.items() if _is_folder(before) != _is_folder(after)}
        wanted = [path for path in sorted(differences) if self._is_wanted(path, differences[path], after_tool)]
        lacking, filled = [], {folder for path in wanted for folder in folders_above(path)}
        # Files of secrets come first, so that a copy of one is known for what it is.
        wanted.sort(key=lambda path: not self._survey.is_secret(path))
        for start in range(0, len(wanted), _ORIGINALS_AT_ONCE):
            batch = {path: differences[path] for path in wanted[start : start + _ORIGINALS_AT_ONCE]}
            untouched = {path: pair[0] for path, pair in batch.items() if pair[0] and path not in self._ids}
            originals = self._survey.originals(untouched)
            for path, pair in batch.items():
                if path in folders and path in filled and None in pair and not self._survey.is_ignored(path):
                    continue  # Its files say that it came or went.
                folder = next((one for one in folders_above(path) if one in folders), None)
                if change := self._change(path, pair, originals.get(path), folder, after_tool):
                    if self._lacks_content(change, path in untouched):
                        lacking.append(path)
                    yield change
        if new := [path for path in lacking if path not in self._lacking]:
            self._lacking.update(new)
            more = f" and {len(new) - 1:,} more" if len(new) > 1 else ""
            detail = f"the content of {self._survey.from_cwd(new[0])}{more} is too large, unreadable or secret"
            yield Gap(kind="file_content", detail=detail, hides=["patches"])

    def passing_changes(self, repository: Repository, committed: list[IndexEntry]) -> Iterator[FileChanged]:
        """The changes to files that one call changed, committed and changed back, so that no look saw them."""
        for name, (mode, blob) in {name: (mode, blob) for name, mode, blob in committed}.items():
            path = os.path.relpath(repository.top / name, self._survey.top)
            node = self._tree.nodes.get(path)
            if path in self._ids or mode == _SUBMODULE or _is_folder(node) or self._survey.is_ignored(path):
                continue
            present = node and self._tree.read(path, node)
            if mode and self._id_of(present) == blob:
                continue
            data = repository.checked_out(blob, name) if mode else None
            if data != present and len(data or b"") <= FILE_BYTES_MAX and (present is not None or node is None):
                sides = [(node and node.mode, present), (mode or None, data)]
                self._ids[path] = self._id_of(present)
                yield from (self._between(path, *pair) for pair in (sides, sides[::-1]))

    def _between(self, path: str, old: tuple[Any, bytes | None], new: tuple[Any, bytes | None]) -> FileChanged:
        id_before, id_after = self._id_of(old[1]), self._id_of(new[1])
        if self._survey.is_secret(path):
            self._withheld.update(filter(None, (id_before, id_after)))
        return FileChanged(
            path=encode(self._survey.from_cwd(path)),
            mode_before=old[0],
            mode_after=new[0],
            id_before=self._logged_id(id_before, old[1]),
            id_after=self._logged_id(id_after, new[1]),
            before=self._content(id_before, old[1]),
            after=self._content(id_after, new[1]),
        )

    def _note_ignored(self, new: Iterable[str]) -> None:
        if repository := self._survey.repository:
            self._survey.ignored |= repository.ignored(path for path in new if not self._survey.is_ignored(path))

    def _is_wanted(self, path: str, pair: StatChange, after_tool: bool) -> bool:
        """Whether to log a change. An ignored path is logged once, to be put back, and again only after a tool."""
        if pair[0] == pair[1] and _is_folder(pair[0]):
            return False
        if after_tool or not self._survey.is_ignored(path):
            return True
        if any(one in self._made for one in (*folders_above(path), path)):
            self._ids[path] = None
            return False
        if pair[0] is None:
            self._made.add(path)
        return True

    def _change(
        self, path: str, pair: StatChange, original: bytes | None, folder: str | None, after_tool: bool
    ) -> FileChanged | None:
        before, after = pair
        is_ignored = self._survey.is_ignored(path)
        data = self._tree.read(path, after) if after and not after.is_folder else None
        id_before, id_after = self._ids.get(path, self._id_of(original)), self._id_of(data)
        if before and after and before.mode == after.mode and _is_same(before, after, id_before, id_after):
            return None
        self._ids[path] = id_after
        if is_ignored and not (before and before.is_folder):
            self._made.add(path)
        if (count := self._count + 1) > FILE_CHANGES_MAX:
            raise LimitError(f"the run changed over {FILE_CHANGES_MAX:,} files")
        self._count = count
        if self._survey.is_secret(path):
            self._withheld.update(filter(None, (id_before, id_after)))
        logged_before, logged_after = self._logged_id(id_before, original), self._logged_id(id_after, data)
        if id_before == id_after:  # Only its mode has changed.
            original = data = None
        is_needed = after_tool or not is_ignored
        return FileChanged(
            path=encode(self._survey.from_cwd(path)),
            mode_before=before.mode if before else None,
            mode_after=after.mode if after else None,
            id_before=logged_before,
            id_after=logged_after,
            before=self._content(id_before, original),
            after=self._content(id_after, data) if is_needed else None,
            modified_ns=before.modified_ns if before and not before.is_folder else None,
            folder=folder and encode(self._survey.from_cwd(folder)),
            ignored=is_ignored,
        )

    def _lacks_content(self, change: FileChanged, is_first: bool) -> bool:
        if change.id_before and change.id_before == change.id_after:
            return False
        sides = [] if change.ignored else [(change.mode_after, change.id_after)]
        if is_first:
            sides.append((change.mode_before, change.id_before))
        return any(mode and not FileStat(mode).is_folder and blob not in self._logged_ids for mode, blob in sides)

    def _id_of(self, data: bytes | None) -> str | None:
        return None if data is None else blob_id(data, self._survey.algorithm)

    def _logged_id(self, blob: str | None, data: bytes | None) -> str | None:
        if blob and data:
            self._survey.ids.judge(blob, data, is_secret=blob in self._withheld)
        return self._survey.ids.logged(blob)

    def _content(self, blob: str | None, data: bytes | None) -> Plain:
        if blob is None or data is None or blob in self._withheld or self._bytes + len(data) > CHANGED_BYTES_MAX:
            return None
        if not self.may_log(logged := str(self._survey.ids.logged(blob))):
            return None
        self._logged_ids.add(logged)
        self._bytes += len(data)
        return encode(data)

    def may_log(self, blob: str) -> bool:
        """Whether this content is new to the log, and no secret."""
        return blob not in self._logged_ids and blob not in self._withheld


def _is_folder(node: FileStat | None) -> bool:
    return node is not None and node.is_folder


def _is_same(before: FileStat, after: FileStat, id_before: str | None, id_after: str | None) -> bool:
    """Whether a file is unchanged: by content, or where that is not known, by size and time."""
    if id_before and id_after:
        return id_before == id_after
    return (before.size, before.modified_ns) == (after.size, after.modified_ns)
