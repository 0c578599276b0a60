"""Read a `.gcda`. The program under test wrote it, so nothing is believed that the notes do not also say."""

import struct
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tracestore.engine.bundles.gcov.notes import ON_TREE, Notes
from tracestore.engine.bundles.gcov.records import ARC_COUNTERS, FUNCTION, PAIR, SUMMARY, damaged

COUNTER_BYTES = 8

_HEAD = struct.Struct("<II12sIi")
"""A function's record, and the tag and length of its counters."""

_END = bytes(4)

# With -fprofile-values, these follow a function's arc counters.
_VALUE_COUNTERS = range(ARC_COUNTERS + (1 << 17), ARC_COUNTERS + (8 << 17), 1 << 17)

Integers = NDArray[np.int64]


class CounterReader:
    """Copies one object's counters to their place, from `start` up to `stop`, in a buffer for the whole program.

    The notes fix every byte of a function's head, so one look-up both checks it and says where its counters go.
    """

    def __init__(self, name: str, notes: Notes, start: int) -> None:
        self._name, self._layout, self._header = name, notes.layout, b"adcg" + notes.version_and_stamp
        self._places: dict[bytes, tuple[int, int]] = {}
        self.start = self.stop = start
        unit = notes.layout.unit_bytes
        for function in notes.functions:
            size = COUNTER_BYTES * sum(not flags & ON_TREE for _, _, flags in function.arcs)
            # Counters that are all zero are left out, and their length is negated.
            for length, stored in ((-size // unit, 0), (size // unit, size)):
                head = _HEAD.pack(FUNCTION, 12 // unit, function.identity, ARC_COUNTERS, length)
                self._places[head] = self.stop, stored
            self.stop += size
        self._latest: tuple[bytes | None, bytes] = None, b""

    def read(self, data: bytes, counters: memoryview) -> None:
        latest, copied = self._latest  # Most of a program's objects do the same in one case as in the last.
        if data == latest:
            counters[self.start : self.stop] = copied
        else:
            self._parse(data, counters)
            self._latest = data, bytes(counters[self.start : self.stop])

    def _parse(self, data: bytes, counters: memoryview) -> None:
        if not data.startswith(self._header):
            raise self._wrong_header(data)
        at, last, previous = self._layout.header_bytes, len(data) - len(_END), -1
        find, head_bytes = self._places.get, _HEAD.size
        while at < last:
            body = at + head_bytes
            found = find(data[at:body])
            if found is None:
                at = self._skip(data, at)
                continue
            place, size = found
            if place <= previous:
                raise damaged(self._name, at, "a function is repeated or out of order")
            at, previous = body + size, place
            if size and at <= last:
                counters[place : place + size] = data[body:at]
        if at != last or not data.endswith(_END):
            raise damaged(self._name, len(data), "the file is cut short")

    def _skip(self, data: bytes, at: int) -> int:
        """Step over a record that holds no arc counters."""
        if at + PAIR.size > len(data):
            raise damaged(self._name, len(data), "the file is cut short")
        tag, length = struct.unpack_from("<Ii", data, at)
        size = length * self._layout.unit_bytes
        # An empty function record stands for an inline function whose copy in another object was linked.
        if (tag, size) in ((SUMMARY, 8), (FUNCTION, 0)) or tag in _VALUE_COUNTERS:
            return at + PAIR.size + max(size, 0)
        if tag != FUNCTION:
            raise damaged(self._name, at, f"no record with the tag {tag:#010x} and that length belongs here")
        if at + _HEAD.size > len(data):
            raise damaged(self._name, len(data), "the file is cut short")
        raise damaged(self._name, at, "a function's number, checksums or count of arcs are not those in the .gcno")

    def _wrong_header(self, data: bytes) -> Exception:
        if self._header.startswith(data):
            return damaged(self._name, len(data), "the file is cut short")
        if data[:4] != self._header[:4]:
            return damaged(self._name, 0, "it does not start as a .gcda does")
        byte, part = (4, "version") if data[4:8] != self._header[4:8] else (8, "stamp")
        cause = f"its {part} is not that of the .gcno, so the binary and the notes come from different compilations"
        return damaged(self._name, byte, f"{cause}. Make the build again.")


def integers(values: Iterable[int]) -> Integers:
    return np.fromiter(values, np.int64)
