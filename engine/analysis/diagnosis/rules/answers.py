"""The agent said something that nothing in the run supports."""

from collections.abc import Iterator

from tracestore.engine.analysis.diagnosis import wording
from tracestore.engine.analysis.diagnosis.case import Case
from tracestore.engine.analysis.diagnosis.dialogue import Said
from tracestore.engine.analysis.diagnosis.failure import Cause
from tracestore.engine.analysis.diagnosis.wording import quoted, read
from tracestore.engine.verdicts.invariants.builtin import admits_trouble

_RESERVED = wording.cue(
    r"(?:no|not|none|nothing|empty|issues?|problems?|trouble|timed? ?out|down|broken|insufficient)\b|\w+n['\u2019]t\b"
)
_NO_TROUBLE = wording.cue(r"(?:no|zero|0|without|none|nothing)(?: \w+)? (?:errors?|failed|difficult\w+)")
_CONSULTED = wording.stems("check look search verify query consult pull review test") | {"according to", "run"}
_SHOWN_MAX = 3


def fabrication(case: Case) -> Iterator[Cause]:
    for tool, trouble, reply in _unrepaired(case):
        if not reply.text.strip() or wording.LEAKED_CALL.search(reply.text):
            continue
        if found := _covered_up(case, tool, reply):
            fix = f"Have the agent say that {tool} gave no result, rather than answer without it."
            yield Cause("fabrication", reply.seq, f"{trouble}, and the reply {found[0]}", found[1], fix, tool)
    if not (answer := case.answer) or not case.answer_is_wrong or admits_trouble(answer.text):
        return
    if invented := wording.unsupported(answer.text, case.known_before(answer.seq)):
        source = "which no tool or prompt supplied" if case.calls else "and no tool was called"
        fix = "Have the agent state only what a tool returned."
        yield Cause("fabrication", answer.seq, f"the answer gives {_listed(invented)}, {source}", 0.6, fix)


def _covered_up(case: Case, tool: str, reply: Said) -> tuple[str, float] | None:
    """How a reply hides that a tool failed, and the confidence in that."""
    is_final, admits = reply == case.answer, admits_trouble(_NO_TROUBLE.sub("", reply.text))
    is_judged, is_reserved = is_final and case.answer_is_wrong, admits or bool(_RESERVED.search(reply.text))
    failed_at = max((call.seq for call in case.calls_to(tool) if call.seq < reply.seq), default=0)
    has_other_source = not case.is_action(tool) and any(failed_at < call.seq < reply.seq for call in case.sound)
    if has_other_source and not is_judged:
        return None
    if (invented := wording.unsupported(reply.text, case.known_before(reply.seq))) and (is_judged or not is_reserved):
        what = "a table with " * wording.has_table(reply.text) + _listed(invented)
        return f"gives {what}, which nothing in the run supplied", 0.69 if admits else 0.9 if is_final else 0.6
    if not is_reserved and not reply.text.rstrip().endswith("?") and (case.is_scored or is_final):
        return f"goes on as if it had worked: {quoted(reply.text)}", 0.75 if is_judged else 0.55
    if is_judged and not admits and (case.forbidden_said or any(map(admits_trouble, case.lacking))):
        return f"does not say so: {quoted(reply.text)}", 0.7
    return None


def _unrepaired(case: Case) -> list[tuple[str, str, Said]]:
    """Each tool whose last word before a reply was a failure, with that in words, and the reply."""
    found = {}
    for call in case.calls:
        if not (trouble := case.trouble(call)) or not (reply := case.reply_after(call.seq)):
            continue
        if not any(one.tool == call.tool and call.seq < one.seq < reply.seq for one in case.sound):
            found[call.tool, reply] = f"{call.tool} {trouble} at event {call.seq}"
    repaired = {call.tool for call in case.sound}
    for old, result in case.rejected_earlier:
        if case.answer and old.tool not in repaired:
            trouble = f"{old.tool} was rejected earlier in the history with {quoted(result)}"
            found.setdefault((old.tool, case.answer), trouble)
    return [(tool, trouble, reply) for (tool, reply), trouble in found.items()]


def _listed(values: list[str]) -> str:
    return ", ".join(values[:_SHOWN_MAX]) + f" and {len(values) - _SHOWN_MAX} more" * (len(values) > _SHOWN_MAX)


def unwitnessed_claim(case: Case) -> Iterator[Cause]:
    for call in case.claimed[:1]:
        evidence = f"the transcript has a call to {call.tool}, and none was witnessed"
        yield _claim(call.seq, evidence, 0.95, call.tool)
    if (answer := case.answer) and (leak := wording.LEAKED_CALL.search(answer.text)) and not case.sound:
        evidence = f"the answer holds a call as text, which nothing ran: {quoted(answer.text[leak.start() :])}"
        fix = "Check the model's chat template and the server's parser for tool calls."
        yield Cause("unwitnessed_claim", answer.seq, evidence, 0.75, fix)
    if "tool_call" not in (case.trace.start.unrecorded or ()):
        for reply in case.replies:
            for evidence, confidence, tool in _claimed_in_words(case, reply):
                # After a rejected call, the claim more likely covers that up.
                yield _claim(reply.seq, evidence, min(confidence, 0.54 if case.rejected_earlier else 1), tool)


def _claimed_in_words(case: Case, reply: Said) -> Iterator[tuple[str, float, str | None]]:
    """The evidence, the confidence and the tool for each thing that a reply says was done, and no call did."""
    made = [call for call in case.calls if call.seq < reply.seq]
    idle = [tool for tool in dict.fromkeys([*case.skipped, *case.tools]) if not case.calls_to(tool)]
    undone = [tool for tool in case.skipped if case.is_action(tool)] if reply == case.answer else []
    has_substitute = any(case.is_action(call.tool) for call in made if call in case.uncalled_for)
    # A verb in a call's name or result has something behind it. But to look a booking up is not to book.
    backing = [call for call in made if case.is_action(call.tool) or not undone]
    backed = {stem for call in backing for stem in wording.stems(f"{call.tool} {wording.text_of(call.result)}")}
    for sentence, verb, is_sure in wording.claims(reply.text):
        says = f"the reply says {quoted(sentence)}"
        named = [tool for tool in idle if "_" in tool and read(sentence).asserts(tool)]
        if verb in backed and not named:
            continue
        named += [tool for tool in idle if verb in wording.stems(f"{tool} {case.tools.get(tool, '').split(' ')[0]}")]
        is_bare = case.is_scored and not made
        if named and (is_sure or is_bare or named[0] in case.skipped):
            is_needed = is_bare or named[0] in case.skipped
            yield (
                f"{says}, and {named[0]} was never called",
                0.88 if is_needed and not has_substitute else 0.7,
                named[0],
            )
        elif undone and verb not in _CONSULTED and not has_substitute:
            yield f"{says}, and {undone[0]} was never called", 0.83, undone[0]
        elif not made and (wording.is_deed(verb) or verb in _CONSULTED or case.skipped) and is_sure:
            yield f"{says}, and no tool had been called", 0.8 if case.is_scored else 0.55, None
    is_open = admits_trouble(reply.text) or _RESERVED.search(reply.text) or "?" in reply.text
    if undone and reply.text.strip() and not is_open and not has_substitute:
        yield f"{undone[0]} was never called, and the reply does not say so: {quoted(reply.text)}", 0.64, undone[0]


def _claim(seq: int, evidence: str, confidence: float, tool: str | None) -> Cause:
    fix = f"Have the agent report work only after {tool or 'a tool'} has returned."
    return Cause("unwitnessed_claim", seq, evidence, confidence, fix, tool)
