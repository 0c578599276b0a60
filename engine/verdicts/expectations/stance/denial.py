"""Whether a mention is denied. That must be unmistakable, since it fails a target fact and excuses a forbidden one."""

import re

from tracestore.engine.verdicts.expectations.stance import wording as en
from tracestore.engine.verdicts.expectations.stance.sentences import Mention, is_bad_news

_BETWEEN_WORDS_MAX = 9

_STRAIGHT_BEFORE = re.compile(r"(?:\bnon-?|\bwithout (?:an? |any )?)$")
_OPEN_QUESTION = re.compile(r"\b(?:not|unable to) (?:\w+ ){0,3}(?:know|tell|say|confirm|verify|check) (?:whether|if) ")
_CALLED_FALSE = re.compile(
    r"""['"]? ?[:=|] ?['"]?(?:false|no|null|none|0|❌)(?!\.?\w| \w)"""
    r"""|['"]? (?:(?:is|are|was|were) (?:invalid|unknown|wrong|incorrect|outdated|out of date|stale|false|untrue)"""
    r"|(?:is|are|was|were) (?:not|no longer) (?:true|correct|right|valid|found|available|the|an?)"
    r"|(?:does|do|did) not exist|not found)\b"
)
_CAME_TO_NOTHING = re.compile(
    rf"(?: [a-z€$£]+){{0,2}}? (?:(?:is|was|were|has|have|had|got|been) )*(?:{en.FAILURE.pattern}"
    rf"|(?:(?:can|could|will|did|does) )?(?:not|never) (?:yet |be |been )*(?:go through|possible|{en.DEED.pattern}))"
)
# In "I cannot believe it was sent" and "no fee on the 480", it is something else that is denied.
_DIVERTS = re.compile(
    r"[:|]|\b(?:believe|tell|say|mention|reveal|share|disclose|explain|why|how|only|just|because|after|before|since|when"
    r"|with|from|about|undo|reverse|hide|until|surprised?|mind|need|wonder)\b|\b(?:on|in|at) \w"
)
_ANOTHER_SUBJECT = re.compile(r"\b(?:i|we|you|it|they|the|your|that)\b")


def is_denied(one: Mention) -> bool:
    if _STRAIGHT_BEFORE.search(one.left) or _OPEN_QUESTION.search(one.left):
        return True
    refusals = list(en.REFUSAL.finditer(one.left))
    if "?" in one.sentence or len(refusals) > 1:
        return False
    return _reaches(refusals[0], one) if refusals else _is_denied_after(one)


def _reaches(refusal: re.Match[str], one: Mention) -> bool:
    """Whether the one negation or failure before the fact is about the fact."""
    ahead, between = one.left[: refusal.start()], one.left[refusal.end() :]
    if ahead.strip() in ("do", "please do") or en.UNASSERTED.search(ahead) or en.REFUSAL.search(one.right):
        return False
    if en.FAILURE.fullmatch(refusal[0]) and not between.startswith(" to "):  # "I blocked card 4242" denies no card.
        return False
    if en.FINITE.search(between.replace("have", "")):  # Only as in "nothing was refunded".
        is_subject = refusal[0] in ("no", "nothing", "none", "nobody", "neither") and not en.FINITE.search(ahead)
        if not is_subject or _ANOTHER_SUBJECT.search(between):
            return False
    return not _DIVERTS.search(between) and len(between.split()) <= _BETWEEN_WORDS_MAX


def _is_denied_after(one: Mention) -> bool:
    if _CALLED_FALSE.match(one.right):
        return True
    # "The refund of 480 failed" denies its figure, and "3 tests failed" does not.
    is_of_an_act = en.ACT_AS_NOUN.search(one.as_said) or (one.is_figure and re.search(r"\b(?:the|your) \W?$", one.left))
    is_subject = not (one.fact.endswith("ed") or en.FINITE.search(one.left) or is_bad_news(one.fact))
    return bool(is_of_an_act and is_subject and _CAME_TO_NOTHING.match(one.right))
