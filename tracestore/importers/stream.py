"""Read JSON a record at a time, knowing each one's line.

The standard parser is used because real files hold NaN, huge integers and lone surrogates, which the streaming
libraries refuse or change.
"""

import contextlib
import json
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from tracestore.errors import InputError, LimitError
from tracestore.files.parsing import check_json, check_json_bytes, json_marks
from tracestore.files.reading import decoded, text_pieces
from tracestore.limits import DEPTH_MAX, EVENT_BYTES_MAX, ITEMS_MAX, MIB
from tracestore.values import TAG, Plain, encode

# Files that were joined with `cat` have a BOM in the middle.
_SPACE = re.compile("[ \t\r\n\ufeff]*")

# An error this close to the end of what has been read may only be a literal or an escape that is not all there yet.
_TOKEN_CHARS_MAX = 16

_parse = json.JSONDecoder().raw_decode


class JsonStream:
    """A reader of JSON that holds only the value at hand in memory."""

    def __init__(self, source: Path | Iterator[str]) -> None:
        pieces = text_pieces(source) if isinstance(source, Path) else source
        self._pieces = (piece[start : start + MIB] for piece in pieces for start in range(0, len(piece), MIB))
        self._text = ""
        self._position = 0
        self._counted = 0
        self._lines = 1
        self._failure: InputError | None = None
        self.line = 1
        """Where the latest value starts."""

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            self._position = _SPACE.match(self._text, self._position).end()  # type: ignore[union-attr]
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def value(self) -> Any:
        self.peek()
        self.line = self._line_at(self._position)
        while True:
            try:
                value, stop = _parse(self._text, self._position)
            except json.JSONDecodeError as error:
                at_end = error.msg.startswith("Unterminated") or error.pos >= len(self._text) - _TOKEN_CHARS_MAX
                if at_end and self._read_more():
                    continue
                raise self._syntax_error(error) from None
            except RecursionError:
                raise LimitError(f"the JSON is nested more than {DEPTH_MAX} levels deep", line=self.line) from None
            except ValueError:
                raise LimitError("a number has more than 4,300 digits", line=self.line) from None
            # A number at the very end may go on in the next piece.
            if isinstance(value, int | float) and stop > len(self._text) - _TOKEN_CHARS_MAX:
                length = stop - self._position
                if self._read_more():
                    continue
                stop = self._position + length
            self._position = stop
            return value

    def records(self) -> Iterator[Any]:
        """The values of a JSON Lines file, or the items of a file that is an array."""
        while next_char := self.peek():
            if next_char == "[":
                yield from self.items()
            else:
                yield self.value()

    def items(self) -> Iterator[Any]:
        """The items of the array that comes next."""
        for _ in self.entries():
            yield self.value()

    def entries(self) -> Iterator[None]:
        """Stop before each item of the array that comes next. The caller reads it before going on."""
        return self._entries("[", "]")

    def keys(self) -> Iterator[str]:
        """The keys of the object that comes next. The caller reads each one's value before going on."""
        for _ in self._entries("{", "}"):
            if self.peek() != '"':
                raise self._unexpected("a quoted key")
            key = self.value()
            self._take(":")
            yield key

    def fields(self, *, without: str) -> dict[str, Any]:
        """The object that comes next, but for one array, which may be too large for memory."""
        fields = {}
        for key in self.keys():
            if key != without or self.peek() != "[":
                fields[key] = self.value()
            else:
                deque(self.items(), maxlen=0)
        return fields

    def only_value(self) -> Any:
        value = self.value()
        self.require_end("the first JSON value")
        return value

    def require_end(self, after: str) -> None:
        """Raise if anything is left to read. `after` names what has been read."""
        if self.peek():
            self.value()
            raise InputError(f"there is more after {after}", line=self.line)

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() == closing:
            self._take(closing)
            return
        yield
        while self._take("," + closing) == ",":
            yield

    def _take(self, expected: str) -> str:
        if not (found := self.peek()) or found not in expected:
            raise self._unexpected(" or ".join(map(repr, expected)))
        self._position += 1
        return found

    def _unexpected(self, expected: str) -> InputError:
        found = self.peek()
        cause = (
            f"invalid JSON: expected {expected}, not {found!r}"
            if found
            else "the file is truncated: its JSON is not closed"
        )
        return InputError(cause, line=self._line_at(self._position))

    def _syntax_error(self, error: json.JSONDecodeError) -> InputError:
        position = min(error.pos, len(self._text))
        if error.msg.startswith("Unterminated") or not self._text[position:].strip():
            position = max(len(self._text.rstrip()), self._position)
            return InputError("the file is truncated: its JSON is not closed", line=self._line_at(position))
        first_line, newline, later = self._text[self._position : position + 1].partition("\n")
        if newline and later.lstrip("\r\n").startswith("{") and len(first_line) > 2:  # JSON Lines, and a line is cut.
            return InputError("the line is truncated: its JSON is not closed", line=self.line)
        line = self._line_at(position)
        within = f" (in the record that starts on line {self.line})" if line != self.line else ""
        near = self._text[position : position + 20].split("\n")[0]
        return InputError(f"invalid JSON: {error.msg.removesuffix(' at')} at {near!r}{within}", line=line)

    def _line_at(self, position: int) -> int:
        self._lines += self._text.count("\n", self._counted, position)
        self._counted = max(position, self._counted)
        return self._lines

    def _read_more(self) -> bool:
        """Drop what has been consumed, and at least double the rest, so that a long record is parsed few times."""
        held = len(self._text) - self._position
        if held > EVENT_BYTES_MAX:
            raise LimitError(f"a record is over the limit of {EVENT_BYTES_MAX // MIB} MiB", line=self.line)
        pieces, size, room = [], 0, self._room_for_values(held)
        try:
            while size <= held and held + size <= EVENT_BYTES_MAX and (piece := next(self._pieces, None)) is not None:
                pieces.append(piece)
                size += len(piece)
                if room is not None and (room := room - json_marks(piece)) < 0:
                    break
        except InputError as error:
            self._failure = error  # It is raised once the text before it has been used up.
        if not size:
            if self._failure is not None:
                raise InputError(self._failure.cause, line=self._line_at(len(self._text)))
            return False
        self._line_at(self._position)
        self._text = "".join([self._text[self._position :], *pieces])
        self._position = self._counted = 0
        return True

    def _room_for_values(self, held: int) -> int | None:
        """How many values may be read before the record at hand is counted again. None if it is too short to matter."""
        if held < ITEMS_MAX // 4:
            return None
        try:
            return max(check_json(self._text[self._position :]), ITEMS_MAX // 10)
        except LimitError:
            raise LimitError(f"a record holds more than {ITEMS_MAX:,} values", line=self.line) from None


def plain_json(data: bytes) -> Plain:
    check_json_bytes(data)
    try:
        return plain(msgspec.json.decode(data))
    except (msgspec.DecodeError, UnicodeError, RecursionError):  # The slow way takes more, and says what is wrong.
        return plain(JsonStream(decoded([data])).only_value())


def plain(parsed: Any) -> Plain:
    """The plain form of parsed JSON. That is nearly always the value itself, and looking is quicker than copying."""
    level = [parsed]
    for _ in range(DEPTH_MAX):
        inner: list[Any] = []
        for item in level:
            if (kind := type(item)) is str:
                continue
            if kind is dict and TAG not in item:
                inner += item.values()
            elif kind is list:
                inner += item
            elif kind is dict or (item and not -1e300 < item < 1e300):
                return encode(parsed)
        if not (level := inner):
            with contextlib.suppress(UnicodeEncodeError):  # A lone surrogate.
                msgspec.json.encode(parsed)
                return parsed
            break
    return encode(parsed)
