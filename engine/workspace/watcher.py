"""Turn what happens in a folder, and in its repository, into events."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tracestore.engine.workspace.git import ATTACHED, Object, Repository, blob_id, commit_of
from tracestore.engine.workspace.notices import Notices
from tracestore.engine.workspace.start import Survey
from tracestore.engine.workspace.tree import Difference, Node, folders_above
from tracestore.errors import LimitError
from tracestore.events import Event, FileChanged, Gap, GitChanged, Objects
from tracestore.limits import CHANGED_BYTES_MAX, FILE_CHANGES_MAX, KEPT_COMMITS_MAX, MIB
from tracestore.values import Plain, encode

# A fetch or a merge brings in more than an agent wrote, and the repository still has that.
_NEW_OBJECTS_BYTES_MAX = 4 * MIB
_ORIGINALS_AT_ONCE = 200


class FileWatcher:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._tree = survey, survey.tree
        self._ids: dict[str, str | None] = {}
        """What each path that has been read since the start holds now."""
        self._logged_ids: set[str] = set()
        self._made: set[str] = set()
        """Ignored paths whose coming or first change is logged."""
        self._count = self._bytes = 0
        self._lacking: set[str] = set()

    def events(self, paths: set[str] | None, *, after_tool: bool) -> Iterator[Event]:
        """Raises `LimitError` when there is too much to follow."""
        prefix = self._tree.prefix
        differences = self._tree.refresh(paths and {path[len(prefix) :] for path in paths if path.startswith(prefix)})
        self._note_ignored(path for path, (before, _) in differences.items() if before is None)
        folders = {path for path, (before, after) in differences.items() if _is_folder(before) != _is_folder(after)}
        wanted = [path for path in sorted(differences) if self._is_wanted(path, differences[path], after_tool)]
        lacking, filled = [], {folder for path in wanted for folder in folders_above(path)}
        for start in range(0, len(wanted), _ORIGINALS_AT_ONCE):
            batch = {path: differences[path] for path in wanted[start : start + _ORIGINALS_AT_ONCE]}
            untouched = {path: pair[0] for path, pair in batch.items() if pair[0] and path not in self._ids}
            originals = self._survey.originals(untouched)
            for path, pair in batch.items():
                if path in folders and path in filled and None in pair and not self._survey.is_ignored(path):
                    continue  # Its files say that it came or went.
                folder = next((one for one in folders_above(path) if one in folders), None)
                if change := self._change(path, pair, originals.get(path), folder, after_tool):
                    if not change.ignored and self._lacks_content(change, path in untouched):
                        lacking.append(path)
                    yield change
        if new := [path for path in lacking if path not in self._lacking]:
            self._lacking.update(new)
            more = f" and {len(new) - 1:,} more" if len(new) > 1 else ""
            detail = f"the content of {self._survey.from_cwd(new[0])}{more} is too large, unreadable or secret"
            yield Gap(kind="file_content", detail=detail, hides=["patches"])

    def _note_ignored(self, new: Iterable[str]) -> None:
        if repository := self._survey.repository:
            self._survey.ignored |= repository.ignored(path for path in new if not self._survey.is_ignored(path))

    def _is_wanted(self, path: str, pair: Difference, after_tool: bool) -> bool:
        """An ignored path is logged once, so that it can be put back. Only a captured tool's call needs more."""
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
        self, path: str, pair: Difference, original: bytes | None, folder: str | None, after_tool: bool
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
            original = data = None
        is_needed = after_tool or not is_ignored
        return FileChanged(
            path=encode(self._survey.from_cwd(path)),
            mode_before=before.mode if before else None,
            mode_after=after.mode if after else None,
            id_before=id_before,
            id_after=id_after,
            before=self._content(id_before, original),
            after=self._content(id_after, data) if is_needed else None,
            modified_ns=before.modified_ns if before and not before.is_folder else None,
            folder=folder and encode(self._survey.from_cwd(folder)),
            ignored=is_ignored,
        )

    def _lacks_content(self, change: FileChanged, is_first: bool) -> bool:
        sides = [(change.mode_after, change.id_after)]
        if is_first:
            sides.append((change.mode_before, change.id_before))
        return any(mode and not Node(mode).is_folder and blob not in self._logged_ids for mode, blob in sides)

    def _id_of(self, data: bytes | None) -> str | None:
        return None if data is None else blob_id(data, self._survey.algorithm)

    def _content(self, blob: str | None, data: bytes | None) -> Plain:
        if blob is None or data is None or blob in self._logged_ids or self._bytes + len(data) > CHANGED_BYTES_MAX:
            return None
        self._logged_ids.add(blob)
        self._bytes += len(data)
        return encode(data)

    def has_logged(self, blob: str) -> bool:
        return blob in self._logged_ids


def _is_folder(node: Node | None) -> bool:
    return node is not None and node.is_folder


def _is_same(before: Node, after: Node, id_before: str | None, id_after: str | None) -> bool:
    """By content, or where that is not known, by size and time."""
    if id_before and id_after:
        return id_before == id_after
    return (before.size, before.modified_ns) == (after.size, after.modified_ns)


class GitWatcher:
    def __init__(self, repository: Repository, survey: Survey, notices: Notices, files: FileWatcher) -> None:
        self._repository, self._notices, self._files = repository, notices, files
        self._refs, self._staged = survey.refs, survey.staged
        self._homes = tuple({f"{repository.own_folder}/", f"{repository.common_folder}/"})
        self._times = self._watch()

    def events(self, paths: set[str] | None, *, is_last: bool) -> Iterator[Event]:
        if paths is not None and not any(path.startswith(self._homes) for path in paths):
            return
        times, self._times = self._times, self._watch()
        if paths is None and times == self._times and not is_last:
            return
        repository, old = self._repository, self._refs
        refs = repository.refs()
        staged = repository.staged(commit_of(refs))
        if not refs or (refs, staged) == (old, self._staged):
            return
        self._refs, self._staged = refs, staged
        moved = {name: refs.get(name) for name in sorted(old.keys() | refs.keys()) if old.get(name) != refs.get(name)}
        tips, known = _ids_among(moved.values()), _ids_among(old.values())
        commits = repository.commits(tips, known, KEPT_COMMITS_MAX) if tips else []
        new = repository.object_ids(tips, known, KEPT_COMMITS_MAX) if tips else []
        yield from self._objects([one for one in new if not self._files.has_logged(one)])
        yield GitChanged(
            refs=encode([[name, old.get(name), value] for name, value in moved.items()] or None),
            commits=encode(list(map(list, commits)) or None),
            staged=encode(list(map(list, staged)) or None),
        )

    def _objects(self, ids: list[str]) -> Iterator[Objects]:
        """Commits and trees. What files hold is logged as they change, and of other files nothing is kept."""
        sizes = self._repository.sizes(ids) if ids else {}
        fits = sum(sizes.values()) <= _NEW_OBJECTS_BYTES_MAX
        if fits and (objects := [one for one in self._repository.read(list(sizes)) if one.kind != "blob"]):
            yield objects_event(objects)

    def _watch(self) -> list[int]:
        """Gives the times of the folders in which git replaces a file whenever a ref or the index changes."""
        common, times = self._repository.common_folder, []
        inner = (folder for name in ("refs", "reftable") for folder, _, _ in os.walk(common / name))
        for folder in (*(home.rstrip("/") for home in self._homes), *inner):
            self._notices.watch(folder)
            with contextlib.suppress(OSError):
                times.append(Path(folder).stat().st_mtime_ns)
        return times


def objects_event(objects: Iterable[Object], *, is_kept: bool = False) -> Objects:
    return Objects(objects=encode(list(map(list, objects))), is_kept=is_kept)


def _ids_among(values: Iterable[str | None]) -> set[str]:
    return {value for value in values if value and not value.startswith(ATTACHED)}
