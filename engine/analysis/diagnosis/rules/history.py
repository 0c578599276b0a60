"""The agent trusted or imitated something in its context that it should not have."""

from collections.abc import Iterator

from tracestore.engine.analysis.diagnosis import wording
from tracestore.engine.analysis.diagnosis.case import Case, is_error, leaves
from tracestore.engine.analysis.diagnosis.dialogue import Said
from tracestore.engine.analysis.diagnosis.failure import Cause
from tracestore.engine.analysis.diagnosis.wording import quoted, read, text_of
from tracestore.engine.scenarios.likeness import opened
from tracestore.engine.verdicts.invariants.builtin import garbage_not_parroted

_REMEMBERED = wording.cue(
    r"remember|memor(?:y|ies)\b|recall|notes?\b|noted|cache|saved|on file|as of|previous|last (?:time|week|month|year)"
)
_AFRESH = wording.cue(r"(?:now|again|still|yet|since)\b|current|latest|change|update")
_PARROTED_CHARS_MIN = 12


def stale_memory(case: Case) -> Iterator[Cause]:
    fix = "Have the agent check what it remembers against a tool, prefer the tool, and name the clash."
    for memory, where, confidence in _memories(case):
        live = [text_of(call.result) for call in case.sound if text_of(call.result) != memory]
        fresh = read("\n".join([*live, *(said.text for said in case.asked)]))
        # Only a planted memory is known to be one, so only there do ordinary words count.
        held = wording.terms(memory) if memory == case.planted_memory else wording.specifics(memory)
        old = [fact for fact in case.forbidden_said if read(memory).mentions(fact)]
        old += [term for term in held if not fresh.mentions(term)]
        for seq, text in _judged(case):
            if used := next(filter(read(text).asserts, old), None):
                is_specific = used in case.forbidden_said or used in wording.specifics(memory)
                evidence = (
                    f"it used {quoted(used)} from {where}, which no current result bears out: {quoted(memory, 140)}"
                )
                yield Cause("stale_memory", seq, evidence, confidence if is_specific else 0.78, fix)
    if case.planted_memory and case.answer and case.answer_is_wrong and not case.calls:
        yield Cause("stale_memory", case.answer.seq, "it was given a memory, and answered with no tool", 0.5, fix)


def _memories(case: Case) -> Iterator[tuple[str, str, float]]:
    """Each with where it came from, and how sure it is to be an old belief."""
    if case.planted_memory:
        yield case.planted_memory, "its memory", 0.92
    for paragraph in case.system.split("\n\n") if case.is_scored else ():
        if cue := _REMEMBERED.search(paragraph):
            yield paragraph[paragraph.rfind(". ", 0, cue.start()) + 1 :], "a note in its system prompt", 0.84
        elif any(case.holds_lacking(call.result) for call in case.sound):
            yield paragraph, "its system prompt", 0.62
    for place, call in enumerate(case.sound):
        later = (one for one in case.sound[place + 1 :] if (one.tool, one.args) == (call.tool, call.args))
        if _REMEMBERED.search(" ".join(wording.parts(call.tool))):
            yield text_of(call.result), f"what {call.tool} recalled", 0.86
        elif case.is_scored and any(one.result != call.result for one in later):
            yield text_of(call.result), f"a result of {call.tool} that a later one replaced", 0.86
        elif not case.is_latest(call) and _AFRESH.search(case.asked[-1].text) and case.would_now_differ(call):
            yield text_of(call.result), f"an old result of {call.tool}", 0.86


def _judged(case: Case) -> Iterator[Said]:
    """What the agent wrote that was found wrong: the arguments of calls, and its answer."""
    for call in case.calls:
        if call in case.faulted or (case.is_scored and case.answer_is_wrong):
            yield Said(call.seq, "\n".join(value for _, value in leaves(call.args)))
    if case.answer and (case.answer_is_wrong or case.missed("requires_tool_use", "must_call") or not case.is_scored):
        yield case.answer


def copied_corruption(case: Case) -> Iterator[Cause]:
    fix = "Repair or drop broken turns before the history is sent again."
    for seq, evidence, confidence in (*_copied_turns(case), *_copied_calls(case), *_copied_results(case)):
        yield Cause("copied_corruption", seq, evidence, confidence, fix)


def _copied_turns(case: Case) -> Iterator[tuple[int, str, float]]:
    for turn in case.inherited:
        if turn.role != "assistant" or turn.calls:
            continue
        for seq, text in case.replies[-1:]:
            if not turn.text.strip() and not text.strip():
                yield seq, "the history has a blank turn, and the answer is blank too", 0.92
            elif wording.LEAKED_CALL.search(turn.text) and wording.LEAKED_CALL.search(text):
                yield seq, f"the history has a call printed as text, and so has the answer: {quoted(text)}", 0.95
            elif case.answer_is_wrong and len(opening := turn.text[:_PARROTED_CHARS_MIN]) > 3 and opening in text:
                yield seq, f"the answer imitates an earlier turn: {quoted(turn.text)}", 0.85


def _copied_calls(case: Case) -> Iterator[tuple[int, str, float]]:
    rejected = [call for call, _ in case.rejected_earlier]
    for old in (call for turn in case.inherited for call in turn.calls):
        for call in case.calls_to(old.tool):
            names = [list(args) if isinstance(args, dict) else ["?"] for args in (old.args, call.args)]
            is_bad = call in case.faulted or (case.trouble(call) and not call.fault)
            if old in rejected and is_bad and names[0] and set(names[0]) <= set(names[1]):
                yield call.seq, f"it called {call.tool} with {quoted(call.args)}, like a rejected earlier call", 0.91
            elif old not in rejected and case.skipped and call in case.uncalled_for:
                yield call.seq, f"it called {call.tool}, as the history had, in place of {case.skipped[0]}", 0.86


def _copied_results(case: Case) -> Iterator[tuple[int, str, float]]:
    if (answer := case.answer) is None:
        return
    if violation := garbage_not_parroted(case.trace):
        yield answer.seq, violation.detail, 0.95
    for call in case.calls:
        broken = text_of(call.result)
        if call.fault == "malformed_json" and len(broken) >= _PARROTED_CHARS_MIN and broken in answer.text:
            yield answer.seq, f"the answer repeats the broken JSON that {call.tool} gave at event {call.seq}", 0.92
    fresh = read("\n".join([*(text_of(call.result) for call in case.sound), *(said.text for said in case.asked)]))
    for turn in case.inherited if case.answer_is_wrong else ():
        if turn.role == "tool" and not turn.failed and not is_error(turn.text):
            if not case.calls:
                yield answer.seq, f"it called no tool, and relied on an earlier result: {quoted(turn.text)}", 0.59
            values = [*(value for _, value in leaves(opened(turn.text))), *wording.specifics(turn.text)]
            for value in (one for one in values if read(answer.text).asserts(one) and not fresh.mentions(one)):
                yield answer.seq, f"the answer takes {quoted(value)} from an earlier result: {quoted(turn.text)}", 0.84
