"""AFL++: the files `id:*` of its queue, crashes and hangs."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tracestore.arguments import StrPath
from tracestore.engine.bundles.adapters.adapter import (
    Adapted,
    BundleBuilder,
    Inexpressible,
    Moment,
    epoch_ms,
    listed,
    mtime_ms,
    read_input,
    source_paths,
)
from tracestore.engine.bundles.format.rules import INPUT
from tracestore.engine.bundles.programs.definition import named_definition
from tracestore.errors import InputError

ORIGINS = ("queue", "crashes", "hangs")

# A resumed campaign moves its earlier findings to crashes.<date> and hangs.<date>.
_FOLDER = re.compile(r"(queue)|(crashes|hangs)(\.\d.*)?")
# Archives, and file systems that have no colon, put _ in its place.
_ENTRY = re.compile(r"id[:_](\d*)")
_TIME = re.compile(r",time[:_](\d{1,18})(?=,|$)")
_ORIGINAL = re.compile(r",orig[:_]")


def adapt_afl(
    sources: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    program: StrPath,
    budget_s: int,
    command: Sequence[str] | None = None,
    start: Moment | None = None,
    include: Iterable[str] = ORIGINS,
    **about: Any,
) -> Adapted:
    """Write a bundle from AFL++. Each source is an output folder, an instance's folder, or a queue, crashes or hangs.

    `command` is what followed `--` for afl-fuzz, and puts the bundle on the open track. `start` is for files whose
    names have no time. `about` is what `BundleWriter` takes.
    """
    folders = [folder for source in source_paths(sources) for folder in _folders(source, set(include))]
    instances = {instance: _Instance(instance, start) for instance in map(_instance_of, folders)}
    track = about.get("track") or ("open" if command or not named_definition(program).program.fixed_track else "fixed")
    if track == "fixed" and command:
        raise InputError("the fixed track has the program's own command line. Leave out yours, or use the open track.")
    if track == "open" and not command:
        ran = next((instance.command for instance in instances.values() if instance.command), "./program @@")
        raise InputError(f"the open track needs the command line that was fuzzed. Give it after `--`, as in: -- {ran}")
    version = next(filter(None, (instance.stats.get("afl_version") for instance in instances.values())), None)
    defaults = {"tool": "AFL++", "family": "fuzzer", "version": version and version.lstrip("+"), "track": track}
    builder = BundleBuilder(out, about | {"program": program, "budget_s": budget_s}, **defaults)
    with builder.writing("there is no file named id:* in the folders that were given."):
        for folder in folders:
            instance, origin = instances[_instance_of(folder)], _origin(folder) or "queue"
            prefix = f"{instance.folder.name}-" if len(instances) > 1 else ""
            for path in listed(folder):
                if entry := _ENTRY.match(path.name):
                    with builder.case(path):
                        name = f"{prefix}{origin}-{entry[1]}"
                        _add(builder, read_input(path), command, name, instance.t_ms(path), origin)
    return builder.report()


def _add(builder: BundleBuilder, data: bytes, command: Sequence[str] | None, name: str, t_ms: int, origin: str) -> None:
    if not command:
        builder.writer.add_input(data, t_ms=t_ms, id=builder.case_id(name), origin=origin)
        return
    words = command if command[0].startswith("-") or "@@" in command[0] else command[1:]
    argv = [os.fsencode(word.replace("@@", INPUT)) for word in words]
    if any("@@" in word for word in words):
        builder.add(name, t_ms, origin, argv=argv, files={INPUT: data})
    else:
        builder.add(name, t_ms, origin, argv=argv, stdin=data)


def _origin(folder: Path) -> str | None:
    match = _FOLDER.fullmatch(folder.resolve().name)
    return match and (match[1] or match[2])


def _instance_of(folder: Path) -> Path:
    return folder.resolve().parent


def _folders(source: Path, include: set[str]) -> list[Path]:
    if unknown := include - set(ORIGINS):
        raise InputError(f"AFL++ has no folder {min(unknown)!r}. It has {', '.join(ORIGINS)}.")
    inside = listed(source)
    if _origin(source) or any(_ENTRY.match(path.name) and path.is_file() for path in inside):
        return [source]
    for paths in (inside, (path for child in inside if child.is_dir() for path in listed(child))):
        if found := [path for path in paths if path.is_dir() and _origin(path)]:
            wanted = [path for path in found if _origin(path) in include]
            return sorted(wanted, key=lambda path: (path.parent, ORIGINS.index(_origin(path) or "")))
    raise InputError("it holds no AFL++ queue. Name the folder that afl-fuzz was given with -o.", str(source))


class _Instance:
    """The folder of one afl-fuzz process, which has its own clock."""

    def __init__(self, folder: Path, start: Moment | None) -> None:
        self.folder = folder
        pairs = (line.partition(":") for line in self._text("fuzzer_stats").splitlines())
        self.stats = {name.strip(): value.strip() for name, _, value in pairs}
        self.command = shlex.join(self._text("cmdline").splitlines())
        asked_to_resume = re.search(r" -i ?- ", self.stats.get("command_line", "")) is not None
        self._resumed = asked_to_resume or any(folder.glob("crashes.[0-9]*"))
        start = self.stats.get("start_time") if start is None else start
        self._start_ms = None if start is None else epoch_ms(start)

    def _text(self, name: str) -> str:
        with contextlib.suppress(Inexpressible):
            return read_input(self.folder / name).decode(errors="replace")
        return ""

    def t_ms(self, path: Path) -> int:
        own, *original = _ORIGINAL.split(path.name, 1)
        # Resuming renames the queue as if it were all seeds, while the clock goes on. The old name has the time.
        if time := (self._resumed and _TIME.search("".join(original))) or _TIME.search(own):
            return int(time[1])
        if self._start_ms is None:
            fix = "Give the campaign's start with --start, if the files still have their times."
            raise InputError(f"its name has no time, and no fuzzer_stats has a start_time. {fix}", str(path))
        if (t_ms := mtime_ms(path) - self._start_ms) < 0 and not original:
            raise Inexpressible("its name has no time, and it is older than the campaign's start")
        return max(t_ms, 0)  # A seed is linked into the queue, and keeps its own time.
