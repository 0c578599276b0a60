"""Recorded runs as bytes, to hand to other processes."""

from collections.abc import Iterable
from functools import cached_property

import msgspec
from msgspec.structs import replace

from tracestore.engine.running.session import SessionPart
from tracestore.traces import Trace

_BETWEEN_RUNS = b"\n\n"


def stored_lines(trace: Trace) -> bytes:
    return msgspec.json.Encoder().encode_lines(replace(event, seq=-1) for event in trace.stored.events).rstrip()


def packed(traces: Iterable[Trace]) -> bytes:
    return _BETWEEN_RUNS.join(map(stored_lines, traces))


def unpacked(recordings: bytes) -> list[Trace]:
    """The runs that were `packed`, in stored form."""
    return [Trace.from_lines(lines).stored for lines in recordings.split(_BETWEEN_RUNS) if lines]


class SessionRecordings(SessionPart):
    """The runs that a replay answers from."""

    @cached_property
    def by_id(self) -> dict[str, Trace]:
        """The runs in stored form, the outermost first. Read on first use, since many processes never make a call."""
        return {trace.id: trace for trace in unpacked(self.session.recordings)}
