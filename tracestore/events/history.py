"""Store each part of a run's model requests once, and give whole requests back.

A request resends the conversation and the tool schemas. Here a top-level field that an earlier request already
holds is named in `same`. A list that grew or changed is named in `spliced`, and stored as pieces:

    {"from": call_id, "start": 0, "stop": 8}    items of the same field of an earlier request
    {"items": [...]}                            new items

Packing costs time in proportion to the request, and bytes in proportion to what is new in it. Restoring requests in
order costs as much as their size. Restoring them in random order walks the chain each time, which is quadratic.
"""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import is_
from typing import Any

import msgspec

from tracestore.errors import Unknown
from tracestore.events.vocabulary import ModelCalled
from tracestore.values import TAG, Plain

# A reference is no shorter than a value below this size.
_SHARED_BYTES_MIN = 64
_LISTS_CACHED_MAX = 16
_SHORT_COPY_ITEMS_MAX = 32
# A longer item is known by its digest, so that the packer is not a second copy of the conversation.
_KEPT_BYTES_MAX = 1024

Scrub = Callable[..., Plain]
"""A function that takes a value, its path and optionally its field's name, and gives it back without credentials."""

_encode = msgspec.json.Encoder().encode


def copied(call_id: str, start: int, stop: int) -> Plain:
    return {"from": call_id, "start": start, "stop": stop}


def added(items: list[Plain]) -> Plain:
    return {"items": items}


@dataclass(slots=True)
class _Thread:
    """A list that requests have sent, as it was last sent. One that only grows stays the same thread."""

    call_id: str
    items: list[int]
    values: list[Plain]


class HistoryPacker:
    """Packs the requests of one writer in one run. Discard it if a packed event does not reach the log."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._holders: dict[tuple[str, int], str] = {}
        self._latest: dict[str, dict[int, tuple[_Thread, int]]] = {}
        self._previous: dict[str, _Thread] = {}

    def pack(self, event: ModelCalled) -> ModelCalled:
        if type(event.request) is not dict or TAG in event.request:
            return event
        request, same, spliced = dict(event.request), {}, []
        for key, value in event.request.items():
            if type(value) is list and value:
                pieces = self._splice(event.call_id, key, value)
                if isinstance(pieces, str):
                    same[key], request[key] = pieces, None
                elif len(pieces) > 1 or "from" in pieces[0]:
                    request[key] = pieces
                    spliced.append(key)
            elif len(encoded := _encode(value)) >= _SHARED_BYTES_MIN:
                holder = self._holders.setdefault((key, self._number(encoded)), event.call_id)
                if holder != event.call_id:
                    same[key], request[key] = holder, None
        return msgspec.structs.replace(event, request=request, same=same or None, spliced=spliced or None)

    def _number(self, encoded: bytes) -> int:
        key = encoded if len(encoded) <= _KEPT_BYTES_MAX else hashlib.sha256(encoded).digest()
        return self._numbers.setdefault(key, len(self._numbers))

    def _splice(self, call_id: str, key: str, values: list[Plain]) -> list[Plain] | str:
        """The pieces that make `values`, or the id of the call that holds exactly this list."""
        thread, latest = self._previous.get(key), self._latest.setdefault(key, {})
        # The very objects that were sent last time need no encoding to be recognised.
        known = thread.items[: len(values)] if thread else []
        if thread and not all(map(is_, values, thread.values)):
            numbers = dict(zip(map(id, thread.values), thread.items, strict=True))
            known = [numbers[id(value)] if id(value) in numbers else self._number(_encode(value)) for value in values]
        items = known + [self._number(_encode(value)) for value in values[len(known) :]]
        if thread and items == thread.items:
            return thread.call_id
        if thread and items[: (start := len(thread.items))] == thread.items:  # The usual case: it has grown.
            pieces = [copied(thread.call_id, 0, start), *_pieces(values, items, start, latest)]
            thread.call_id, thread.items, thread.values = call_id, items, values
        else:
            start, pieces = 0, _pieces(values, items, 0, latest)
            thread = self._previous[key] = _Thread(call_id, items, values)
        # Backwards, so that an item which repeats points at its first place and matches the longest stretch.
        for position in range(len(items) - 1, start - 1, -1):
            if latest.get(items[position], [None])[0] is not thread or latest[items[position]][1] > position:
                latest[items[position]] = (thread, position)
        return pieces


def _pieces(values: list[Plain], items: list[int], start: int, latest: dict[int, tuple[_Thread, int]]) -> list[Plain]:
    """The pieces for `values` from `start` on: each stretch is copied from where its first item was last sent."""
    pieces: list[Plain] = []
    while start < len(items):
        if items[start] not in latest:
            if not pieces or "from" in pieces[-1]:
                pieces.append(added([]))
            pieces[-1]["items"].append(values[start])
            start += 1
            continue
        thread, first = latest[items[start]]
        last = first
        while start < len(items) and last < len(thread.items) and thread.items[last] == items[start]:
            start, last = start + 1, last + 1
        pieces.append(copied(thread.call_id, first, last))
    return pieces


def scrub_packed(event: ModelCalled, scrub: Scrub) -> ModelCalled:
    """Redact what a packed request says, and leave alone the references that hold it together."""
    names = {key: scrub(key, "request") for key in event.request}
    request = {}
    for key, value in event.request.items():
        path = f"request.{names[key]}"
        if key in (event.spliced or ()):
            value = [added(scrub(piece["items"], path, key)) if "items" in piece else piece for piece in value]
        else:
            value = scrub(value, path, key)
        request[names[key]] = value
    same = event.same and {names[key]: call_id for key, call_id in event.same.items()}
    spliced = event.spliced and [names[key] for key in event.spliced]
    return msgspec.structs.replace(event, request=request, same=same, spliced=spliced)


class HistoryUnpacker:
    """Restores the requests of one run. Restored requests share their items, so treat them as read-only."""

    def __init__(self, calls: Mapping[str, ModelCalled]) -> None:
        self._calls = calls
        self._lists: dict[tuple[str, str], list[Any]] = {}
        self._short_copies: dict[tuple[str, str, int, int], list[Any]] = {}
        """An item that is said again is copied from far back, and this spares walking the whole chain each time."""

    def request(self, event: ModelCalled) -> Any:
        if not event.same and not event.spliced:
            return event.request
        return {key: self.field(event, key) for key in event.request}

    def field(self, event: ModelCalled, key: str) -> Any:
        """One top-level field of a request, whole."""
        if event.same and key in event.same:
            event = self._call(event.same[key], event)
        if not event.spliced or key not in event.spliced:
            return event.request[key]
        if (items := self._lists.pop((event.call_id, key), None)) is None:
            items = self.expand(event, key, event.request[key])
        self._lists[event.call_id, key] = items
        if len(self._lists) > _LISTS_CACHED_MAX:
            del self._lists[next(iter(self._lists))]
        return items

    def continuation(self, event: ModelCalled, key: str) -> tuple[str, list[Any]] | None:
        """The earlier call and the new items, if the list is stored as all of that call's list and then those."""
        if event.same and key in event.same:
            return event.same[key], []
        if not event.spliced or key not in event.spliced:
            return None
        first, *rest = event.request[key]
        if first.get("start") != 0 or first["stop"] != _length(self._call(first["from"], event), key):
            return None
        return first["from"], self.expand(event, key, rest)

    def pieces(self, event: ModelCalled, key: str) -> list[Plain] | None:
        """The pieces that a list is stored as, if it builds on earlier requests."""
        if not event.same or key not in event.same:
            return event.request[key] if event.spliced and key in event.spliced else None
        holder = self._call(event.same[key], event)
        return [copied(holder.call_id, 0, _length(holder, key))] if type(holder.request[key]) is list else None

    def _call(self, call_id: str, user: ModelCalled) -> ModelCalled:
        if (call := self._calls.get(call_id)) is None or call.seq >= user.seq:
            raise Unknown(f"the request at event {user.seq} builds on one that is missing from the log")
        return call

    def expand(self, event: ModelCalled, key: str, pieces: list[Plain]) -> list[Any]:
        """The items that some pieces of a request's list stand for."""
        items: list[Any] = []
        for piece in pieces:
            items += (own := self._expand_piece(event, key, piece))
            if "from" in piece and len(own) <= _SHORT_COPY_ITEMS_MAX:
                self._short_copies[piece["from"], key, piece["start"], piece["stop"]] = own
        return items

    def _expand_piece(self, event: ModelCalled, key: str, whole: Plain) -> list[Any]:
        items: list[Any] = []
        stack = [(event, whole)]
        while stack:
            user, piece = stack.pop()
            if "items" in piece:
                items += piece["items"]
                continue
            source, start, stop = self._call(piece["from"], user), piece["start"], piece["stop"]
            if (known := self._lists.get((source.call_id, key))) is not None:
                items += known[start:stop]
            elif (known := self._short_copies.get((source.call_id, key, start, stop))) is not None:
                items += known
            elif source.spliced and key in source.spliced:
                stack += [(source, part) for part in reversed(_cut(source.request[key], start, stop))]
            else:
                items += source.request[key][start:stop]
        return items


def _piece_length(piece: Plain) -> int:
    return len(piece["items"]) if "items" in piece else int(piece["stop"] - piece["start"])


def _length(event: ModelCalled, key: str) -> int:
    stored = event.request[key]
    return sum(map(_piece_length, stored)) if event.spliced and key in event.spliced else len(stored)


def _cut(pieces: list[Plain], start: int, stop: int) -> list[Plain]:
    """The pieces that make items `start` to `stop` of the list that `pieces` make."""
    parts, offset = [], 0
    for piece in pieces:
        length = _piece_length(piece)
        low, high = max(start - offset, 0), min(stop - offset, length)
        if low < high and "items" in piece:
            parts.append(added(piece["items"][low:high]))
        elif low < high:
            parts.append(copied(piece["from"], piece["start"] + low, piece["start"] + high))
        offset += length
    return parts
