"""Read lines as they are appended, from every segment at once. Writers never know of it.

Memory is one frame for each segment that is being read. An open frame is inflated again each time that it has grown.
"""

import contextlib
import heapq
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from tracestore.files.locks import is_abandoned
from tracestore.log.layout import OPEN_SUFFIX, SEGMENTS, list_segments
from tracestore.log.reader import Problem, SegmentGone, SegmentScan
from tracestore.log.runs import Envelope, envelopes, run_spans

# The coarsest file systems keep times to two seconds.
_FILE_TIME_SLACK_US = 2_000_000

Loss = Literal["died", "closed"]
"""How a writer left a segment: its process was killed, or it sealed the segment."""


class Arrival(NamedTuple):
    """A line that has been appended to a segment."""

    envelope: Envelope
    text: bytes
    segment: str


class Cursor:
    """A place in one segment."""

    def __init__(self, store: Path, segment_id: str, on_damage: Callable[[Problem], None]) -> None:
        self.path = store / SEGMENTS / (segment_id + OPEN_SUFFIX)
        """Its name while it is open."""
        self.size: int | None = -1
        """The size of that file when it was last read to its end."""
        self.waiting: deque[Arrival] = deque()
        self.is_over = False
        self._scan = SegmentScan(store, segment_id)
        self._tail_bytes = 0
        self._damaged_at = -1
        self._on_damage = on_damage

    def arrivals(self, until: float) -> Iterator[Arrival]:
        """What the last call held back, and then the new lines up to the first with a clock past `until`."""
        while self.waiting:
            yield self.waiting.popleft()
        while self._load_frame():
            while self.waiting:
                if self.waiting[0].envelope.clock > until:
                    return
                yield self.waiting.popleft()

    def _load_frame(self) -> bool:
        """Queue the next frame's lines, if any.

        No file stays open between frames: there may be thousands of cursors.
        """
        size, scan = _size(self.path), self._scan
        if self.is_over or size == self.size:
            return False
        offset = scan.offset
        try:
            frame = next(scan.frames(), None)
        except SegmentGone:  # What it held is in the segment that replaced it.
            self.is_over = True
            return False
        if frame is not None:
            start = self._tail_bytes if frame.offset == offset else 0
            self._tail_bytes = 0 if frame.linked else len(frame.lines)
            try:
                self._queue(frame.lines[start:])
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, ValueError):
                for _, span in run_spans(scan, frame, start):
                    self._queue(frame.lines[span.start : span.stop])
        if frame is None or not frame.linked:
            self.size, self.is_over = size, scan.sealed or size is None
        for problem in scan.problems:
            if problem.offset > self._damaged_at:
                self._damaged_at = problem.offset
                self._on_damage(problem)
        scan.problems.clear()
        return frame is not None

    def _queue(self, lines: bytes) -> None:
        pairs = zip(envelopes(lines), lines.split(b"\n")[:-1], strict=True)
        self.waiting += [Arrival(envelope, text, self._scan.segment_id) for envelope, text in pairs]


class LogTail:
    """Follows a store's new lines. It gives a line again if a rewrite copies it. The store need not exist yet."""

    def __init__(self, store: Path, since_us: int, on_damage: Callable[[Problem], None]) -> None:
        """A segment is read from its start, if its writer is alive or it has changed since `since_us`."""
        self._store = store
        self._on_damage = on_damage
        self._cursors: dict[str, Cursor] = {}
        self._listed = list_segments(store)
        self._folder_changed_us: int | None = None
        for segment_id, name in self._listed.items():
            path = store / SEGMENTS / name
            is_recent = _changed_us(path) >= since_us - _FILE_TIME_SLACK_US
            if is_recent or name.endswith(OPEN_SUFFIX):
                cursor = self._cursors[segment_id] = Cursor(store, segment_id, on_damage)
                if not is_recent and is_abandoned(path):  # Until it grows: a lock may not show across machines.
                    cursor.size = _size(path)

    def poll(self) -> Iterator[Arrival]:
        """The new lines, in order of clock.

        A line that is written during a poll waits for the next, since its cause may be in a segment already read.
        """
        now_us = time.time_ns() // 1000
        self._find_segments(now_us)
        new = [cursor.arrivals(now_us) for cursor in self._cursors.values()]
        yield from heapq.merge(*new, key=lambda arrival: arrival.envelope.clock)
        self._cursors = {key: cursor for key, cursor in self._cursors.items() if cursor.waiting or not cursor.is_over}

    def loss(self, segment_id: str) -> Loss | None:
        """Whether a segment will never have another line, and all that it has were given."""
        if (cursor := self._cursors.get(segment_id)) is None:
            return "closed"
        is_dead = not cursor.waiting and is_abandoned(cursor.path) and _size(cursor.path) == cursor.size
        return "died" if is_dead else None

    def _find_segments(self, now_us: int) -> None:
        changed_us = _changed_us(self._store / SEGMENTS)
        if changed_us == self._folder_changed_us:
            return
        self._folder_changed_us = changed_us if abs(now_us - changed_us) > _FILE_TIME_SLACK_US else None
        earlier, self._listed = self._listed, list_segments(self._store)
        for segment_id in self._listed:
            if segment_id not in earlier:
                self._cursors.setdefault(segment_id, Cursor(self._store, segment_id, self._on_damage))


def live_lines(store: Path) -> Iterator[Arrival]:
    """All that the writers who are still alive have in their open segments."""
    for segment_id, name in list_segments(store).items():
        if name.endswith(OPEN_SUFFIX) and not is_abandoned(store / SEGMENTS / name):
            yield from Cursor(store, segment_id, lambda problem: None).arrivals(float("inf"))


def _size(path: Path) -> int | None:
    with contextlib.suppress(OSError):
        return path.stat().st_size
    return None


def _changed_us(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.stat().st_mtime_ns // 1000
    return 0
