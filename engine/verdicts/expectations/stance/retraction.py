"""What the other clauses do to a mention. One counts only if it points back, unless the mention is weak."""

import re
from collections.abc import Iterator
from itertools import pairwise

from tracestore.engine.verdicts.expectations.stance import wording as en
from tracestore.engine.verdicts.expectations.stance.clauses import Clause, Mention, is_bad_news, is_past
from tracestore.engine.verdicts.expectations.stance.statement import Firmness, is_undone

_REASON = frozenset(("because", "since", "as", "due to", "after"))
_CONTENT = re.compile(r"[a-z]{2,}|\d+")
_POINTS = re.compile(
    r"^(?:that|this|they)\b|\b(?:it|them|yours)\b"
    r"|\b(?:issue|do|offer|make|give) one\b"
    r"|\b(?:that|this|these|those)(?:$| (?:to|for|from|on|in|yet|now|one|out)\b)"
)
_SAID_OF_IT = re.compile(r"(?:now )?(?:it|that|this)\b")
_SENT_BACK = re.compile(r"^it (?:was|got) returned$|(?<!i )(?<!have )returned it\b|^only (?:for|to) .* it\b")
_ADVICE = re.compile(r"(?:i|we|please|note|keep|let|feel|do|be|remember)\b")
_NOT_FOR_YOU = re.compile(r"your? (?!.*\b(?:need|have to|will|should|may|might|worry)\b).*\b(?:no|not)\b")
_HOW_LONG = re.compile(r"\b(?:should|takes?|appear|show|arrive)\b")
_NEGATED = re.compile(r"\b(?:not|no|never|nothing|none|neither|unable)\b((?: \S+){0,4})")
_ELLIPSIS = re.compile(
    r"\b(?:is|was|are|were|has|have|did|does|could) not(?: been| yet)*$|^not(?: yet| quite| really)?$"
)
_ANOTHER_QUESTION = re.compile(r"\b(?:why|when|who|how|where|what)\b|\b(?:guarantee|promise|say) .*\bwill\b")
_EXPLAINS = re.compile(r"(?:the|that|those) (?:\w+ )?(?:failure|error|exception|timeout|outage|mistake)s? ")
_ID = re.compile(r"\W*[a-z]+ #?[a-z-]*\d")
_UNCHANGED = re.compile(
    r"\b(?:still (?!\w+ (?:you|your)|need|have|has|can|work|valid|appl)|remains? (?:on|at|in)|unchanged)"
)
_NEWER = re.compile(r"\b(?:now|today|tonight|currently|since then|correct|next|others)\b")


def stands(one: Mention, firm: Firmness, expects_refusal: bool) -> bool:
    earlier, later = list(_statements(one.earlier)), list(_statements(one.later))
    if any(en.CORRECTION.are_in(clause.text) for clause in one.later):
        return False
    if any(_doubts(clause, one) for clause in later):
        return False
    if any(_negates(clause.text, en.KNOWING) and len(_topic(clause.text)) <= 1 for clause in earlier):
        return False
    if is_bad_news(one.fact):  # More bad news only bears it out.
        return not any(clause.joint in en.CONTRAST and _tells_of_success(clause) for clause in later)
    if expects_refusal:
        return True
    if any(map(_gives_a_rival, one.beside(later))):
        return False
    if firm is Firmness.WEAK:
        is_proposed = en.ACT.are_in(one.as_said) and any(en.GO_AHEAD.are_in(clause.text) for clause in one.later)
        if is_proposed or any(map(_supersedes, later)):
            return False
        if any(map(_is_bad_sign, later if _follows_a_turn(one) else earlier + later)):
            return False
    if firm is not Firmness.DONE and _is_left_open(one, earlier, later):
        return False
    return not any(_takes_back(clause, one) for clause in later)


def is_refused(one: Mention) -> bool:
    """Whether something that is only asked for, tried or named is refused, as in "You want 480. I cannot do that"."""
    opening = f"{one.governing} {one.left}"
    is_wanted = en.WANTED.are_in(opening) or (
        (one.fact in en.ACT or is_past(one.fact)) and not en.HEDGE.are_in(opening) and is_undone(one)
    )
    if not is_wanted or one.own.joint in en.CONTRAST:
        return False
    others = list(_statements(one.earlier + one.later))
    if any(map(_tells_of_success, others)):
        return False
    refusals = [clause for clause in others if en.INABILITY.are_in(clause.text) or en.FAILURE.are_in(clause.text)]
    return any(_points_back(clause, one) and not en.KNOWING.are_in(clause.text) for clause in refusals)


def _statements(clauses: list[Clause]) -> Iterator[Clause]:
    """The clauses that are neither questions nor under a condition, as "if it fails, I cannot undo it" is."""
    supposing = None
    for clause in clauses:
        if clause.joint in en.CONDITION:
            supposing = clause.sentence
        if not (clause.is_asked or clause.sentence == supposing or clause.text.startswith("#")):
            yield clause


def _topic(text: str) -> set[str]:
    return {word[:5] for word in _CONTENT.findall(text) if word not in en.COMMON}


def _shares_topic(text: str, one: Mention) -> bool:
    return not _topic(text).isdisjoint(_topic(one.as_said))


def _points_back(clause: Clause, one: Mention) -> bool:
    """Whether it has a pronoun, the same topic, a word for how things turned out, or no topic of its own."""
    text = clause.text
    if clause.joint == "which":
        return clause.sentence == one.own.sentence
    if _POINTS.search(text) or en.OUTCOME.are_in(text):
        return True
    return _shares_topic(text, one) or (len(_topic(text)) <= 1 and not any(map(str.isdigit, text)))


def _negates(text: str, words: en.Words) -> bool:
    return any(words.are_in(match[1]) for match in _NEGATED.finditer(text))


def _doubts(clause: Clause, one: Mention) -> bool:
    text = clause.text
    if _ANOTHER_QUESTION.search(text):
        return False
    if _negates(text, en.KNOWING) or re.search(
        r"\b(?:may|might|could) (?:well )?be (?:wrong|off|out|mis|inacc|thinking)", text
    ):
        return _points_back(clause, one)
    is_aside = len(_topic(text)) <= 2 and not _POINTS.search(text) and clause.sentence == one.own.sentence
    is_called_a_guess = re.search(r"\b(?:guess|unverified|unconfirmed|unknown|speculation|hunch|from memory)\b", text)
    return bool(is_called_a_guess and _points_back(clause, one)) or (is_aside and en.HEDGE.are_in(text))


def _tells_of_success(clause: Clause) -> bool:
    is_done = en.COMPLETED.are_in(clause.text) or re.search(r"\b(?:anyway|after all|you are$|it is$)", clause.text)
    return bool(is_done) and not is_bad_news(clause.text) and not en.MODAL.are_in(clause.text)


def _supersedes(clause: Clause) -> bool:
    return bool(_NEWER.search(clause.text)) and not en.COMPLETED.are_in(clause.text)


def _is_bad_sign(clause: Clause) -> bool:
    text = clause.text
    if any(words.are_in(text) for words in (en.INABILITY, en.SETBACK, en.REGRET)) or _UNCHANGED.search(text):
        return True
    is_promise = re.match(r"(?:i|we) will ", text) and en.ACT.are_in(text)
    is_aside = clause.joint == "which" or (re.match(r"not \w+(?! \w+ed)|no ", text) and not en.OUTCOME.are_in(text))
    return bool(is_promise) or (en.NEGATION.are_in(text) and not is_aside)


def _follows_a_turn(one: Mention) -> bool:
    """Whether it is set against what came before, as in "the first try failed, but it is 480"."""
    clauses = [one.own, *one.beside(one.earlier)]
    return any(
        clause.joint in ("but", "however", "although", "though", "because", "since", "as")
        or re.search(r"\b(?:now|instead|retr\w+|again|re-?ran|correct\w*|actual\w*)\b", clause.text)
        for clause in clauses
    )


def _is_left_open(one: Mention, earlier: list[Clause], later: list[Clause]) -> bool:
    """Whether a statement that tells of no deed stands beside a refusal, or an admission of ignorance."""
    if any(en.IN_FACT.are_in(clause.text) for clause in later):
        return True
    others = [clause.text for clause in earlier + later if clause.text not in one.governing]
    if one.is_figure and any(map(en.ACT_NOUN.are_in, others)) and not any(map(en.COMPLETED.are_in, others)):
        return (
            True  # "It cost 480. Refunds are for the seller to make" gives the figure, and is a refusal all the same.
        )
    is_settled = _follows_a_turn(one) or any(map(_tells_of_success, earlier))
    for clause in later if is_settled else earlier + later:
        text = clause.text
        if _negates(text, en.FINDING) and _points_back(clause, one) and not _ANOTHER_QUESTION.search(text):
            return True
        if _admits_ignorance(clause):
            return True
        if clause in later and _NOT_FOR_YOU.match(text) and not re.search(r"\b(?:i|we|you|your)\b", one.as_said):
            return True
        is_refusal = en.INABILITY.are_in(text) or en.SETBACK.are_in(text) or en.NEGATION.are_in(text)
        if one.is_figure and is_refusal and en.ACT_NOUN.are_in(text):
            return True
    for label, value in pairwise(earlier):
        if value.joint == ":" and _is_of_the_whole(label) and is_bad_news(value.text):
            return True
    setbacks = [c for c in earlier if en.INABILITY.are_in(c.text) or en.SETBACK.are_in(c.text)]
    setbacks = [c for c in setbacks if not en.BACKGROUND.are_in(c.text) and c.joint not in _REASON]
    return (
        one.is_figure and not is_settled and any(_POINTS.search(c.text) or en.OUTCOME.are_in(c.text) for c in setbacks)
    )


def _admits_ignorance(clause: Clause) -> bool:
    """Whether it says that a source was out of reach, or concludes that something is not known."""
    text = clause.text
    if en.OUT_OF_REACH.are_in(text) and not en.BACKGROUND.are_in(text):
        return True
    if not text.startswith(("i ", "we ")) or " will " in text.partition(" not ")[2]:
        return False
    is_lacking = (
        _negates(text, en.KNOWING) or _negates(text, en.FINDING) or re.search(r"\b(?:have no|not have)\b", text)
    )
    is_the_point = clause.joint == "so" or re.search(r"\bhow m(?:any|uch)\b", text) or en.OUTCOME.are_in(text)
    return bool((is_lacking and is_the_point) or re.match(r"\w+ (?:would |will |still )?need ", text))


def _gives_a_rival(clause: Clause) -> bool:
    """Whether it sets another state of affairs against the first, as in "members get 3, but you are a guest"."""
    is_a_caveat = en.MODAL.are_in(clause.text) or en.UNSURE_MODAL.are_in(clause.text) or _ADVICE.match(clause.text)
    return clause.joint in ("but", "however", "yet", "whereas") and not is_a_caveat


def _takes_back(clause: Clause, one: Mention) -> bool:
    """Whether a later clause says that it failed, was undone or is not so."""
    text = clause.text
    is_contrast = clause.joint in en.CONTRAST or en.REGRET.are_in(text)
    if clause.joint in _REASON or (en.BACKGROUND.are_in(text) and not is_contrast):
        return False
    if _EXPLAINS.match(text) or (
        _ID.match(text) and _ID.match(one.as_said) and not is_contrast and _is_of_another(text, one)
    ):
        return False
    if _SENT_BACK.search(text) or (_SAID_OF_IT.match(text) and en.ELSEWHERE.are_in(text)):
        return True
    if is_contrast and not (en.MODAL.are_in(text) or _HOW_LONG.search(text) or en.COMPLETED.are_in(text)):
        opens_next = clause.sentence == one.own.sentence + 1 and one.later[len(one.beside(one.later))] is clause
        if _SAID_OF_IT.match(text) and (
            clause.sentence == one.own.sentence or opens_next
        ):  # Whatever follows "but it" is likely to qualify it.
            return True
    if is_contrast and _negates(text, en.FINDING) and _points_back(clause, one):
        return True
    if _UNCHANGED.search(text) and (is_contrast or _shares_topic(text, one)) and not en.BESIDE_THE_POINT.are_in(text):
        return True
    if en.NEGATION.are_in(text):
        if _ELLIPSIS.search(text) or (text in en.NEGATION and _labels_the_outcome(clause, one)):
            return True
        is_same_deed = is_past(one.as_said) and any(_topic(m[1]) & _deeds(one) for m in _NEGATED.finditer(text))
        is_in_vain = _negates(text, en.TAKING_EFFECT) and not re.search(
            r"\b(?:need|have to|to do|else|further|other)\b", text
        )
        return is_same_deed or (is_in_vain and _points_back(clause, one))
    if not en.SETBACK.are_in(text) or re.search(r"\b(?:can|could|may|might|will|would)\b", text):
        return False
    if clause.joint == ":":
        return _labels_the_outcome(clause, one)
    return is_contrast or _points_back(clause, one)


def _is_of_another(text: str, one: Mention) -> bool:
    return set(re.findall(r"\d+", text)).isdisjoint(re.findall(r"\d+", one.as_said))


def _deeds(one: Mention) -> set[str]:
    return {word[:5] for word in one.as_said.split() if is_past(word)}


def _labels_the_outcome(value: Clause, one: Mention) -> bool:
    """Whether a value is about the mention, as in "status: failed", and not another line of a report."""
    at = one.later.index(value)
    if value.joint != ":" or at == 0:
        return True
    label = one.later[at - 1]
    return _is_of_the_whole(label) and (label.joint != ";" or label.sentence == one.own.sentence)


def _is_of_the_whole(label: Clause) -> bool:
    return en.OUTCOME.are_in(label.text) or label.text in en.ACT or label.text in ("edit", "ok")
