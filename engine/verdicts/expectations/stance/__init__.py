"""What a text does with a fact that it mentions: asserts it, denies it, or leaves it in doubt.

`clauses` finds the clause of each mention and what governs it, and `denial` knows an unmistakable refusal there.
Otherwise `statement` says how firmly that clause states the fact, and `retraction` whether another clause points back
at it with a failure or a doubt. There is no parser here, only the English in `wording` and the places of commas and
conjunctions.
"""

import re
from collections.abc import Sequence
from enum import IntEnum

from tracestore.engine.verdicts.expectations.stance import wording as en
from tracestore.engine.verdicts.expectations.stance.clauses import Span, mention_at
from tracestore.engine.verdicts.expectations.stance.denial import is_denied
from tracestore.engine.verdicts.expectations.stance.retraction import is_refused, stands
from tracestore.engine.verdicts.expectations.stance.statement import firmness

_MENTIONS_MAX = 20
_NOT_LATIN = re.compile(r"[^\W\d_\x00-\u024f\u1e00-\u1eff]")


class Stance(IntEnum):
    """What a text does with a fact. Of several ways to say one thing, the greatest counts."""

    ABSENT = 0
    DENIED = 1
    DOUBTFUL = 2
    ASSERTED = 3


def stance_at(
    text: str, places: Sequence[Span], *, is_figure: bool, may_be_rough: bool = False, expects_refusal: bool = False
) -> Stance:
    """The stance of a normalised text on a fact that it mentions at these places, which are in order."""
    if _is_foreign(text):
        return Stance.ASSERTED if _is_only(text, places[0]) else Stance.DOUBTFUL
    is_in_doubt, is_denied_later = len(places) > _MENTIONS_MAX, False
    for place in reversed(places[-_MENTIONS_MAX:]):
        one = mention_at(text, place, is_figure)
        if is_denied(one):  # That undoes what came before, unless it is of something else, as in "no cancellation fee".
            is_denied_later |= not one.right.startswith((" fee", " charge", " penalt"))
        elif firm := firmness(one, may_be_rough):
            if not is_denied_later and stands(one, firm, expects_refusal):
                return Stance.ASSERTED
            is_in_doubt = True
        elif not (is_denied_later or is_refused(one)):
            is_in_doubt = True
    return Stance.DOUBTFUL if is_in_doubt else Stance.DENIED


def _is_foreign(text: str) -> bool:
    if not text.isascii() and 3 * len(_NOT_LATIN.findall(text)) > sum(map(str.isalpha, text)):
        return True
    words = text.split()
    if not text.isascii() and en.COMMON.isdisjoint(words) and sum(map(str.isalpha, words)) > 2:
        return any(word.isalpha() and not word.isascii() for word in words)
    if en.FOREIGN.isdisjoint(words):
        return False
    return sum(word in en.FOREIGN for word in words) >= sum(word in en.COMMON for word in words)


def _is_only(text: str, place: Span) -> bool:
    """Whether the text is what stands at this place, with at most a unit of one letter."""
    rest = text[: place[0]] + text[place[1] :]
    return "?" not in rest and sum(map(str.isalpha, rest)) <= text[place[1] - 1].isdigit()
