"""KLEE's `.ktest` file: the command line that it was given, and the bytes that it chose for each symbolic object."""

from typing import NamedTuple

from tracestore.engine.bundles.adapters.adapter import Inexpressible

_MAGICS = (b"KTEST", b"BOUT\n")


class KTest(NamedTuple):
    arguments: list[bytes]
    objects: list[tuple[str, bytes]]


class _Cursor:
    def __init__(self, data: bytes) -> None:
        self._data, self._place = data, 0

    def take(self, size: int) -> bytes:
        start, self._place = self._place, self._place + size
        if self._place > len(self._data):
            raise Inexpressible(f"it is cut short: {size:,} bytes are due at byte {start:,}, of {len(self._data):,}")
        return self._data[start : self._place]

    def number(self) -> int:
        return int.from_bytes(self.take(4), "big")

    def string(self) -> bytes:
        return self.take(self.number())


def read_ktest(data: bytes) -> KTest:
    if not data.startswith(_MAGICS):
        raise Inexpressible("it does not start as a KLEE test does")
    cursor = _Cursor(data)
    cursor.take(len(_MAGICS[0]))
    if not 1 <= (version := cursor.number()) <= 3:
        raise Inexpressible(f"it has version {version}, and only 1 to 3 are read")
    arguments = [cursor.string() for _ in range(cursor.number())]
    if version >= 2:
        cursor.take(8)  # Two counts of symbolic arguments, which the command line also gives.
    objects = [(cursor.string().decode(errors="replace"), cursor.string()) for _ in range(cursor.number())]
    return KTest(arguments, objects)
