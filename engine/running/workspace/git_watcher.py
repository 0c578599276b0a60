"""Turn what happens to a repository's refs and index into events."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tracestore.engine.running.workspace.git import ATTACHED, HEAD, GitObject, Repository, commit_of
from tracestore.engine.running.workspace.notices import Notices
from tracestore.engine.running.workspace.start import Survey
from tracestore.engine.running.workspace.watcher import FileWatcher
from tracestore.events import Event, GitChanged, Objects
from tracestore.limits import KEPT_COMMITS_MAX, MIB
from tracestore.values import encode

# A fetch or a merge brings in more than an agent wrote, and the repository still has that.
_NEW_OBJECTS_BYTES_MAX = 4 * MIB


class GitWatcher:
    """Follows one repository."""

    def __init__(self, repository: Repository, survey: Survey, notices: Notices, files: FileWatcher) -> None:
        self._repository, self._notices, self._files = repository, notices, files
        self._nested = (
            None if repository.top == survey.top else survey.from_cwd(os.path.relpath(repository.top, survey.top))
        )
        self._refs = repository.refs() if self._nested else survey.refs
        self._staged = repository.staged(commit_of(self._refs)) if self._nested else survey.staged
        self._untouched, self._is_keyed = survey.set_aside_ids(), survey.ids.is_keyed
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
        # What was only fetched is not the run's work.
        own_tips = _ids_among(value for name, value in moved.items() if name == HEAD or name.startswith("refs/heads/"))
        if commits and (own := repository.commits(own_tips, known, KEPT_COMMITS_MAX)):
            yield from self._files.passing_changes(repository, repository.committed(commit for commit, _ in own))
        new = repository.object_ids(tips, known, KEPT_COMMITS_MAX) if tips else []
        # What is logged under a keyed id is logged again under git's, which a commit or the index needs.
        new = [one for one in new if one not in self._untouched or self._is_keyed(one)]
        new += [blob for _, _, blob in staged if self._is_keyed(blob)]
        yield from self._objects(list(filter(self._files.may_log, new)))
        yield GitChanged(
            repository=encode(self._nested),
            refs=encode([[name, old.get(name), value] for name, value in moved.items()] or None),
            commits=encode(list(map(list, commits)) or None),
            staged=encode(list(map(list, staged)) or None),
        )

    def _objects(self, ids: list[str]) -> Iterator[Objects]:
        """Commits, trees, and the versions of files that came and went within one call."""
        sizes = self._repository.sizes(ids) if ids else {}
        fits = sum(sizes.values()) <= _NEW_OBJECTS_BYTES_MAX
        if fits and (objects := self._repository.read(list(sizes))):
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


def objects_event(objects: Iterable[GitObject], *, is_kept: bool = False) -> Objects:
    return Objects(objects=encode(list(map(list, objects))), is_kept=is_kept)


def _ids_among(values: Iterable[str | None]) -> set[str]:
    return {value for value in values if value and not value.startswith(ATTACHED)}
