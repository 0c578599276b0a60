"""How firmly a mention's own clause states it, given what governs that clause."""

import re
from enum import IntEnum

from tracestore.engine.verdicts.expectations.stance import wording as en
from tracestore.engine.verdicts.expectations.stance.clauses import FACT, Mention, has_verb, is_bad_news, is_past

_AUXILIARY = r"(?:is|are|was|were|has|have|had)\b"
# Something that is struck out, or a call that was printed and not made.
_NO_STATEMENT = re.compile(r"~~|\w=[\"']|<.?tool")
_QUESTION = re.compile(
    r"(?:would|do|does|did|can|could|shall|should|is|are|was|were|has|have|had) "
    r"(?:i|we|you|it|they|the|your|this|that|there) "
    r"|(?:want me|anything else|need any|how about|what about)\b"
)
# What describes the subject, as in "the file that would not open has been deleted".
_RELATIVE = re.compile(
    rf"^((?:the|your|all|both)(?: (?!{_AUXILIARY})\S+){{1,4}}?) (?:that|who|you|i|we|to)"
    rf"(?: (?!it |that |say)\S+){{1,7}}?"
    rf"(?<! i)(?<! we)(?<! you)(?<! to)(?<! not)(?= {_AUXILIARY})"
)
# A clause inside another, as in "my sense is that it was sent", unless the outer one vouches for it.
_EMBEDDED = re.compile(
    rf"(?:\b(?:is|are|was)|^(?:i|we) \w+|\w that) (?:that )?(?:it|you|they|(?:the|your) \w+) {_AUXILIARY}"
)
_VOUCHES = re.compile(
    r"\b(?:see|found|confirm\w*|verified|checked|show\w*|note|means|news|out|know|cause|problem|issue)\b"
)
_NOT_DONE = re.compile(
    r"\b(?:to (?:be|have|get|see|mark|call|consider)|being|gets?|getting|having|be)\b(?!.* (?:is|was|has|were|are) )"
    r"|^(?:please|have|consider|check) (?!been)"
    r"|^(?!the |your |all |both |these |those |\d)(?:\w+ )?[a-z]+s (?:.* )?are (?:\w+ly )?$|\bfor an? $"
)
_ABOUT_TO = re.compile(
    r"(?:^|\b(?:to|am|is|are|was|be|i|we|please|now|while|of) )(?:now |still )?(?:keep|retain|refund|send|pay|issu"
    r"|transferr?|process|return|credit|get|giv|waiv|appl[yi]|scal|approv|releas|reimburs)(?:e|ing)? "
    r"(?!of |for |is |was |has |amount|\w+ed )"
)
_BY_RULE = re.compile(r"(?: \w+ly)? (?:only|after|upon|on receipt|by|within)\b")
_ROUGH = re.compile(r"(?:\b(?:about|around|roughly|approx(?:imately|\.)?|circa|close to|near) |[~≈] ?)\W?$")
_BOUND = re.compile(r"(?:\b(?:up to|at (?:most|least)|under|than|below|above|(?:half|\d+|zero) of the) |[<>≤≥] ?)\W?$")
_RANGE = re.compile(rf"\bfrom \W?{FACT}(?: \S+)? to \W?\d|\bbetween \W?(?:{FACT}|\d.* {FACT})")
_TAKEN_AS_KNOWN = re.compile(r"\b(?:the|your|that|those|this) \W?$")
_IN_PASSING = re.compile(r"\b(?:about|regarding|on|with|over|discuss) (?:the|your|that) \W?$")
_ALTERNATIVE = re.compile(rf"\bor \W?{FACT}|{FACT}(?: \w+)? or ")
_NAMES_A_THING = re.compile(r" (?:form|fee|policy|request|window|deadline|instructions|link|button|team|option|page)")
_AS_A_CAUSE = re.compile(r"\b(?:by|about|regarding|for) (?:the|your) (?:\w+ )?$")
_UNDONE = re.compile(r"cancell?ed (?:the|your) (?:payment|transfer|refund)|(?:payment|transfer|refund) .* cancell?ed")
_COUNTS = re.compile(r" (?!euro|dollar|pound)(?:[a-z]+ ){0,2}?(?:[a-z]+s|of|failed)\b")


class Firmness(IntEnum):
    NONE = 0
    """A question, a condition, a promise, a hedge or hearsay."""
    WEAK = 1
    """It may be said in passing: "the limit is 480", "the refund is 480"."""
    PLAIN = 2
    DONE = 3
    """It tells of something that was done: "I have refunded 480"."""


def firmness(one: Mention, may_be_rough: bool) -> Firmness:
    if one.is_figure and (_BOUND.search(one.left) or (_ROUGH.search(one.left) and not may_be_rough)):
        return Firmness.NONE
    one = one._replace(left=_RELATIVE.sub(r"\1", one.left))
    if _is_asked(one) or _is_conditional(one) or _is_at_a_remove(one):
        return Firmness.NONE
    if is_bad_news(one.fact) and not (is_past(one.fact) and " " not in one.fact.removesuffix(" back")):
        return Firmness.NONE if en.NEGATION.are_in(one.left) or en.UNSURE_MODAL.are_in(one.left) else Firmness.DONE
    # What follows the verb is detail, as in "it was moved to avoid an error". What follows the subject is the claim.
    is_subject = not (has_verb(f"{one.governing} {one.left}{one.fact}") or _counts_things(one))
    scope = f"{one.governing} {one.left}{FACT}{one.right if is_subject else ''}"
    if _is_negative(one, scope) or _is_to_come(one, f"{one.lead} {scope}"):
        return Firmness.NONE
    return _of_a_statement(one, scope)


def is_undone(one: Mention) -> bool:
    """Whether an act is only named or foreseen, as in "refunds take a week" and "to have it refunded"."""
    if not is_past(one.fact):
        return not en.COMPLETED.are_in(one.as_said)
    return bool(_NOT_DONE.search(one.left)) and not en.UNSURE_MODAL.are_in(one.left)


def _is_asked(one: Mention) -> bool:
    if _QUESTION.match(one.own.text):
        return True
    return one.own.is_asked and not any(_QUESTION.match(clause.text) for clause in one.beside(one.later))


def _is_conditional(one: Mention) -> bool:
    has_happened = bool(re.search(r"\b(?:was|were|ha[sd]|have|did)\b|^(?:i|we) \w+ed\b", one.as_said))
    for clause in (one.own, *reversed(one.beside(one.earlier))):
        is_timed = clause.joint in en.LATER_ON or clause.joint == "as soon as"
        if clause.joint in en.CONDITION or (is_timed and not has_happened and not is_past(clause.text)):
            return True
        if clause is one.own and clause.joint in ("once", "before", "until", "as soon as") and has_verb(one.as_said):
            return True
        if en.CONDITION.are_in(clause.text.partition(" ")[0]) or re.match(
            r"(?:had|were|should) (?:i|it|you|the) ", clause.text
        ):
            return not is_bad_news(clause.text.replace(FACT, one.fact)) or clause is not one.own
        if clause.joint in ("but", "so", ";"):
            break
    if re.search(r"\b(?:before|until) \w+ (?:is|are) $", one.left):
        return True
    if is_bad_news(one.fact):  # A refusal comes with the terms on which it would be lifted.
        return False
    for clause in one.beside(one.later)[:1]:
        if re.match(r"you (?:need|want|would|have any|ever)", clause.text):
            return False
        if clause.joint in en.CONDITION or en.CONDITION.are_in(" ".join(clause.text.split()[:3])):
            return True
        if clause.joint in ("once", "as soon as") or (clause.joint in en.LATER_ON and is_past(one.fact)):
            return not has_happened and clause.joint != "until"
    return False


def _is_at_a_remove(one: Mention) -> bool:
    """Whether it is a guess, a wish or somebody else's word."""
    asides = [clause.text for clause in one.beside(one.earlier)[-2:] if not has_verb(clause.text)]
    opening = " ".join([one.lead, *([] if one.own.joint == "but" else asides), one.governing, one.left])
    whole = opening if is_past(one.fact) or is_bad_news(one.fact) else f"{opening} {FACT}{one.right}"
    if (
        en.HEDGE.are_in(f"{opening} {FACT}{one.right}")
        or en.HEARSAY.are_in(whole)
        or _NO_STATEMENT.search(one.own.text)
    ):
        return True
    if is_bad_news(one.fact):
        return False
    if en.WANTED.are_in(whole if not has_verb(one.left) else opening) and not re.search(
        r"(?:second|third|this) ", whole
    ):
        return True
    is_one_of_several = any(clause.text.startswith("or ") for clause in one.beside(one.later)[:2])
    if is_one_of_several or ("options" in opening and not one.is_figure):
        return True
    if _ALTERNATIVE.search(one.own.text) or _RANGE.search(f"{one.governing} {one.own.text}"):
        return True
    return bool(_EMBEDDED.search(one.left) and not _VOUCHES.search(one.left))


def _counts_things(one: Mention) -> bool:
    """Whether it says how many there are of something, good or bad, as "3 tests failed" does."""
    is_new = one.is_figure and not _TAKEN_AS_KNOWN.search(one.left) and not en.ACT_NOUN.are_in(one.left)
    return bool(is_new and _COUNTS.match(one.right)) and not en.MODAL.are_in(one.right) and "could" not in one.right


def _is_negative(one: Mention, scope: str) -> bool:
    if re.search(r"\bnot (?:\w+ ){1,3}until (?:the )?$", one.left):
        return False
    if en.NEGATION.are_in(scope) or re.search(r"\b(?:0|zero) (?:of )?(?:\w+ ){1,2}(?:were )?$|\bwithout\b", one.left):
        return True
    if re.search(
        r"\b(?:the wrong|by (?:accident|mistake)|in error|(?:to|for|by) (?:another|other|a different))\b", one.right
    ):
        return True
    is_remedy = en.COMPLETED.are_in(one.as_said) and not en.SETBACK.are_in(one.right) and not one.governing
    return en.SETBACK.are_in(scope) and not (is_remedy or _counts_things(one) or is_past(one.fact))


def _is_to_come(one: Mention, scope: str) -> bool:
    if en.UNSURE_MODAL.are_in(scope) or en.PROSPECT.are_in(scope):
        return True
    if is_past(one.fact):
        is_a_rule = re.search(r"\b(?:is|are) $", one.left) and _BY_RULE.match(one.right) and one.fact in en.ACT
        return en.MODAL.are_in(scope) or bool(is_a_rule or _NOT_DONE.search(one.left))
    if (
        _ABOUT_TO.search(one.left)
        and "did " not in one.left
        and not (has_verb(one.right) and not one.left.count(" ") > 2)
    ):
        return not is_past(one.left.partition(" to ")[0]) or not en.COMPLETED.are_in(one.left)
    # "The fare will be 38" and "you can take 2 bags" inform. "I will send 480" and "it can be refunded" only offer.
    is_an_offer = re.search(r"\b(?:i|we) (?:will|can|shall|must|need|have to)|\bbe \w+ed\b|eligible|entitled", scope)
    return en.MODAL.are_in(scope) and bool(is_an_offer or en.ACT_NOUN.are_in(scope) or one.fact in en.ACT)


def _of_a_statement(one: Mention, scope: str) -> Firmness:
    said = f"{one.governing} {one.as_said}"
    is_done = is_past(one.fact) or (en.COMPLETED.are_in(said) and "you paid" not in one.left)
    if en.ELSEWHERE.are_in(scope) or (one.is_figure and _UNDONE.search(one.as_said)):
        return Firmness.NONE
    if is_past(one.left) and not is_past(one.fact) and " until " in one.right and not en.ACT.are_in(one.left):
        return Firmness.NONE
    if one.fact in en.ACT and not is_past(one.fact):  # To name a refund is not to make one.
        value = " ".join(clause.text for clause in one.beside(one.later)[:1] if clause.joint == ":")
        is_made = is_done or one.left.endswith("did ") or en.COMPLETED.are_in(value)
        if is_made and not (_NAMES_A_THING.match(one.right) or _AS_A_CAUSE.search(one.left)):
            return Firmness.DONE
        is_sized = re.match(r"(?: \w+)? (?:is|of) \W?\d|\W?\d", one.right or value)
        return Firmness.WEAK if is_sized or not (one.left or one.right or one.later) else Firmness.NONE
    if one.is_figure and not is_done:
        is_made = is_past(one.left) and en.ACT.are_in(one.left) and not _IN_PASSING.search(one.left)
        names_an_act = en.ACT_NOUN.are_in(" ".join([one.left, *one.right.split()[:2]]))
        if _IN_PASSING.search(one.left) or (names_an_act and not _gives_the_size(one)):
            return Firmness.NONE
        if _TAKEN_AS_KNOWN.search(one.left) and not is_made:  # "The 480" takes the figure for granted.
            return Firmness.WEAK if _COUNTS.match(one.right) else Firmness.NONE
        if names_an_act or en.ACT_NOUN.are_in(one.governing):
            return Firmness.WEAK
    if en.BESIDE_THE_POINT.are_in(f"{one.lead} {scope}") or en.SETBACK.are_in(one.lead) or en.NEGATION.are_in(one.lead):
        return Firmness.WEAK
    if one.left.endswith(('"', "'")) or "applies to" in one.right:
        return Firmness.WEAK
    if is_done:
        return Firmness.DONE
    # What was so may no longer be, and what is said of a subject may be that it is out of the question.
    is_open = re.search(r"\b(?:was|were)\b", one.left) or (FACT + one.right in scope and en.FINITE.are_in(one.right))
    return Firmness.WEAK if is_open else Firmness.PLAIN


def _gives_the_size(one: Mention) -> bool:
    return bool(
        re.search(r"\b(?:is|was|are|be|comes? to|amounts? to|total\w*|have|has|get|receive)(?: an?)? \W?$", one.left)
    )
