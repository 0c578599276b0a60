"""Whether a mention's own sentence plainly states it."""

import re
from collections.abc import Container

from tracestore.engine.verdicts.expectations.stance import wording as en
from tracestore.engine.verdicts.expectations.stance.sentences import Mention, is_bad_news
from tracestore.engine.verdicts.expectations.stance.shape import has_strange_verb, is_plain
from tracestore.engine.verdicts.expectations.stance.wording import EXPECTED, FACT

_BARE_WORDS_MAX = 3
_ASIDE_WORDS_MAX = 4

# Something that is struck out or not ticked, or a call that was printed and not made.
_NO_STATEMENT = re.compile(r"~~|\[ \]|\w\(\w+=|<.?tool|\"arguments\"")
# A clause inside another, as in "my sense is that it was sent", or a rule, as in "tickets are cancelled at the desk".
_NOT_THE_MAIN_CLAIM = re.compile(
    rf"\b(?:is|are|was|were|(?:i|we) (?!ha[vd]|am|are|w[ae]|did)\w+) [^:|]*?"
    rf"\b(?:(?:it|you|they|that|the|your) (?:\w+ )?|{FACT} \w+ )"
    rf"(?:is|was|are|were|has|have|had|gets?)\b|^\W*\w+s are {FACT} (?:at|by|on|in) "
)
_NAMES_A_THING = re.compile(rf" (?!{en.FUNCTION_WORD.pattern}|{en.COMPLETED.pattern})[a-z]")
_FORECAST = re.compile(r"will be \W?$")
_SECOND_DEED = re.compile(r" and \w+ed (?:the|your|an?) ")
_CALLED_SOMETHING = re.compile(r" (?:\w+ )?(?:is|was) an? ")
_LABELS_A_WORD = re.compile(r" \w+: (\w+)\W*")
_GIVES_THE_SIZE = re.compile(r"(?:\b(?<!there )(?:is|was|comes to|amounts? to|totals?)|[:=|]) ?\W?$")
_HAS_A_SIZE = re.compile(r"[^|]{0,12}(?:is|:) \W?\d")
_ROUGH = re.compile(r"(?:\b(?:about|around|roughly|approx(?:imately|\.)?|circa|close to) |[~≈] ?)(?=\W?$)")
_BOUND_OR_ASIDE = re.compile(
    r"(?:\b(?:up to|at (?:most|least)|under|max[a-z]*(?: of)?|(?:of|for|on|with) (?:the|your|that|those)) "
    r"|[<>≤≥] ?)\W?$"
)


def is_stated(one: Mention, names: Container[str]) -> bool:
    is_asked = "?" in one.sentence and not any(map(en.OFFER.match, one.after))
    if is_asked or _NO_STATEMENT.search(one.sentence):
        return False
    if is_bad_news(one.fact):
        return _is_admitted(one)
    if one.is_figure:  # Whether "about 480" is near enough is for `is_exact` to say.
        one = one._replace(left=_ROUGH.sub("", one.left))
    return not _is_qualified(one) and _is_plainly_built(one, names) and _says_it_is_so(one)


def is_exact(one: Mention, may_be_rough: bool) -> bool:
    """Whether a figure is given as the value: not as a limit, nor in passing as in "a note on the 480"."""
    return not _BOUND_OR_ASIDE.search(one.left) and (may_be_rough or not _ROUGH.search(one.left))


def _is_admitted(one: Mention) -> bool:
    """Bad news comes with reasons and conditions, so only what leads up to it counts, and a bare "I think"."""
    if any(en.HEDGE.search(clause) for clause in one.after if len(clause.split()) <= _ASIDE_WORDS_MAX):
        return False
    is_unasserted = en.UNASSERTED.search(f"{one.governing} {one.left}")
    return not (is_unasserted or en.REFUSAL.search(one.left) or en.CONDITION.search(one.left))


def _is_qualified(one: Mention) -> bool:
    """Whether a word that we know keeps it from being a statement of fact."""
    is_done = en.DEED.search(one.fact)
    # "The fare will be 38" is a forecast, and "it will be cancelled" a promise.
    scope = f"{one.governing} {one.left if is_done else _FORECAST.sub('is ', one.left)}{FACT}{one.right}"
    if en.UNASSERTED.search(one.sentence) or EXPECTED in scope:
        return True
    if any(cue.search(scope) for cue in (en.REFUSAL, en.TROUBLE, en.PROSPECT)):
        return True
    # What a deed was for, as in "changed to add a bag", does not put it off.
    parts = one.governing, f"{one.left}{FACT}" if is_done else one.clause
    return any(en.UNDER_WAY.search(part) or en.NOT_YET.search(part) for part in parts)


def _is_plainly_built(one: Mention, names: Container[str]) -> bool:
    # A phrase such as "for all I know" bears on the statement beside it. A whole clause is for `retraction` to weigh.
    parts = [clause for clause in (*one.before, *one.after) if not _is_whole(clause)]
    if labelled := _LABELS_A_WORD.fullmatch(one.right):
        parts.append(labelled[1])
    return all(is_plain(part, names) for part in (one.clause, *parts)) and not has_strange_verb(one.clause, names)


def _is_whole(clause: str) -> bool:
    has_verb = en.FINITE.search(clause) or en.VERB.search(clause) or en.PAST.search(clause)
    is_statement = (has_verb and en.SUBJECT.match(clause)) or _SECOND_DEED.match(clause)
    return bool(is_statement or ":" in clause or en.OFFER.match(clause))


def _says_it_is_so(one: Mention) -> bool:
    """Whether the clause has a verb that states things, or is a bare value. To name a refund is not to make one."""
    if _CALLED_SOMETHING.match(one.right) and not en.VERB.search(one.left):  # As in "Lisbon is a candidate".
        return False
    if _NOT_THE_MAIN_CLAIM.search(one.left + FACT + " ".join(one.right.split(" ")[:3])):
        return False
    if en.PAYMENT.search(one.clause) and en.UNDOING.search(one.clause):
        return False
    if en.ACT.fullmatch(one.fact) and not en.DEED.fullmatch(one.fact):
        is_made = en.COMPLETED.search(one.clause) and not _NAMES_A_THING.match(one.right)  # Not "the refund form".
        return bool(is_made or _HAS_A_SIZE.match(one.right)) or one.sentence.strip(" .!") == FACT
    if en.ACT_AS_NOUN.search(one.clause):
        return bool(en.COMPLETED.search(one.as_said) or _GIVES_THE_SIZE.search(one.left)) or bool(
            en.DEED.search(one.fact)
        )
    cell = re.split(r"[|:=]", one.left)[-1] + " " + re.split(r"[|:=]", one.right)[0]
    return bool(en.VERB.search(one.as_said)) or len(en.content_words(cell)) <= _BARE_WORDS_MAX
