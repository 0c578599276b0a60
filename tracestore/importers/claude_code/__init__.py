"""Claude Code's session logs: one record a line, in a tree. A session is a run, and so is each of its sub-agents."""

from collections.abc import Iterator
from itertools import islice

from tracestore.dialects.neutral import dig
from tracestore.errors import InputError, LimitError
from tracestore.importers.claude_code.chains import forests
from tracestore.importers.claude_code.forks import owners, root
from tracestore.importers.claude_code.runs import runs
from tracestore.importers.protocol import Imported, Importer, NotATrace
from tracestore.importers.stream import plain
from tracestore.importers.trace_file import TraceFile
from tracestore.values import Plain

_OWN_KEYS = ("sessionId", "parentUuid", "leafUuid", "snapshot")
_LINES_LOOKED_AT = 20


def _is_own(record: Plain) -> bool:
    return isinstance(dig(record, "type"), str) and any(key in record for key in _OWN_KEYS)


def _recognises(file: TraceFile) -> bool:
    if _is_own(file.first) or "type" not in file.keys:
        return _is_own(file.first)
    try:  # A later release may open its logs with a record of another kind.
        return any(map(_is_own, islice(file.json().records(), _LINES_LOOKED_AT)))
    except InputError:
        return False


def _whole_lines(file: TraceFile) -> Iterator[Plain]:
    """A log's records, less a last line that a live session has only half written."""
    stream = file.json()
    try:
        yield from stream.records()
    except InputError as error:
        last = 1 + sum(chunk.count(b"\n") for chunk in file.chunks())
        if isinstance(error, LimitError) or file.is_array or not 1 < stream.line == last:
            raise
        file.note(f"it stops in the middle of line {last}, which was left out")


def _read(file: TraceFile) -> Iterator[Imported]:
    if dig(file.first, "attachment", "type") == "model_call":
        raise NotATrace("this is Claude Code's record of its own housekeeping calls, and no conversation", line=1)
    found = False
    for chains in forests(map(plain, _whole_lines(file)), owners(file)):
        found = True
        yield from runs(chains, file)
    if not found:
        raise NotATrace("this log of Claude Code's holds no messages", line=1)


IMPORTER = Importer("claude-code", _recognises, _read, family=root)
