"""What a text does with a fact that it mentions: asserts it, denies it, or leaves it in doubt.

Doubt is the default. `sentences` finds the clause of each mention, and `denial` knows an unmistakable refusal. A
mention is asserted only if its own sentence is a plain `statement`, of a known `shape`, and no `retraction` stands
beside it. There is no parser here, only the English in `wording` and the places of commas and conjunctions.
"""

from collections.abc import Sequence
from enum import IntEnum

from tracestore.engine.verdicts.expectations.stance.denial import is_denied
from tracestore.engine.verdicts.expectations.stance.retraction import stands
from tracestore.engine.verdicts.expectations.stance.sentences import Sentences, Span
from tracestore.engine.verdicts.expectations.stance.statement import is_exact, is_stated

_MENTIONS_MAX = 100
_CANDIDATES_MAX = 20


class Stance(IntEnum):
    """What a text does with a fact. Of several ways to say one thing, the greatest counts."""

    ABSENT = 0
    DENIED = 1
    DOUBTFUL = 2
    ASSERTED = 3


def stance_at(text: Sentences, places: Sequence[Span], *, is_figure: bool, may_be_rough: bool = False) -> Stance:
    """The stance on a fact that is mentioned at these places, which are in order."""
    if text.is_foreign:
        return Stance.ASSERTED if text.is_only(places[0]) else Stance.DOUBTFUL
    mentions = [text.mention(place, is_figure) for place in places[-_MENTIONS_MAX:]]
    denied = [number for number, one in enumerate(mentions) if is_denied(one)]
    if len(denied) == len(places):
        return Stance.DENIED
    # A denial undoes what came before it, unless it is of something else, as in "no cancellation fee".
    undone = [number for number in denied if not mentions[number].right.startswith((" fee", " charge", " penalt"))]
    for one in mentions[max(undone, default=-1) + 1 :][:_CANDIDATES_MAX]:
        if is_stated(one, text.names) and (not is_figure or is_exact(one, may_be_rough)) and stands(one, text):
            return Stance.ASSERTED
    return Stance.DOUBTFUL
