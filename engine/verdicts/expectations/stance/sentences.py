"""A text as sentences and clauses, and the place of a fact among them."""

import re
from bisect import bisect_right
from collections.abc import Container, Iterable
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

from tracestore.engine.verdicts.expectations.stance import wording as en
from tracestore.engine.verdicts.expectations.stance.wording import EXPECTED, FACT

Span = tuple[int, int]

_REACH_CHARS_MAX = 600

_SENTENCE_END = re.compile(
    r"\.(?<!\b[a-z]\.)(?<!\b(?:mr|ms|dr|st|vs)\.)(?<!\bmrs\.)(?<!approx\.)(?<!^\d\.)[\"')]*(?: |$)"
    r"|[!?][\"')]*(?: |$)|; |[。\n]",
    re.MULTILINE,
)
_WRAPPED = re.compile(r"(?:\b(?:not|no|never|to|been|be|was|is|the|of|that|if|and|or)|n't)$")
_ROW = re.compile(r"[-+•|]|\d+[.)]")
_CLAUSE_END = re.compile(
    r"[;()—{}]|,(?!\d)| - |(?= (?:and|but|so|because|since|although|though|however|while|which|due to|then|after) )"
)
_BREAKS_OFF = re.compile(r"\W*(?:but|so|because|since|due to|however)\b|\W*\w+\"?: ")
_NOT_LATIN = re.compile(r"[^\W\d_\x00-\u024f\u1e00-\u1eff]")


class _Sentence(NamedTuple):
    start: int
    end: int
    lead: str
    """The line that introduces it, as "I could not:" does the items of a list."""


class Mention(NamedTuple):
    """One place of a fact. Its texts have `FACT` in that place, no contractions and no set phrases."""

    fact: str
    is_figure: bool
    sentence: str
    """All of it, after its lead."""
    before: list[str]
    """The sentence's earlier clauses."""
    governing: str
    """The lead, and those of them that the fact's clause carries on, as in "I will cancel it and refund 480"."""
    left: str
    right: str
    after: list[str]
    others: tuple[slice, slice]
    """The sentences before it, and those after."""

    @property
    def clause(self) -> str:
        return f"{self.left}{FACT}{self.right}"

    @property
    def as_said(self) -> str:
        return f"{self.left}{self.fact}{self.right}"

    @property
    def is_deed(self) -> bool:
        return bool(en.DEED.search(self.as_said))


class Sentences:
    """A normalised text, cut up."""

    def __init__(self, text: str, names: Container[str], expected: Iterable[Span]) -> None:
        """`expected` has the places of the bad news that it should give, which casts no doubt on the rest."""
        self.names = names
        self._text = text.replace(FACT, " ").replace(EXPECTED, " ")
        masked = list(self._text)
        for start, end in expected:
            masked[start:end] = EXPECTED * (end - start)
        self._masked = "".join(masked)

    @cached_property
    def is_foreign(self) -> bool:
        text = self._text
        if not text.isascii() and 3 * len(_NOT_LATIN.findall(text)) > sum(map(str.isalpha, text)):
            return True
        foreign = len(en.FOREIGN.findall(text))
        return foreign > 0 and foreign >= len(en.FUNCTION_WORD.findall(text))

    def is_only(self, place: Span) -> bool:
        """Whether the text is what stands at this place, with at most a unit of one letter."""
        rest = self._text[: place[0]] + self._text[place[1] :]
        return "?" not in rest and sum(map(str.isalpha, rest)) <= self._text[place[1] - 1].isdigit()

    def mention(self, place: Span, is_figure: bool) -> Mention:
        start, end = place
        first, last = (bisect_right(self._sentences, at, key=lambda one: one.start) - 1 for at in (start, end - 1))
        opens, closes = self._sentences[first].start, self._sentences[last].end
        fact = _spelt_out(self._text[start:end])
        text = self._text if is_bad_news(fact) else self._masked
        left, right = (
            text[max(opens, start - _REACH_CHARS_MAX) : start],
            text[end : min(closes, end + _REACH_CHARS_MAX)],
        )
        lead, said = _plain(self._sentences[first].lead[-_REACH_CHARS_MAX:]), _plain(f"{left}{FACT}{right}")
        # What is out of reach in a very long sentence is still read, as other sentences are.
        others = slice(first + (start - len(left) > opens)), slice(last + (end + len(right) == closes), None)
        clauses = _CLAUSE_END.split(said)
        own = opening = next(number for number, clause in enumerate(clauses) if FACT in clause)
        while opening and not _stands_alone(clauses[opening].replace(FACT, fact)):
            opening -= 1
        governing = " ".join([lead, *clauses[opening:own]]).strip()
        left, _, right = clauses[own].partition(FACT)
        before, after = clauses[:own], clauses[own + 1 :]
        return Mention(fact, is_figure, f"{lead} {said}", before, governing, left, right, after, others)

    def around(self, mention: Mention) -> tuple[list[str], list[str]]:
        """All the clauses before a mention's own, and all those after."""
        earlier, later = (list(chain.from_iterable(self._clauses[part])) for part in mention.others)
        return earlier + mention.before, mention.after + later

    @cached_property
    def _sentences(self) -> list[_Sentence]:
        text, found, start, lead, follows_lead = self._text, list[_Sentence](), 0, "", False
        for end in [*(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]:
            tail = text[max(start, end - 9) : end].rstrip()
            if end < len(text) and _WRAPPED.search(tail) and text[end].isalnum() and not tail.endswith(": no"):
                continue
            if said := text[start:end].strip():
                lead = lead if follows_lead or _ROW.match(said) else ""
                found.append(_Sentence(start, end, lead))
                if follows_lead := said.endswith(":") or said.startswith("#"):
                    lead = said
            start = end
        return found

    @cached_property
    def _clauses(self) -> list[list[str]]:
        """Each sentence's clauses. A row that is about another item, with a figure of its own, has none."""
        said = (self._masked[one.start : one.end].strip() for one in self._sentences)
        return [
            [] if _ROW.match(one) and en.OWN_FIGURE.match(one, 2) else _CLAUSE_END.split(_plain(one)) for one in said
        ]


@lru_cache(4096)
def is_bad_news(fact: str) -> bool:
    """Whether a fact is itself a refusal, a failure or a doubt, such as `cannot` or `timed out`."""
    fact = _spelt_out(fact)
    return bool(en.REFUSAL.search(fact) or en.TROUBLE.search(fact) or en.HEDGE.search(fact))


def _spelt_out(text: str) -> str:
    if "'" not in text and "nt" not in text and "cannot" not in text:
        return text.replace("_", " ")
    return en.CONTRACTION.sub(lambda match: en.CONTRACTIONS[match[0]], text).replace("_", " ")


@lru_cache(1024)
def _plain(sentence: str) -> str:
    """A sentence with its contractions spelt out, and without its set phrases."""
    text = en.FILLER.sub("", " ".join(_spelt_out(sentence).split()))
    for phrase, word in en.REPHRASED:
        text = phrase.sub(word, text)
    return " ".join(text.split())


def _stands_alone(clause: str) -> bool:
    has_verb = en.FINITE.search(clause) or en.DEED.search(clause)
    return bool(_BREAKS_OFF.match(clause) or (en.SUBJECT.match(clause) and has_verb))
