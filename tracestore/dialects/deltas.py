"""What every dialect needs to put a stream's deltas together, in time that is linear in the stream's length."""

from typing import Any


class Texts:
    """Fields whose text arrives in pieces. Each is joined once, since adding to a string copies it."""

    def __init__(self) -> None:
        self._fields: dict[tuple[int, Any], tuple[Any, list[str]]] = {}

    def extend(self, holder: Any, key: Any, piece: Any) -> None:
        """Add to the text at `holder[key]`. The holder does not show it until `finish`."""
        if not isinstance(piece, str):
            return
        if (field := self._fields.get((id(holder), key))) is None:
            start = holder.get(key) if isinstance(holder, dict) else holder[key]
            holder[key] = start = start if isinstance(start, str) else ""
            field = self._fields[id(holder), key] = (holder, [start])
        if piece:
            field[1].append(piece)

    def last_piece(self, holder: Any, key: Any) -> str:
        field = self._fields.get((id(holder), key))
        return field[1][-1] if field else ""

    def take(self, holder: Any, key: Any) -> Any:
        """Join one field now, and return its value."""
        if field := self._fields.pop((id(holder), key), None):
            holder[key] = "".join(field[1])
        return holder.get(key)

    def finish(self) -> None:
        for (_, key), (holder, pieces) in self._fields.items():
            holder[key] = "".join(pieces)
        self._fields.clear()


def position(index: Any) -> int:
    """The `index` of a choice, a block or an item. Servers leave out a zero."""
    return index if type(index) is int else 0


def in_order(numbered: dict[int, Any]) -> list[Any]:
    return [numbered[index] for index in sorted(numbered)]
