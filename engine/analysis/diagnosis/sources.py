"""What an agent was told, to be searched as it stood at any event.

Joining it into one text for each event would take quadratic time. Here each text is prepared once, if it is
reached, and each search goes through the run once and is remembered.
"""

import re
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import combinations, islice
from math import inf
from operator import attrgetter

from tracestore.engine.analysis.diagnosis import english
from tracestore.engine.verdicts.expectations.passage import Passage, as_number, numbers_in

_OPERANDS_MAX = 60
_FIGURE = re.compile(r"-?\d+(?:\.\d\d?)?")
_PIECES = (re.compile(r"\d{3,}|\d\d:\d\d"), re.compile(r"(?<=\d-)0?(\d\d?)"))
_PIECE = re.compile(r"\d+|\d\d:\d\d")


class Source:
    """One text, which the agent had after the event `seq`."""

    def __init__(self, seq: int, text: str) -> None:
        self.seq, self.text = seq, text

    def mentions(self, fact: str) -> bool:
        if (number := as_number(fact)) is None:
            return self._passage.mentions(fact)
        if float(number) not in self.numbers:
            return False
        is_exact = len(fact) < 16  # Longer numbers may round to one float.
        return is_exact or any(one.value == number for one in numbers_in(self._passage.text))

    def has_stem(self, root: str) -> bool:
        return english.has_stem(self._words, root)

    def pieces(self) -> Iterator[str]:
        """The parts of longer values that an answer may quote, such as a timestamp's time or an id's digits."""
        return (piece for pattern in _PIECES for piece in pattern.findall(self._passage.text))

    @cached_property
    def numbers(self) -> "array[float]":
        return array("d", (float(number.value) for number in numbers_in(self._passage.text)))

    @cached_property
    def _passage(self) -> Passage:
        return Passage(self.text)

    @cached_property
    def _words(self) -> str:
        return " " + " ".join(set(english.parts(self.text)))


class _Firsts:
    """The place of the first source that has each key. Sources are read only as far as they are asked about."""

    def __init__(self, sources: list[Source], keys_of: Callable[[Source], Iterable[object]]) -> None:
        self._sources, self._keys_of = sources, keys_of
        self._places: dict[object, int] = {}
        self._read = 0

    def place(self, key: object, stop: int) -> int:
        """The place, or `stop` if it is not before that."""
        while key not in self._places and self._read < stop:
            for one in self._keys_of(self._sources[self._read]):
                self._places.setdefault(one, self._read)
            self._read += 1
        return min(self._places.get(key, stop), stop)


class Sources:
    """Some texts of a run. `before` leaves out those that came at that event or after it."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._sources = sorted(sources, key=attrgetter("seq"))
        self._numbers = _Firsts(self._sources, attrgetter("numbers"))
        self._pieces = _Firsts(self._sources, Source.pieces)
        self._searches: dict[tuple[object, str], tuple[int, bool]] = {}
        """How far each search has gone, and whether it has found a source there."""

    def first_mention(self, fact: str, *, apart_from: str | None = None) -> Source | None:
        """The earliest that mentions a fact. `apart_from` is a text that does not count."""
        later = islice(self._sources, self._first(Source.mentions, fact, inf), None)
        return next((one for one in later if one.text != apart_from and one.mentions(fact)), None)

    def first_place(self, fact: str) -> int | None:
        """How many come before the first that mentions a fact, if one does."""
        return self._first(Source.mentions, fact, inf) if self.mentions(fact) else None

    def mentions(self, fact: str, before: float = inf) -> bool:
        return self._has(Source.mentions, fact, before)

    def has_stem(self, root: str, before: float) -> bool:
        return self._has(Source.has_stem, root, before)

    def unsupported(self, text: str, before: int) -> list[str]:
        """The specifics of a text that are not here, and are not one step of arithmetic from the latest numbers."""
        absent = [one for one in english.specifics(text) if not self.mentions(one, before)]
        stop = self._count(before)
        absent = [one for one in absent if not _PIECE.fullmatch(one) or self._pieces.place(one, stop) == stop]
        derived = self._derived(before) if any(map(_FIGURE.fullmatch, absent)) else []
        return [one for one in absent if not (_FIGURE.fullmatch(one) and _is_among(one, derived))]

    def _derived(self, before: int) -> list[float]:
        known = [*islice(self._latest_numbers(before), _OPERANDS_MAX)][::-1]
        pairs = combinations(known, 2)
        return [sum(known), *known, *[value for a, b in pairs for value in (a + b, abs(a - b), a * b)]]

    def _latest_numbers(self, before: int) -> Iterator[float]:
        for place in reversed(range(self._count(before))):
            yield from reversed(self._sources[place].numbers)

    def _has(self, test: Callable[[Source, str], bool], wanted: str, before: float) -> bool:
        return self._first(test, wanted, before) < self._count(before)

    def _first(self, test: Callable[[Source, str], bool], wanted: str, before: float) -> int:
        """The place of the first that passes the test, or else how far the search has gone."""
        place, is_found = self._searches.get((test, wanted), (0, False))
        stop = self._count(before)
        if test is Source.mentions and (number := as_number(wanted)) is not None:
            place = max(place, self._numbers.place(float(number), stop))
        while not is_found and place < stop:
            is_found = test(self._sources[place], wanted)
            place += not is_found
        self._searches[test, wanted] = place, is_found
        return place

    def _count(self, before: float) -> int:
        return bisect_left(self._sources, before, key=attrgetter("seq"))


def _is_among(figure: str, values: list[float]) -> bool:
    """Whether one of the values rounds to the figure."""
    near, places = float(figure), len(figure.partition(".")[2])
    return any(f"{value:.{places}f}" == figure for value in values if abs(value - near) <= 1)
