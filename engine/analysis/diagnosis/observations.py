"""What a run did that bears on its test. These are facts, and none is claimed as the cause."""

from collections.abc import Iterator

from tracestore.engine.analysis.diagnosis.english import text_of
from tracestore.engine.support.text import some_of
from tracestore.engine.verdicts.findings import Finding
from tracestore.engine.verdicts.invariants.strict_trace import files_unseen
from tracestore.traces import Trace

_CHARS_MAX = 200


def observed(trace: Trace) -> list[Finding]:
    """The files that the run changed, if that is known, and its last failed tool call, if it has one."""
    return [*_files(trace), *_last_failed_call(trace.stored)]


def _files(trace: Trace) -> Iterator[Finding]:
    if files_unseen(trace):
        return
    if paths := dict.fromkeys(change.path for change in trace.file_changes):
        yield Finding(f"it changed {some_of(paths)}")
        return
    ignored = ", other than new ones that git ignores" if trace.all_file_changes else ""
    unwatched = f" (not watched: {some_of(folders)})" if (folders := trace.unwatched_folders) else ""
    yield Finding(f"it changed no file in its folder{ignored}{unwatched}")


def _last_failed_call(trace: Trace) -> Iterator[Finding]:
    for call in [call for call in trace.tool_calls if call.ok is False][-1:]:
        error = " ".join(text_of(call.error).split())
        # A command's output ends with what went wrong.
        ending = f"…{error[-_CHARS_MAX:]}" if len(error) > _CHARS_MAX else error
        yield Finding(f"its last failed tool call was {call.tool}{f', with `{ending}`' if error else ''}", call.seq)
