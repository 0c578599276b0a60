"""File changes as a protocol's events. `touch src/` happens whenever something under `src/` changes."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePosixPath

from tracestore.dialects.neutral import dig
from tracestore.engine.verdicts.invariants.strict_trace import files_unseen
from tracestore.errors import Unknown
from tracestore.events.files import CACHES
from tracestore.traces import FileChange, Trace

TOUCH = "touch "

_ANY_FOLDERS = "**"


def is_touch(event: str) -> bool:
    return event.startswith(TOUCH)


def touches(trace: Trace, events: Iterable[str]) -> Iterator[tuple[str, FileChange]]:
    """Each of these events with each file change that counts as it."""
    for change in trace.all_file_changes if trace.files_watched else ():
        yield from ((event, change) for event in events if _covers(_globs(event), change.path))


def unseen(trace: Trace, event: str) -> Unknown | None:
    """Why the event may have happened with no change in the log to show it."""
    if doubt := files_unseen(trace):
        return doubt
    globs = _globs(event)
    # The command's whole repository is watched, and this is the way down from its top.
    inner = PurePosixPath(str(dig(trace.command and trace.command.folder, "inner") or "."))
    if globs.count("..") > len(inner.parts):
        return Unknown(f"{event.removeprefix(TOUCH)} is outside the folder that was watched")
    if inside := next((glob for glob in globs if glob in CACHES), None):
        return Unknown(f"changes inside {inside} were not watched")
    for folder in trace.unwatched_folders:
        if _leads_into(globs, folder):
            return Unknown(f"changes inside {folder} were not watched")
    return None


@lru_cache(256)
def _globs(event: str) -> tuple[str, ...]:
    """A glob for each part of the path. As in .gitignore, a path of one part is looked for at every depth."""
    path = event.removeprefix(TOUCH).rstrip("/")
    globs = tuple(part for part in path.split("/") if part not in ("", "."))
    if not globs:
        return ("*",)
    return globs if "/" in path or path == ".." else (_ANY_FOLDERS, *globs)


def _covers(globs: tuple[str, ...], path: str) -> bool:
    """Whether they match the path, or a folder that it is in."""
    return any(len(globs) in places for places in _progress(globs, path))


def _leads_into(globs: tuple[str, ...], folder: str) -> bool:
    """Whether they name the folder or something in it. A path that only may be in there, such as `*.py`, does not."""
    *_, before, _ = _progress(globs, folder)
    name = folder.rstrip("/").rpartition("/")[2]
    return any(globs[place].strip("*") and fnmatchcase(name, globs[place]) for place in before - {len(globs)})


def _progress(globs: tuple[str, ...], path: str) -> Iterator[set[int]]:
    """How many of the globs may have been used up: at the start, and after each part of the path."""
    places = _skipping(globs, {0})
    yield places
    for part in path.rstrip("/").split("/"):
        fitting = [place for place in places if place < len(globs) and fnmatchcase(part, globs[place])]
        places = _skipping(globs, {place if globs[place] == _ANY_FOLDERS else place + 1 for place in fitting})
        yield places


def _skipping(globs: tuple[str, ...], places: set[int]) -> set[int]:
    """These places, and the one after each `**`, which may stand for no folder at all."""
    for place, glob in enumerate(globs):
        if glob == _ANY_FOLDERS and place in places:
            places.add(place + 1)
    return places
