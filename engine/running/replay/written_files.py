"""Set what a replay wrote to its files beside what the recording did.

What an uncaptured tool writes is a part of its result. What the program itself writes, such as a log, is like its
standard output.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from tracestore.arguments import VolatileRule
from tracestore.engine.diffs.files import compare_files
from tracestore.engine.diffs.uncaptured import UncapturedCalls, uncaptured_calls
from tracestore.engine.diffs.varying_output import OutputNormaliser
from tracestore.engine.diffs.volatile import Mask
from tracestore.events import Effect, ModelCalled
from tracestore.traces import FileChange, Trace
from tracestore.values.redaction.agreement import agree


class WrittenFile(NamedTuple):
    """A file that the two runs left differently."""

    path: str
    recorded: FileChange | None
    now: FileChange | None
    texts: tuple[str, str] | None
    """What it holds at the end of each run, without what varies. None unless a tool wrote it, and it is text."""


def differences(recorded: Trace, trace: Trace, volatile: list[VolatileRule]) -> Iterator[WrittenFile]:
    """The files that two traces, which are in stored form, left differently."""
    if not (found := compare_files(recorded, trace, volatile).files):
        return
    uncaptured, mask = UncapturedCalls(recorded), Mask(volatile)
    has_tools = bool(uncaptured_calls(recorded)) or any(uncaptured.carried(recorded))
    own, varying = _written_by_program(recorded), OutputNormaliser.of_pair(recorded, trace, uncaptured)
    for difference in found:
        path, sides = difference.path, (difference.a, difference.b)
        a, b = (_text(side, other) for side, other in (sides, sides[::-1]))
        if a is None or b is None:
            yield WrittenFile(path, *sides, None)
            continue
        steady = [str(one.removed(mask.apply(text), "", "")) for one, text in zip(varying, (a, b), strict=True)]
        if not agree(*steady) or a == b:  # With equal texts it is the mode that differs, or that it exists.
            # A program that writes files of its own may name them anew in each run.
            is_of_tool = has_tools and path not in own and not (own and difference.a is None)
            yield WrittenFile(path, *sides, (steady[0], steady[1]) if is_of_tool else None)


def _text(change: FileChange | None, other: FileChange | None) -> str | None:
    """What the path holds at the end of one run. Without a change, that is what the other run found there."""
    version = other.old if other else None
    if change:
        version = change.new
    if version is None or version.is_folder:
        return ""
    try:
        return None if version.content is None or b"\0" in version.content else version.content.decode()
    except UnicodeDecodeError:
        return None


def _written_by_program(recorded: Trace) -> set[str]:
    """The paths that the processes which ask the model wrote to themselves."""
    writers = {call.writer for call in recorded.of_type(ModelCalled)}
    effects = (one for one in recorded.of_type(Effect) if one.kind == "write" and one.writer in writers)
    cwd = str(recorded.command and recorded.command.cwd)
    paths = {os.path.relpath(effect.target, cwd) for effect in effects if effect.target}
    return paths.intersection(change.path for change in recorded.file_changes)
