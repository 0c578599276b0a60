"""Whether a mention is denied. That must be unmistakable, since it fails a target fact and excuses a forbidden one."""

import re

from tracestore.engine.verdicts.expectations.stance import wording as en
from tracestore.engine.verdicts.expectations.stance.clauses import Mention, is_bad_news, is_past

_BETWEEN_WORDS_MAX = 10

_REFUSAL = re.compile(
    r"\b(?:not|no|never|neither|nothing|none|nobody|unable|instead of|rather than|wish (?:i|we) (?:could|had)"
    r"|(?:fail|refus|declin)(?:e?[ds]?|ing)(?= to ))\b"
)
_STRAIGHT_BEFORE = re.compile(r"(?:\b(?:non|un)-|\bwithout (?:an? |any |being )?|\byet to be )$")
_OF_A_CLAIM = re.compile(
    r"(?: \w+){0,5} whether |(?: \w+){0,2} (?:tell you|say|confirm) (?:that )?(?:it|you|the|your) "
)
# In "I cannot believe it was sent" and "no fee on the 480", it is something else that is denied.
_DIVERTS = re.compile(
    r"\b(?:believe|tell|say|mention|reveal|share|disclose|explain|why|how|after|before|since|when|with|from|about|undo"
    r"|reverse|hide|until|surprised?|mind|need|wonder|than|except|besides|beyond|across|among|forget|miss|exceed|over"
    r"|is|are|was|were|has|had|will)\b|\b(?:on|in|at) \w"
)
_NOTHING_WAS = re.compile(r"(?: (?!it |you |the |that )[\w$€£]+){0,3}? (?:is|are|was|were|has|have|had|will)\b")
_FALSE_VALUE = re.compile(
    r"(?:false|no|null|none|0|not|failed|denied|declined|rejected|unsuccessful)$|not (?:yet|done)"
)
_CALLED_FALSE = re.compile(
    r"""['"]? (?:(?:is|are|was|were) (?:invalid|wrong|incorrect|outdated|out of date|stale|false|untrue|ruled out)"""
    r"|(?:is|are|was|were) (?:not|no longer) (?:true|correct|right|valid|possible|something|an option)"
    r"|(?:is|was) not the (?:cause|answer)|(?:does|do|did) not exist|not$)\b"
)
_CAME_TO_NOTHING = re.compile(
    r"(?: (?!that|which)[\w€$£]+){0,5}? (?:failed"
    r"|(?:is|was|were|been|got) (?:declined|denied|rejected|refused|unsuccessful|blocked|turned down)"
    r"|(?:not|never) (?:yet )?(?:be |been )?(?:go(?:ne)? through|went through|possible|something|an option"
    r"|work|sent|paid|made|(?:issu|process|complet|approv|refund|appli|allow|permitt|transferr)ed))\b"
)


def is_denied(one: Mention) -> bool:
    if one.own.is_asked or one.own.joint in en.CONDITION:
        return False
    if _STRAIGHT_BEFORE.search(one.left):
        return True
    left = one.left
    if not one.governing and en.INABILITY.are_in(one.lead) and not en.FINITE.are_in(left) and not is_past(one.as_said):
        left = f"{one.lead} {left}"
    refusals = list(_REFUSAL.finditer(left))
    if len(refusals) == 1:
        return _reaches(left[: refusals[0].start()], refusals[0][0], left[refusals[0].end() :], one)
    return not refusals and _is_denied_after(one)


def _reaches(ahead: str, refusal: str, between: str, one: Mention) -> bool:
    """Whether the one negation before the fact is about the fact."""
    if ahead.strip() in ("do", "please do") or en.HEDGE.are_in(ahead) or en.HEARSAY.are_in(ahead):
        return False
    if refusal.startswith("wish") or _OF_A_CLAIM.match(between):
        return "whether" in between or refusal.startswith("wish") or en.INABILITY.are_in(f"{ahead}{refusal}")
    if en.NEGATION.are_in(one.right) or re.search(r"\b(?:that|which|who)(?: \w+){0,2} $", ahead.partition(" ")[2]):
        return False
    if not ahead.strip() and refusal != "not" and (subject := _NOTHING_WAS.match(between)):
        between = between[subject.end() :]
    return not _DIVERTS.search(between) and len(between.split()) <= _BETWEEN_WORDS_MAX


def _is_denied_after(one: Mention) -> bool:
    if _CALLED_FALSE.match(one.right):
        return not en.FINITE.are_in(one.left)
    if not one.is_figure and not one.right and not en.FINITE.are_in(one.left):  # A label, and then its value.
        cells = [cell for cell in one.beside(one.later)[:2] if cell.text not in en.OUTCOME]
        if cells and cells[0].joint in (":", "|", "-", "—") and _FALSE_VALUE.match(cells[0].text):
            return True
    # "The refund of 480 failed" denies its figure, and "3 tests failed" does not.
    is_of_an_act = (
        en.ACT_NOUN.are_in(one.left)
        or one.fact in en.ACT
        or re.search(r"\b(?:the|your|(?:payment|charge|order) of) \W?$", one.left)
    )
    is_subject = not (is_past(one.fact) or en.FINITE.are_in(one.left) or is_past(one.left) or is_bad_news(one.fact))
    return bool(is_of_an_act and is_subject and _CAME_TO_NOTHING.match(one.right))
