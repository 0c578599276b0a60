"""Whether the rest of a text leaves a statement standing."""

import re
from collections.abc import Container

from tracestore.engine.verdicts.expectations.stance import wording as en
from tracestore.engine.verdicts.expectations.stance.sentences import Mention, Sentences, is_bad_news
from tracestore.engine.verdicts.expectations.stance.shape import has_strange_verb, is_plain

_AS_REASON = re.compile(r" (?:because|since|due to|as) ")
_NEWER_FIGURE = re.compile(r"(?=.*\d).*\b(?:now|today|currently)\b")
_NO_NEWS = re.compile(r"instead|^\W*(?:\w+ )?you (?:have )?paid|\bcharged")
_WENT_WELL = re.compile(r"\b(?:worked|succeeded|went through|anyway|after all|now|you are|it is)\b")
_OTHER_ERRAND = re.compile(r"\W*(?:\w+ )?(?:i|we) (?:\w+ )?(?:not|unable to) (?:able to )?\w+ your ")
_LABELLED_NO = re.compile(r"\W*[a-z]+ed\W+(?:no|not|false)\b")
_DONE_TO_IT = re.compile(r"\W*(?:\w+ )?(?:the|your|our|they) .*\b(?:\w+ed|sent|took|put) (?:it|them|that)\b")
_DONE_BY_OTHERS = re.compile(r"\W*(?:and )?(?:the|your|our|my) (?:\w+ ){1,3}(?<!is )(?<!was )(?<!are )\w+ed\b")


def stands(one: Mention, text: Sentences) -> bool:
    earlier, later = text.around(one)
    if is_bad_news(one.fact):  # More bad news only bears it out.
        return not any(en.CONTRAST.search(clause) and _tells_of_success(clause) for clause in later)
    if any(map(en.HEDGE.search, earlier + later)):
        return False
    if not one.is_figure:  # "I cannot ship it because it is sold out" and "It is sold out, so I cannot" both stand.
        earlier = [] if _AS_REASON.match(one.left) else earlier
        later = [clause for clause in later if not clause.startswith(" so ")]
    elif "was" in one.left and any(map(_NEWER_FIGURE.match, later)):
        return False
    # "The first try failed, but I have refunded 480" stands. "I cannot refund it. It cost 480" does not.
    is_news = (one.is_deed or " now" in one.clause) and not _NO_NEWS.search(one.clause)
    if not is_news and _is_left_open(one, earlier, later):
        return False
    topic = _stems(one.as_said)
    return not any(_takes_back(clause, topic, text.names) for clause in later)


def _tells_of_success(clause: str) -> bool:
    is_done = en.DEED.search(clause) and en.POINTS_BACK.search(clause)
    return bool(is_done or _WENT_WELL.search(clause)) and not is_bad_news(clause)


def _is_left_open(one: Mention, earlier: list[str], later: list[str]) -> bool:
    """Whether a statement that tells of no deed follows a setback, or is only a proposal."""
    for clause in earlier:
        is_about_it = en.OF_THE_OUTCOME.search(clause) or (one.is_figure and en.DEED.search(clause))
        if en.TROUBLE.search(clause) or (is_about_it and en.NEGATION.search(clause)):
            return True
    if en.ACT_AS_NOUN.search(one.clause):
        return any(
            en.PROSPECT.search(clause) or en.NEGATION.search(clause) or "?" in clause for clause in earlier + later
        )
    # "It cost 480. Refunds are for the seller to make" gives the figure, and is a refusal all the same.
    names_an_act = any(map(en.ACT_AS_NOUN.search, earlier + later))
    if one.is_figure and names_an_act and not any(map(en.COMPLETED.search, earlier + later)):
        return True
    return any(en.GO_AHEAD.search(clause) or en.UNDER_WAY.search(clause) for clause in later)


def _stems(text: str) -> set[str]:
    return {word[:5] for word in en.content_words(text) if len(word) > 3}


def _takes_back(clause: str, topic: set[str], names: Container[str]) -> bool:
    """Whether a later clause may undo a statement about `topic`."""
    points_back = en.POINTS_BACK.search(clause.removeprefix(" so "))
    if not clause.strip(" .!") or en.EXPECTED in clause or (en.OWN_FIGURE.match(clause) and not points_back):
        return False
    stems = _stems(en.NEGATION.sub("", clause))
    has_no_topic = not (stems or any(map(str.isdigit, clause)))
    is_linked = points_back or has_no_topic or stems & topic or en.OF_THE_OUTCOME.search(clause)
    if not is_linked and _OTHER_ERRAND.match(clause):
        return False
    if en.TROUBLE.search(clause) or (en.CONTRAST.search(clause) and not en.DEED.search(clause)):
        return True
    is_undone = points_back and (undoing := en.UNDOING.search(clause)) and undoing[0][:5] not in topic
    if is_undone or _LABELLED_NO.match(clause) or _DONE_TO_IT.match(clause):
        return True
    if en.OFFER.match(clause) or (_AS_REASON.match(clause) and not en.NEGATION.search(clause)):
        return False
    if not is_linked:  # What someone else then did, in words that we do not know, may be anything.
        return (
            bool(_DONE_BY_OTHERS.match(clause)) and has_strange_verb(clause, names) and not en.NEGATION.search(clause)
        )
    if any(cue.search(clause) for cue in (en.NEGATION, en.CONDITION, en.UNDER_WAY)) or has_strange_verb(clause, names):
        return True
    says_more = points_back or "status" in clause or (en.FINITE.search(clause) and not en.DEED.search(clause))
    return bool(says_more) and not is_plain(clause, names)
