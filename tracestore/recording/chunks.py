"""Turn a stream's items into events. Text is scanned joined, since a credential may arrive in pieces.

So the items that hold the last, unfinished word wait for the rest of it, and all before them are logged at once.
"""

import re
from collections.abc import Callable
from functools import reduce
from itertools import accumulate
from operator import getitem
from typing import TYPE_CHECKING, Any, NamedTuple

from tracestore.dialects.neutral import Dialect, Path
from tracestore.events import Chunk
from tracestore.events.patches import common_length
from tracestore.values import Plain, decode, encode

if TYPE_CHECKING:
    from tracestore.values.redaction import Redactor

_TEXT_FIELDS = ("delta", "text", "content", "chunk", "token")

# Text that has been logged still matters, since "Bearer " makes a secret of what follows.
_CONTEXT_CHARS = 200
_WORD_CHARS_MAX = 4096  # No credential is longer.
_HELD_EAGERLY_MAX = 64
_LEADING_WORD = re.compile(r"[!-~]*")


Locate = Callable[[Any], Path | None]
"""Where an item holds its text. An empty path says that it holds none, and that the text goes on after it."""


def text_field(item: Any) -> Path | None:
    return next(((key,) for key in _TEXT_FIELDS if type(item.get(key)) is str), None) if type(item) is dict else None


def model_text(dialect: Dialect, event: Any) -> Path | None:
    if not isinstance(event, dict) or not isinstance(data := event.get("data"), dict) or data.get("type") == "ping":
        return ()
    return (path := dialect.streaming.text_at(data)) and ("data", *path)


def _with_text(holder: Any, path: Path, text: str) -> Any:
    changed = holder.copy()
    changed[path[0]] = _with_text(holder[path[0]], path[1:], text) if path[1:] else text
    return changed


class _TextPiece(NamedTuple):
    """An item that holds a piece of the text."""

    text: str
    plain: Plain
    """The item's plain form, which is a copy, since the caller may change its own."""
    path: Path = ()

    def saying(self, text: str) -> Plain:
        if text == self.text:
            return self.plain
        if type(item := decode(self.plain)) is bytes:
            return encode(text.encode("latin-1", "replace"))
        return encode(_with_text(item, self.path, text) if self.path else text if type(item) is str else item)


def _piece(item: Any, locate: Locate) -> _TextPiece | None:
    if (path := locate(item)) is not None:
        try:
            if type(text := reduce(getitem, path, item) if path else "") is str:
                return _TextPiece(text, encode(item), path)
        except (LookupError, TypeError):
            pass
    if type(item) is bytes:  # Latin-1 keeps them as they are.
        return _TextPiece(item.decode("latin-1"), encode(item))
    return _TextPiece(item, encode(item)) if type(item) is str else None


def joined_text(items: list[Any], locate: Locate) -> str:
    return "".join(piece.text for item in items if (piece := _piece(item, locate)))


class Chunker:
    """Turns one stream's items into `Chunk` events, holding back those that may be the start of a credential."""

    def __init__(self, call_id: str, redactor: "Redactor | None", locate: Locate = text_field) -> None:
        self._call_id = call_id
        self._redactor = redactor
        self._locate = locate
        self._held: list[_TextPiece] = []
        self._new = 0
        """How many items have come since the held ones were looked at."""
        self._context = ""

    def add(self, *items: Any, are_last: bool = False) -> list[Chunk]:
        """The events that can be logged now that `items` have come. Many at once cost far less than one by one."""
        chunks: list[Chunk] = []
        for item in items:
            if self._redactor is None or (piece := _piece(item, self._locate)) is None:
                chunks += [*self.flush(), Chunk(call_id=self._call_id, value=encode(item))]
                self._context = ""
            else:
                self._held.append(piece)
                self._new += 1
        return chunks + (self.flush() if are_last else self._settled())

    def _settled(self) -> list[Chunk]:
        # A very long word would be joined again for each item. Look once in a while, and then it can be cut.
        if self._redactor is None or not self._held or len(self._held) > _HELD_EAGERLY_MAX > self._new:
            return []
        self._new = 0
        text = "".join(piece.text for piece in self._held)
        word = _LEADING_WORD.match(text[: -_WORD_CHARS_MAX - 1 : -1])
        settled = len(text) - max(word.end() if word else 0, self._redactor.unfinished(self._context + text))
        count = sum(end <= settled for end in accumulate(len(piece.text) for piece in self._held))
        if not count:
            return []
        # The cut must not run through a secret, nor come where one that runs over spaces and lines may go on.
        head, whole = self._scrub("".join(piece.text for piece in self._held[:count])), self._scrub(text)
        goes_on = whole.endswith("]") and not text.endswith("]")
        return self._release(count) if whole.startswith(head) and not goes_on else []

    def flush(self) -> list[Chunk]:
        return self._release(len(self._held)) if self._held else []

    def _release(self, count: int) -> list[Chunk]:
        pieces, self._held = self._held[:count], self._held[count:]
        texts = [piece.text for piece in pieces]
        scrubbed = self._scrub("".join(texts), is_settled=True)
        self._context = (self._context + scrubbed)[-_CONTEXT_CHARS:]
        return [
            Chunk(
                call_id=self._call_id,
                value=piece.saying(text),
                redacted=["value"] if text != piece.text else None,
            )
            for piece, text in zip(pieces, _recut(scrubbed, texts), strict=True)
        ]

    def _scrub(self, text: str, *, is_settled: bool = False) -> str:
        """`text` without credentials, given what came before it. Until it is settled, it may end in half a secret."""
        assert self._redactor is not None
        self._redactor.follow_environment()
        redactor = self._redactor if is_settled else self._redactor.without_learning()
        for context in (self._context, ""):
            scrubbed: str = decode(redactor.scrub(encode(context + text), "value", []))
            if scrubbed.startswith(context):
                break
        return scrubbed[len(context) :]


def _recut(scrubbed: str, pieces: list[str]) -> list[str]:
    """Cut `scrubbed` where `pieces` were cut. All that changed goes into the piece where the change begins."""
    if scrubbed == (joined := "".join(pieces)):
        return pieces
    same_start = common_length(joined, scrubbed)
    same_end = common_length(joined[same_start:][::-1], scrubbed[same_start:][::-1])
    ends = [
        end if end <= same_start and end < len(joined) else len(scrubbed) - min(len(joined) - end, same_end)
        for end in accumulate(map(len, pieces))
    ]
    return [scrubbed[start:end] for start, end in zip([0, *ends], ends, strict=False)]
