"""Recorded runs as bytes, to hand to other processes."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from tracestore.traces import Trace

_BETWEEN_RUNS = b"\n\n"


def stored_lines(trace: Trace) -> bytes:
    return msgspec.json.Encoder().encode_lines(replace(event, seq=-1) for event in trace.stored.events).rstrip()


def packed(traces: Iterable[Trace]) -> bytes:
    return _BETWEEN_RUNS.join(map(stored_lines, traces))


def unpacked(recordings: bytes) -> list[Trace]:
    """In stored form."""
    return [Trace.from_lines(lines).stored for lines in recordings.split(_BETWEEN_RUNS) if lines]
