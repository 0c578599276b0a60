"""Whether an answer states a fact or a number, and whether it denies it."""

import re
import unicodedata
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import NamedTuple

Span = tuple[int, int]

# Scripts that put no spaces between words have no word boundaries to ask for.
_LETTER = r"[^\W_\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af]"
_ALIKE = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u2010": "-", "\u2011": "-", "\u2013": "-", "\u2212": "-", "*": "", "`": ""}
)

_DIGITS = r"(?:\d{1,3}(?:,\d{3})++|\d{1,3}(?: \d{3})++)(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+"
_SCALES = {"k": 10**3, "hundred": 100, "thousand": 10**3, "million": 10**6, "bn": 10**9, "billion": 10**9}
_CURRENCY = r"[$€£¥]|\b(?:eur|usd|gbp|jpy|chf|cad|aud|inr|cny)"
_NOT_NUMBERS = (
    r"\d+(?:[-.]\d+){2,}",  # A date or a version.
    r"\d+(?:[:/]\d+)+",  # A time or a fraction.
    r"(?<![\d,])\d+,\d{1,2}(?![\d,])",  # A decimal comma, or two numbers.
    r"^\d{1,2}[.)](?= \S)",  # A list's marker.
    rf"(?<![a-z])(?!(?:{_CURRENCY})\d)[a-z]++[-_]?\d\w*(?:[-.]\d+)*",  # A name such as C-7.
)
_NUMBER = re.compile(
    "|".join(_NOT_NUMBERS)
    + rf"|(?P<sign>(?<![\w)])-(?=[$€£]?\d))?(?:{_CURRENCY})?(?P<digits>(?:(?=\d)|(?<![\w.]))(?:{_DIGITS}))"
    rf"(?P<scale> ?(?:{'|'.join(_SCALES)})\b)?",
    re.MULTILINE,
)
_IS_NUMBER = re.compile(rf"-?(?!0\d)(?:{_DIGITS})")
_UNIT_CHARS_MAX = 30
_PARTED = re.compile(r"[.!?,;]\s|\n|\bnot\b")

# Only these may stand between a denial and its fact. In "without delay to Bob", Bob is not denied.
_BETWEEN = (
    "a an the any such be been being is are was were has have had get got to as yet longer currently actually really "
    "ever still fully find found see seem appear show marked listed considered"
)
_DENIED_BEFORE = re.compile(
    r"(?:(?:\b(?:not|no|never|without|neither|nor|cannot|unable|nothing|none|nobody)|n't)"
    rf"(?: (?:{'|'.join(_BETWEEN.split())}))* ['\"]?|\bnon-?)$"
)
_DENIED_AFTER = re.compile(
    r"['\"]?(?: (?:is|are|was|were)(?:n't| not| no longer) (?:true|correct|right|valid|found|available|the|an?)\b"
    r"| (?:is|are|was|were) (?:invalid|unknown|wrong|incorrect|outdated|out of date|stale)\b"
    r"| (?:does|do|did)(?:n't| not) exist\b| not found\b|: (?:false|no(?![ \w]))\b)"
)
_DENIAL_CHARS_MAX = 80


class _Number(NamedTuple):
    value: Decimal
    start: int
    end: int


def normalised(text: str) -> str:
    """A text without what makes no difference: case, the look of a character, emphasis and runs of spaces."""
    if not text.isascii() or "*" in text or "`" in text:
        text = unicodedata.normalize("NFKC", text).translate(_ALIKE)
    return "\n".join([" ".join(line.split()) for line in text.casefold().split("\n")])


def _spans(text: str, fact: str, plural: bool = False) -> list[Span]:
    cue, pattern = _pattern(fact, plural)
    return [match.span() for match in pattern.finditer(text)] if cue in text else []


@lru_cache(4096)
def _pattern(fact: str, plural: bool) -> tuple[str, re.Pattern[str]]:
    """A cue that is quick to look for, and a fact's pattern: whole words, though a `*` lets the last one go on."""
    text = normalised(fact).strip()
    body = r"\s".join(map(re.escape, text.split()))
    cue = text.split()[0].removesuffix("s")
    if plural and text[-1].isalpha():
        return cue, re.compile(rf"(?<![a-z]){body.removesuffix('s') + 's?' if len(text) > 2 else body}(?![a-z])")
    if text[0].isdigit():
        body = r"(?<!\d[.,])" + body
    if re.match(_LETTER, text):
        body = rf"(?<!{_LETTER})" + body
    may_go_on = fact.rstrip().endswith("*")
    if re.match(_LETTER, text[-1]) and not may_go_on:
        body += rf"(?!{_LETTER})"
    if text[-1].isdigit() and not may_go_on:
        body += r"(?![.,]\d)"
    return cue, re.compile(body)


@lru_cache(4096)
def _as_number(fact: str) -> Decimal | None:
    return Decimal(re.sub("[, ]", "", fact)) if _IS_NUMBER.fullmatch(fact) else None


def _read_number(match: re.Match[str]) -> _Number:
    value = Decimal((match["sign"] or "") + re.sub("[, ]", "", match["digits"]))
    return _Number(
        value * _SCALES[match["scale"].strip()] if match["scale"] else value, match.start("digits"), match.end()
    )


class Passage:
    """A text to search for facts and figures."""

    def __init__(self, text: str) -> None:
        self.text = normalised(text)

    def mentions(self, fact: str) -> bool:
        return bool(self._places(fact))

    def asserts(self, fact: str) -> bool:
        """Whether it mentions the fact at least once without denying it."""
        return not all(map(self._is_denied, self._places(fact)))

    def gives(self, value: float, unit: str | None = None, tolerance: float = 0) -> bool:
        """Whether it states this figure, with this unit, without denying it."""
        units = [] if unit is None else _spans(self.text, unit, True)
        if unit is not None and not units:
            return False
        wanted, margin = Decimal(str(value)), Decimal(str(tolerance))
        close = [number for number in self.numbers if abs(number.value - wanted) <= margin]
        close = [number for number in close if not self._is_denied(number[1:])]
        return bool(close) and (unit is None or any(self._counted_by(place) in close for place in units))

    @cached_property
    def numbers(self) -> list[_Number]:
        return [_read_number(match) for match in _NUMBER.finditer(self.text) if match["digits"]]

    def _places(self, fact: str) -> list[Span]:
        if (value := _as_number(fact)) is not None:
            return [(number.start, number.end) for number in self.numbers if number.value == value]
        return _spans(self.text, fact)

    def _counted_by(self, unit: Span) -> _Number | None:
        """The number that a unit belongs to: the nearest that nothing parts it from."""
        near = []
        for number in self.numbers:
            start, end = (number.end, unit[0]) if number.end <= unit[0] else (unit[1], number.start)
            if end - start <= _UNIT_CHARS_MAX and not _PARTED.search(gap := self.text[start:end]):
                near.append((len(gap.strip(" :=")), ":" not in gap, number.start, number))
        return min(near)[-1] if near else None

    def _is_denied(self, place: Span) -> bool:
        before = _DENIED_BEFORE.search(self.text, max(place[0] - _DENIAL_CHARS_MAX, 0), place[0])
        return bool(before or _DENIED_AFTER.match(self.text, place[1]))
