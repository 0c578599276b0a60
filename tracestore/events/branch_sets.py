"""Sets of branches, stored small. In memory a set is an integer, whose bit i stands for the universe's branch i.

A generator's cases are much alike, so each is stored as its difference from one of a few recent sets.
"""

import base64
import hashlib

import zstandard

from tracestore.errors import StoreError
from tracestore.events.vocabulary import BranchSet, CaseRan

WINDOW = 32
"""How many sets a reader keeps. A case's base is among this many that were last logged or used."""

# A case becomes a base when it differs from every other in more than this share of its branches.
_NOVELTY = 0.125
_SET_BYTES_MAX = 16 << 20


def packed(bits: int) -> str:
    return base64.b64encode(zstandard.compress(bits.to_bytes((bits.bit_length() + 7) // 8, "little"), 1)).decode()


def unpacked(text: str | None) -> int:
    if not text:
        return 0
    try:
        frame = base64.b64decode(text)
        if not 0 <= zstandard.frame_content_size(frame) <= _SET_BYTES_MAX:
            raise ValueError("it is too large")
        return int.from_bytes(zstandard.decompress(frame), "little")
    except (ValueError, zstandard.ZstdError) as error:
        raise StoreError(f"a set of branches in the log cannot be read: {error}") from None


def members(bits: int) -> list[int]:
    """The places of a set's branches in the universe."""
    import numpy as np

    octets = np.frombuffer(bits.to_bytes((bits.bit_length() + 7) // 8, "little"), np.uint8)
    places: list[int] = np.flatnonzero(np.unpackbits(octets, bitorder="little")).tolist()
    return places


class RecentSets:
    """The window, as a writer and as a reader keeps it."""

    def __init__(self) -> None:
        self._sets: dict[str, int] = {}

    def pack(self, bits: int) -> tuple[BranchSet | None, str, str | None]:
        """The event to log first, if any, and the case's `base` and `flips`."""
        distances = (((bits ^ base).bit_count(), set_id) for set_id, base in self._sets.items())
        distance, set_id = min(distances, default=(0, ""))
        if set_id and distance <= _NOVELTY * bits.bit_count():
            flips = bits ^ self._use(set_id)
            return None, set_id, packed(flips) if flips else None
        text = packed(bits)
        event = BranchSet(set_id=hashlib.sha256(text.encode()).hexdigest()[:16], bits=text)
        self.add(event)
        return event, event.set_id, None

    def add(self, event: BranchSet) -> None:
        self._sets.pop(event.set_id, None)
        self._sets[event.set_id] = unpacked(event.bits)
        if len(self._sets) > WINDOW:
            del self._sets[next(iter(self._sets))]

    def base_of(self, case: CaseRan) -> int:
        if case.base is not None and case.base not in self._sets:
            raise StoreError(f"the branches of the case {case.case_id!r} are missing from the log")
        return 0 if case.base is None else self._use(case.base)

    def _use(self, set_id: str) -> int:
        self._sets[set_id] = self._sets.pop(set_id)
        return self._sets[set_id]
