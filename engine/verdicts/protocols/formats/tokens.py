"""The words and signs of a protocol's text, each with its place."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from tracestore.errors import InputError
from tracestore.values import printable

NAME = r"[\w*]+(?:[-.][\w*]+)*"
_TOKEN = re.compile(
    rf"""(?P<skipped>\s+|(?:--|\#)[^\n]*|\{{-.*?-\}})
    |(?P<name>{NAME})
    |(?P<quoted>"(?:[^"\\\n]|\\[^\n])*")
    |(?P<sign>->|<-|\[\]|\|~\||\|\|\||\[\||\|\]|\[\[|\]\]|\[>|/\\|>>|[\\;&=(){{}},:→□⊓△▷])""",
    re.VERBOSE | re.DOTALL,
)
# A path is read only after the word `touch`, so its signs keep their meanings everywhere else.
_PATH = re.compile(r'(?P<name>(?!/\\)[\w*?./~](?:(?!->|--\s)[^\s,;(){}"|\\])*)')
_TYPESET = {"→": "->", "□": "[]", "⊓": "|~|", "△": "/\\", "▷": "[>"}


class Token(NamedTuple):
    kind: str
    """name, quoted, sign or end."""
    text: str
    line: int
    column: int

    def is_(self, *texts: str) -> bool:
        """Whether it is one of these keywords or signs. Quotes make any word a plain name."""
        return self.kind != "quoted" and self.text in texts

    def error(self, cause: str) -> InputError:
        return _PlacedError(cause, self.line, self.column)

    def unexpected(self, wanted: str) -> InputError:
        return self.error(f"expected {wanted}, and found {'the end' if self.kind == 'end' else repr(self.text[:40])}")


class _PlacedError(InputError):
    def __init__(self, cause: str, line: int, column: int) -> None:
        super().__init__(cause, None, line)
        self.column = column

    def __str__(self) -> str:
        return f"{self.path + ', ' if self.path else ''}line {self.line}, column {self.column}: {self.cause}"


class Tokens:
    """A cursor over the tokens of a text."""

    def __init__(self, text: str) -> None:
        self._tokens, self._place = list(_scan(text)), 0

    def peek(self, ahead: int = 0) -> Token:
        return self._tokens[min(self._place + ahead, len(self._tokens) - 1)]

    def take(self) -> Token:
        token = self.peek()
        self._place += token.kind != "end"
        return token

    def accept(self, *texts: str) -> bool:
        return self.peek().is_(*texts) and bool(self.take())

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.peek().unexpected(repr(text))

    def event(self) -> str:
        return event_name(self.take())

    def rest_of_line(self) -> list[Token]:
        """The tokens up to the end of this line, which are not taken."""
        line, count = self.peek().line, 0
        while (token := self.peek(count)).line == line and token.kind != "end":
            count += 1
        return self._tokens[self._place : self._place + count]


def event_name(token: Token) -> str:
    if token.kind not in ("name", "quoted"):
        raise token.unexpected("an event")
    if token.kind == "name" and "*" in token.text:
        raise token.error("only `watch` and `ignore` take a *. Name each event here")
    if token.text in ("", "τ", "✓"):
        raise token.error(f"{token.text!r} cannot be an event's name. Hide an event for τ, and write SKIP for ✓")
    return token.text


def _scan(text: str) -> Iterator[Token]:
    place, line, line_start, end = 0, 1, 0, (1, 1)
    path_line = None
    while place < len(text):
        column = place - line_start + 1
        if not (match := (path_line == line and _PATH.match(text, place)) or _TOKEN.match(text, place)):
            cause = "this quote is never closed" if text[place] == '"' else f"{text[place]!r} has no meaning here"
            cause += ". Write `touch` before each path" if text[place] == "/" else ""
            raise _PlacedError(cause, line, column)
        found, place = match[0], match.end()
        if match.lastgroup != "skipped":
            try:
                value = json.loads(found, strict=False) if match.lastgroup == "quoted" else _TYPESET.get(found, found)
            except ValueError:
                raise _PlacedError("a quoted name takes only JSON's escapes", line, column) from None
            yield Token(str(match.lastgroup), printable(value), line, column)
            end, path_line = (line, column + len(found)), line if found == "touch" else None
        elif "\n" in found:
            line, line_start = line + found.count("\n"), match.start() + found.rindex("\n") + 1
    yield Token("end", "", *end)
