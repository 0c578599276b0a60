"""Check every stored byte of a log against its hash chain. The index plays no part."""

from collections import defaultdict
from pathlib import Path

import msgspec

from tracestore.log.layout import list_segments
from tracestore.log.reader import Problem, SegmentScan
from tracestore.log.runs import envelopes, run_spans


class Verification(msgspec.Struct, frozen=True):
    """What checking a log found."""

    segments: int
    events: int
    problems: list[Problem]
    unsealed: list[str]
    """Segments whose writer is still running or was killed. No hash covers their last frame."""
    runs_with_lost_events: list[str]
    """Runs with a gap in a writer's count: from damage, a write that failed, or a missing segment."""

    @property
    def ok(self) -> bool:
        return not self.problems


def verify(store: Path) -> Verification:
    segments = list_segments(store)
    events, problems, unsealed = 0, [], []
    counters: defaultdict[tuple[str, str], _WriterCount] = defaultdict(_WriterCount)
    for segment_id in segments:
        scan = SegmentScan(store, segment_id)
        for frame in scan.frames():
            for _, span in run_spans(scan, frame):
                for event in envelopes(frame.lines[span.start : span.stop]):
                    counters[event.run_id, event.writer].see(event.n)
                    events += 1
        problems += scan.problems
        if not scan.sealed and not scan.problems:
            unsealed.append(segment_id)
    gaps = sorted({run_id for (run_id, _), counter in counters.items() if counter.ahead})
    return Verification(len(segments), events, problems, unsealed, gaps)


class _WriterCount(msgspec.Struct):
    """Follows one writer's `n`, whatever the order of its segments."""

    expected: int = 0
    ahead: set[int] | None = None

    def see(self, n: int) -> None:
        if n > self.expected:
            self.ahead = self.ahead or set()
            self.ahead.add(n)
        elif n == self.expected:
            self.expected += 1
            while self.ahead and self.expected in self.ahead:
                self.ahead.remove(self.expected)
                self.expected += 1
