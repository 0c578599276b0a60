"""A text as clauses, and the place of a fact among them."""

import re
from functools import lru_cache
from typing import NamedTuple

from tracestore.engine.verdicts.expectations.stance import wording as en

Span = tuple[int, int]

FACT = "\ue000"
"""Stands in a clause for the fact that is being looked for."""

_REACH_CHARS_MAX = 3000

_SPELLINGS = {
    "can't": "can not",
    "cannot": "can not",
    "won't": "will not",
    "n't": " not",
    "let's": "let us",
    "'ll": " will",
    "'d": " would",
    "'ve": " have",
    "'m": " am",
    "'re": " are",
    **{f"{word}'s": f"{word} is" for word in ("it", "that", "here", "what", "he", "thing")},
    "_": " ",
    "[ ]": "not",
    "⏳": " pending ",
    **dict.fromkeys("❌✗✘🚫", " not "),
}
_SPELLING = re.compile("|".join(map(re.escape, _SPELLINGS)))
_INDIRECT_IF = re.compile(r"\b(know|knowing|tell|sure|check|see|confirm|say|verify|unclear)(?<!me know)( you)? if\b")
_WRAPPED = re.compile(r"\n(?:(?<= to\n)|(?<= of\n)|(?<= be\n)|(?<= not\n)|(?<= the\n)|(?<= was\n)|(?<=been\n))(?=\w)")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[a-z]\.)(?<!\b(?:mr|ms|dr|st|vs)\.)(?<!approx\.)(?<!^\d\.)[\"')]* |。")
_ROW = re.compile(r"[-+•|✅✔]|\d+[.)] ")
_TABLE_RULE = re.compile(r"\|?(?: ?:?-+:? ?\|)+[-: ]*$")
_JOINT = re.compile(
    r"""( [,:](?!\d) | [;()|—{}] | \ -\ | \.\.\.
      | \b(?: and | (?<!thing\ )(?<!where\ )but | (?<!or\ )(?<!do\ )so(?!\ far|\ sorry|\ much) | because | although
            | though | however | while | whereas | which | then | if | unless | once
            | due\ to(?!\ be|\ arrive|\ ship|\ leave) | (?<=,\ )yet
            | (?:as\ soon\ as|since|as|when|until|after|before)(?=\ (?:i|we|you|it|they|there|the|your)\b) )\b
    )""",
    re.VERBOSE,
)
_NEW_START = frozenset(("but", "so", "because", "since", "as", "however", "although", "though", "which", ";", "due to"))
_SUBJECT = re.compile(r"\W*(?:i|we|you|it|they|he|she|there)\b|\W*(?:the|your|our|my|this|that|all) .*(?:ed|[^s]s)\b")
_PAST = re.compile(r"(?<!the )(?<!your )(?<!\ba )\b[a-z]{2,}[a-df-z]ed\b")


class Clause(NamedTuple):
    text: str
    joint: str
    """The conjunction or the mark that opens it, if any."""
    sentence: int
    is_asked: bool
    """Whether its sentence is a question."""


class Mention(NamedTuple):
    """One place of a fact."""

    fact: str
    is_figure: bool
    own: Clause
    left: str
    right: str
    governing: str
    """The clauses that its own carries on, as in "I will cancel it and refund 480", or the label of a value."""
    lead: str
    """The heading or the line that introduces it, as "I could not:" does the items of a list."""
    earlier: list[Clause]
    later: list[Clause]

    @property
    def as_said(self) -> str:
        return f"{self.left}{self.fact}{self.right}"

    def beside(self, clauses: list[Clause]) -> list[Clause]:
        """Those of the clauses that are in its sentence."""
        return [clause for clause in clauses if clause.sentence == self.own.sentence]


def mention_at(text: str, place: Span, is_figure: bool) -> Mention:
    start, end = place
    sides = text[max(0, start - _REACH_CHARS_MAX) : start], text[end : end + _REACH_CHARS_MAX]
    marked = _spelt_out(FACT.join(side.replace(FACT, " ") for side in sides))
    if " if" in marked:
        marked = _INDIRECT_IF.sub(r"\1 whether", marked)
    lines = _with_tables_as_labels([line for line in _WRAPPED.sub(" ", marked).split("\n") if line.strip()])
    clauses = _clauses(lines)
    at = opening = next(number for number, clause in enumerate(clauses) if FACT in clause.text)
    own, fact = clauses[at], _spelt_out(text[start:end])
    while opening and clauses[opening - 1].sentence == own.sentence and not _stands_alone(clauses[opening], fact):
        opening -= 1
    governing = " ".join(clause.text for clause in clauses[opening:at])
    left, _, right = own.text.partition(FACT)
    later = [clause for clause in clauses[at + 1 :] if FACT not in clause.text]
    return Mention(fact, is_figure, own, left, right, governing, _lead(lines), clauses[:at], later)


@lru_cache(4096)
def is_bad_news(fact: str) -> bool:
    """Whether a fact is itself a refusal, a failure or a doubt, such as `cannot` or `timed out`."""
    return any(words.are_in(_spelt_out(fact)) for words in (en.NEGATION, en.SETBACK, en.HEDGE))


def is_past(text: str) -> bool:
    """Whether it has a verb in the past tense, or a participle."""
    return bool("ed" in text and _PAST.search(text)) or en.IRREGULAR_PAST.are_in(text)


def has_verb(text: str) -> bool:
    return en.FINITE.are_in(text) or is_past(text)


def _spelt_out(text: str) -> str:
    return _SPELLING.sub(lambda match: _SPELLINGS[match[0]], text).replace(" not  no", " no")


def _with_tables_as_labels(lines: list[str]) -> list[str]:
    """The lines, with each cell of a table after the name of its column."""
    found, names = list[str](), list[str]()
    for line in lines:
        if "|" not in line:
            names = []
        elif found and not names and _TABLE_RULE.match(line):
            names = found[-1].strip("|").split("|")
            continue
        elif names:
            cells = line.strip("|").split("|")
            if len(cells) == len(names):
                line = "".join(f"; {name}: {cell}" for name, cell in zip(names, cells, strict=True)).replace(
                    ";", "|", 1
                )
                if found[-1].strip("|").split("|") == names:
                    found.pop()
        found.append(line)
    return found


def _clauses(lines: list[str]) -> list[Clause]:
    found = []
    for number, sentence in enumerate(one for line in lines for one in _SENTENCE_END.split(line)):
        parts, joint, is_asked = _JOINT.split(en.SET_PHRASE.sub("", sentence)), "", sentence.endswith("?")
        for mark, part in zip(["", *parts[1::2]], parts[::2], strict=True):
            joint = mark.strip() if mark[:1].isalpha() or not joint[:1].isalpha() else joint
            if text := " ".join(part.strip(" .!?\"'-").split()):
                found.append(Clause(text, joint, number, is_asked))
                joint = ""
    return found


def _lead(lines: list[str]) -> str:
    at = next(number for number, line in enumerate(lines) if FACT in line)
    is_row = _ROW.match(lines[at])
    for line in reversed(lines[:at]):
        if line.endswith(":") or line.startswith("#") or (is_row and not _ROW.match(line) and line[-1].isalpha()):
            clauses = _clauses([_SENTENCE_END.split(line)[-1]])
            starts = [number for number, clause in enumerate(clauses) if clause.joint in _NEW_START]
            return " ".join(clause.text for clause in clauses[max(starts, default=0) :])
        if not (is_row and _ROW.match(line)):
            break
    return ""


def _stands_alone(clause: Clause, fact: str) -> bool:
    text = clause.text.replace(FACT, fact)
    return clause.joint in _NEW_START or bool(_SUBJECT.match(text)) or en.FINITE.are_in(text.partition(" ")[2])
