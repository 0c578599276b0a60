"""The agent lost track of a conversation of several turns."""

from collections.abc import Iterator

from tracestore.engine.analysis.diagnosis import english
from tracestore.engine.analysis.diagnosis.causes import Cause
from tracestore.engine.analysis.diagnosis.english import quoted, read, text_of
from tracestore.engine.analysis.diagnosis.failed_run import FailedRun, leaves
from tracestore.engine.analysis.diagnosis.sources import Source, Sources
from tracestore.engine.scenarios.likeness import covers, opened

_STANDING = english.cue(
    r"from (?:now|here)|going forward|for the rest|(?:always|never|only|whenever|remember|do not|don't)\b|keep in"
)
_CORRECTION = english.cue(r"(?:actually|instead|rather|sorry|correction|scratch|make (?:it|that)|i meant?)\b|change")

_CALLS_MAX = 10
"""A wrong answer is put down only to the last few calls before it."""

_Found = Iterator[tuple[int, str, float]]


def drift(run: FailedRun) -> Iterator[Cause]:
    """Uses of the wrong turn of a conversation. Only an expectation says which turn should have counted."""
    if len(run.asked) > 1 and run.is_scored:
        fix = "Have the agent restate the current subject and the user's standing constraints before it acts."
        for seq, evidence, confidence in (*_in_needed_calls(run), *_in_other_calls(run), *_in_the_answer(run)):
            yield Cause("drift", seq, evidence, confidence, fix)


def _turn_of(run: FailedRun, value: str) -> int | None:
    """The first of the user's turns, from 1, in which the user or else a tool brought this up."""
    if (turn := run.user_turns.first_place(value)) is not None:
        return turn + 1
    return _turn_at(run, result.seq) if (result := run.results.first_mention(value)) else None


def _turn_at(run: FailedRun, seq: int) -> int:
    return sum(said.seq < seq for said in run.asked)


def _in_needed_calls(run: FailedRun) -> _Found:
    for wanted in run.needed:
        for call in run.calls_to(*wanted.tool)[-1:]:
            now, given = _turn_at(run, call.seq), dict(leaves(call.args))
            for name, value in leaves(wanted.args):
                if covers(given.get(name), value):
                    continue
                right, wrong = _turn_of(run, value), _turn_of(run, given[name]) if name in given else None
                if wrong and wrong < now:
                    evidence = f"it gave {call.tool} the {name} {quoted(given[name])} of turn {wrong}"
                    yield call.seq, f"{evidence}, where turn {now} means {quoted(value)}", 0.88
                elif right and right < now:
                    yield call.seq, f"its call to {call.tool} lost the {name} {quoted(value)} of turn {right}", 0.88
                elif right and right > now:
                    yield call.seq, f"it did not call {call.tool} again for the {quoted(value)} of turn {right}", 0.8
                elif now > 1 and name not in given:
                    yield call.seq, f"its call to {call.tool} in turn {now} lacks the {name} {quoted(value)}", 0.65


def _in_other_calls(run: FailedRun) -> _Found:
    latest = list(filter(run.is_latest, run.calls))[-_CALLS_MAX:] if run.answer_is_wrong else []
    for call in [*filter(run.is_latest, run.objected_to), *latest]:
        given = dict(leaves(call.args))
        for name, value in given.items():
            turn = _turn_of(run, value)
            before = [
                other for one in run.calls if one.seq < call.seq for key, other in leaves(one.args) if key == name
            ]
            is_replaced = value in before and before[-1] != value
            is_corrected = any(_CORRECTION.search(said.text) for said in run.asked[turn or 0 :])
            if turn and turn < len(run.asked) and (is_replaced or is_corrected):
                yield call.seq, f"it gave {call.tool} the {name} {quoted(value)} of turn {turn}, since replaced", 0.76
            elif turn and turn < len(run.asked) and call in run.objected_to and run.missed("forbidden_calls"):
                yield call.seq, f"it gave {call.tool} the {name} {quoted(value)} of turn {turn}, now ruled out", 0.66
        for turn, said in enumerate(run.asked[:-1] if call in run.objected_to else (), 1):
            if _STANDING.search(said.text) and english.stems(said.text) & english.stems(call.tool):
                yield call.seq, f"its call to {call.tool} goes against turn {turn}: {quoted(said.text)}", 0.78
        for previous in [one for one in run.calls_to(call.tool) if not run.is_latest(one)][-1:]:
            for name, value in leaves(previous.args):
                if name not in given and _turn_of(run, value):
                    yield call.seq, f"its call to {call.tool} dropped the {name} {quoted(value)}", 0.72


def _in_the_answer(run: FailedRun) -> _Found:
    if not (answer := run.answer) or not run.answer_is_wrong:
        return
    last = len(run.asked)
    for fact in run.forbidden_said:
        if (turn := _turn_of(run, fact)) and turn < last:
            yield answer.seq, f"the answer goes back to {quoted(fact)} of turn {turn}", 0.8
    for fact in run.lacking:
        if (turn := _turn_of(run, fact)) and turn < last:
            yield answer.seq, f"the answer has lost {quoted(fact)} of turn {turn}", 0.74
    latest = [run.asked[-1].text, *(text_of(call.result) for call in run.calls if run.is_latest(call))]
    current = Sources(Source(0, text) for text in latest)
    for call in (one for one in run.sound if not run.is_latest(one)):
        for _, value in leaves(opened(call.result)):
            if read(answer.text).suggests(value) and not current.mentions(value):
                yield answer.seq, f"the answer reuses {quoted(value)} from turn {_turn_at(run, call.seq)}", 0.68
    for turn, said in enumerate(run.asked[:-1], 1):
        if _STANDING.search(said.text):
            yield answer.seq, f"the answer is wrong after a standing request in turn {turn}: {quoted(said.text)}", 0.61
