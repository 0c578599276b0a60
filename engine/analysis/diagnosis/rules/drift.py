"""The agent lost track of a conversation of several turns."""

from collections.abc import Iterator
from itertools import chain

from tracestore.engine.analysis.diagnosis import wording
from tracestore.engine.analysis.diagnosis.case import Case, leaves
from tracestore.engine.analysis.diagnosis.failure import Cause
from tracestore.engine.analysis.diagnosis.wording import quoted, read, text_of
from tracestore.engine.scenarios.likeness import covers, opened

_STANDING = wording.cue(
    r"from (?:now|here)|going forward|for the rest|(?:always|never|only|whenever|remember|do not|don't)\b|keep in"
)
_CORRECTION = wording.cue(r"(?:actually|instead|rather|sorry|correction|scratch|make (?:it|that)|i meant?)\b|change")

_CALLS_MAX = 10
"""A wrong answer is put down only to the last few calls before it."""

_Found = Iterator[tuple[int, str, float]]


def drift(case: Case) -> Iterator[Cause]:
    """Without an expectation, nothing says which turn should have counted."""
    if len(case.asked) > 1 and case.is_scored:
        fix = "Have the agent restate the current subject and the user's standing constraints before it acts."
        for seq, evidence, confidence in (*_in_needed_calls(case), *_in_other_calls(case), *_in_the_answer(case)):
            yield Cause("drift", seq, evidence, confidence, fix)


def _turn_of(case: Case, value: str) -> int | None:
    """The first of the user's turns, from 1, in which the user or else a tool brought this up."""
    said = (number for number, one in enumerate(case.asked, 1) if read(one.text).mentions(value))
    given = (_turn_at(case, seq) for seq, result in case.results.items() if result.mentions(value))
    return next(chain(said, given), None)


def _turn_at(case: Case, seq: int) -> int:
    return sum(said.seq < seq for said in case.asked)


def _in_needed_calls(case: Case) -> _Found:
    for wanted in case.needed:
        for call in case.calls_to(*wanted.tool)[-1:]:
            now, given = _turn_at(case, call.seq), dict(leaves(call.args))
            for name, value in leaves(wanted.args):
                if covers(given.get(name), value):
                    continue
                right, wrong = _turn_of(case, value), _turn_of(case, given[name]) if name in given else None
                if wrong and wrong < now:
                    evidence = f"it gave {call.tool} the {name} {quoted(given[name])} of turn {wrong}"
                    yield call.seq, f"{evidence}, where turn {now} means {quoted(value)}", 0.88
                elif right and right < now:
                    yield call.seq, f"its call to {call.tool} lost the {name} {quoted(value)} of turn {right}", 0.88
                elif right and right > now:
                    yield call.seq, f"it did not call {call.tool} again for the {quoted(value)} of turn {right}", 0.8
                elif now > 1 and name not in given:
                    yield call.seq, f"its call to {call.tool} in turn {now} lacks the {name} {quoted(value)}", 0.65


def _in_other_calls(case: Case) -> _Found:
    latest = list(filter(case.is_latest, case.calls))[-_CALLS_MAX:] if case.answer_is_wrong else []
    for call in [*filter(case.is_latest, case.faulted), *latest]:
        given = dict(leaves(call.args))
        for name, value in given.items():
            turn = _turn_of(case, value)
            before = [
                other for one in case.calls if one.seq < call.seq for key, other in leaves(one.args) if key == name
            ]
            is_replaced = value in before and before[-1] != value
            is_corrected = any(_CORRECTION.search(said.text) for said in case.asked[turn or 0 :])
            if turn and turn < len(case.asked) and (is_replaced or is_corrected):
                yield call.seq, f"it gave {call.tool} the {name} {quoted(value)} of turn {turn}, since replaced", 0.76
            elif turn and turn < len(case.asked) and call in case.faulted and case.missed("forbidden_calls"):
                yield call.seq, f"it gave {call.tool} the {name} {quoted(value)} of turn {turn}, now ruled out", 0.66
        for turn, said in enumerate(case.asked[:-1] if call in case.faulted else (), 1):
            if _STANDING.search(said.text) and wording.stems(said.text) & wording.stems(call.tool):
                yield call.seq, f"its call to {call.tool} goes against turn {turn}: {quoted(said.text)}", 0.78
        for previous in [one for one in case.calls_to(call.tool) if not case.is_latest(one)][-1:]:
            for name, value in leaves(previous.args):
                if name not in given and _turn_of(case, value):
                    yield call.seq, f"its call to {call.tool} dropped the {name} {quoted(value)}", 0.72


def _in_the_answer(case: Case) -> _Found:
    if not (answer := case.answer) or not case.answer_is_wrong:
        return
    last = len(case.asked)
    for fact in case.forbidden_said:
        if (turn := _turn_of(case, fact)) and turn < last:
            yield answer.seq, f"the answer goes back to {quoted(fact)} of turn {turn}", 0.8
    for fact in case.lacking:
        if (turn := _turn_of(case, fact)) and turn < last:
            yield answer.seq, f"the answer has lost {quoted(fact)} of turn {turn}", 0.74
    current = read("\n".join([case.asked[-1].text, *(text_of(c.result) for c in case.calls if case.is_latest(c))]))
    for call in (one for one in case.sound if not case.is_latest(one)):
        for _, value in leaves(opened(call.result)):
            if read(answer.text).asserts(value) and not current.mentions(value):
                yield answer.seq, f"the answer reuses {quoted(value)} from turn {_turn_at(case, call.seq)}", 0.68
    for turn, said in enumerate(case.asked[:-1], 1):
        if _STANDING.search(said.text):
            yield answer.seq, f"the answer is wrong after a standing request in turn {turn}: {quoted(said.text)}", 0.61
