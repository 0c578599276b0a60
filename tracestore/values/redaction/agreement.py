"""Whether two values differ only in how they were redacted: by another release, another user, or not at all."""

import contextlib
import os
from collections.abc import Callable

import msgspec

from tracestore.values.plain import Plain, canonical
from tracestore.values.redaction.placeholders import MARK, PLACEHOLDER, is_foreign, parts_of, possible_digits
from tracestore.values.redaction.redactor import Redactor

_START_CHARS = 64
_ENDS_TRIED_MAX = 64


class Templates:
    """The canonical JSON of values that have placeholders, each with a number."""

    def __init__(self) -> None:
        self._by_start: dict[str, list[tuple[list[str], int]]] = {}
        self._lengths: set[int] = set()

    def add(self, texts: list[str], number: int) -> None:
        for pieces in (PLACEHOLDER.split(text) for text in texts if MARK in text):
            self._by_start.setdefault(start := pieces[0][:_START_CHARS], []).append((pieces, number))
            self._lengths.add(len(start))

    def number_of(self, texts: list[str]) -> int | None:
        """The number of the value that one of these is too, with each secret in place or behind another placeholder."""
        for text in texts:
            for length in self._lengths:
                for pieces, number in self._by_start.get(text[:length], ()):
                    if _fits(pieces, text, _may_be_equal):
                        return number
        return None


def agree(recorded: Plain, now: Plain) -> bool:
    """Whether two logged values are equal, as far as their placeholders let anyone tell."""
    then, text = canonical(recorded).decode(), canonical(now).decode()
    if then == text or (MARK not in then and MARK not in text):
        return then == text
    # The recording may have in the open what today's rules take out.
    pairs = [(then, text), (canonical(Redactor().clean(recorded)).decode(), text), (text, then)]
    return any(_fits(PLACEHOLDER.split(one), other, _may_be_equal_unseen) for one, other in pairs)


def _may_be_equal(one: str, other: str) -> bool:
    """Whether two placeholders may stand for one secret. Only those that were made alike can be told apart."""
    (kind, label), (other_kind, other_label) = parts_of(one), parts_of(other)
    return label == other_label or (kind == "env") != (other_kind == "env") or is_foreign(one) or is_foreign(other)


def _may_be_equal_unseen(one: str, other: str) -> bool:
    """The same where neither secret is in the open, so that the plain digits of release 0.1 cannot be checked."""
    (kind, label), (other_kind, other_label) = parts_of(one), parts_of(other)
    return _may_be_equal(one, other) or ("env" not in (kind, other_kind) and len(label) != len(other_label))


def _fits(pieces: list[str], text: str, may_be_equal: Callable[[str, str], bool]) -> bool:
    """Whether `text` is the JSON that `PLACEHOLDER` split into these pieces, with the same secrets."""
    if not text.startswith(pieces[0]):
        return False
    place = len(pieces[0])
    for placeholder, following in zip(pieces[1::2], pieces[2::2], strict=True):
        if other := PLACEHOLDER.match(text, place):
            end = other.end() if may_be_equal(placeholder, other[0]) else None
        else:
            end = _end_of_secret(placeholder, following, text, place)
        if end is None or not text.startswith(following, end):
            return False
        place = end + len(following)
    return place == len(text)


def _end_of_secret(placeholder: str, following: str, text: str, start: int) -> int | None:
    (kind, label), end = parts_of(placeholder), start
    for _ in range(_ENDS_TRIED_MAX):
        if (end := text.find(following, end + 1)) < 0:
            break
        with contextlib.suppress(ValueError, msgspec.DecodeError):  # It is no part of one string.
            value = msgspec.json.decode(f'"{text[start:end]}"', type=str)
            if os.environ.get(label) == value if kind == "env" else label in possible_digits(value):
                return end
    return None
