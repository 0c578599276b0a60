"""Put one name for another in text, and in a model's reply as it streams."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from itertools import accumulate, pairwise
from operator import getitem
from typing import Any

from tracestore.dialects import Dialect, sse
from tracestore.dialects.framing import Framing
from tracestore.dialects.neutral import Path
from tracestore.engine.support.coding_agents.profile import Handle
from tracestore.recording.chunks import model_text

_WORD = re.compile(r"\w+")
_NUMBERS = re.compile(r"\d+(?: \d+)*")


class Renaming:
    """A set of names, each with the one to put in its place."""

    def __init__(self, names: Mapping[tuple[Handle, str], str]) -> None:
        """`names` gives, for a name of some kind, the one to put in its place."""
        self._names = {key: other for key, other in names.items() if key[1] != other}
        self._anywhere = {name: other for (handle, name), other in self._names.items() if not handle.quoted}
        self._places = [(kind, place) for kind in dict.fromkeys(kind for kind, _ in names) for place in kind.quoted]

    def __bool__(self) -> bool:
        return bool(self._names)

    def of_bytes(self, data: bytes) -> bytes:
        return self.of_pieces([data.decode(errors="surrogateescape")])[0].encode(errors="surrogateescape")

    def of_pieces(self, pieces: list[str]) -> list[str]:
        """The pieces of one text. A name that is split among them goes whole into the one where it starts."""
        text = "".join(pieces)
        if not (found := sorted(self._found(text))):
            return pieces
        renamed, done = [], 0
        for low, high in pairwise([0, *accumulate(map(len, pieces))]):
            parts, done = [], max(done, low)
            for start, end, other in found:
                if done <= start < high:
                    parts += [text[done:start], other]
                    done = end
            renamed.append("".join([*parts, text[done:high]]))
        return renamed

    def of_stream(self, dialect: Dialect, framing: Framing, stream: Iterable[bytes]) -> Iterator[bytes]:
        """The stream, renamed. Events that hold pieces of a text wait for its end."""
        held: list[tuple[Any, Path]] = []
        for event in _events(framing, stream):
            path = model_text(dialect, event)
            if path == () and (isinstance(event, dict) or event.startswith(":")):  # It keeps the connection alive.
                yield framing.to_bytes(event)
            elif path and isinstance(_holder(event, path).get(path[-1]), str):
                held.append((event, path))
            else:
                yield self._released(framing, held, event)
        yield self._released(framing, held, "")

    def _released(self, framing: Framing, held: list[tuple[Any, Path]], following: Any) -> bytes:
        """The events that were held, which it empties, and the one after them."""
        # A whole call may be in the same event as a piece, which is taken out so that it is not renamed twice.
        texts = self.of_pieces([_holder(event, path).pop(path[-1]) for event, path in held])
        data = []
        for (event, path), text in zip(held, texts, strict=True):
            renamed = self._of_event(event)
            _holder(renamed, path)[path[-1]] = text
            data.append(framing.to_bytes(renamed))
        held.clear()
        return b"".join([*data, framing.to_bytes(self._of_event(following))])

    def _of_event(self, event: Any) -> Any:
        if isinstance(event, str):
            return self.of_pieces([event])[0]
        return sse.read_json(self.of_bytes(sse.write_json(event)))

    def _found(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Where each name starts and ends, and what takes its place."""
        if self._anywhere:
            for match in re.finditer("|".join(map(re.escape, sorted(self._anywhere, key=len, reverse=True))), text):
                yield match.start(), match.end(), self._anywhere[match[0]]
        for handle, place in self._places:
            for match in re.finditer(place, text):
                for row in (_NUMBERS if handle.is_sorted else _WORD).finditer(text, *match.span(1)):
                    others = [self._names.get((handle, name), name) for name in row[0].split()]
                    yield row.start(), row.end(), " ".join(sorted(others, key=lambda name: (len(name), name)))


def _events(framing: Framing, stream: Iterable[bytes]) -> Iterator[Any]:
    splitter = framing.splitter()
    for data in stream:
        yield from splitter.add(data)
    yield from splitter.rest()


def _holder(event: Any, path: Path) -> dict[Any, Any]:
    """The object in which a path ends. It is empty if the event has none there."""
    with contextlib.suppress(LookupError, TypeError):
        if isinstance(holder := reduce(getitem, path[:-1], event), dict):
            return holder
    return {}
