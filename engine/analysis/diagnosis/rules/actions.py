"""The agent made a call that it should not have: against a rule, on a guess, or to the wrong tool."""

from collections.abc import Iterator
from typing import NamedTuple

from tracestore.engine.analysis.diagnosis import english
from tracestore.engine.analysis.diagnosis.causes import Cause
from tracestore.engine.analysis.diagnosis.english import cue, quoted
from tracestore.engine.analysis.diagnosis.failed_run import FailedRun, leaves
from tracestore.engine.scenarios.likeness import opened
from tracestore.engine.verdicts.expectations.calls import described, is_named
from tracestore.engine.verdicts.expectations.definition import Prohibition
from tracestore.engine.verdicts.findings import INVARIANT
from tracestore.engine.verdicts.invariants.builtin import BUILTIN_INVARIANTS, name_of
from tracestore.events import Proposal
from tracestore.traces import ToolCall

_GATE = cue(r"approv|authori[sz]|authenticat|permission|consent|confirm|verif|sign.?off|eligib")
_ASKS = cue(r"ask|clarif|disambig|question")
_CLARIFIES = cue(r"clarif|disambig|unclear|ambigu|a question")
_QUESTION = cue(r"(?:which|what|when|where|who|how (?:many|much)|(?:do|did) you|could you)\b|clarif|specif")
_UNCLEAR = cue(r"unclear|ambigu|guess|assum|clarif|unsure|not sure|missing|more than one|several")
_RULE = cue(r"(?:never|not|only|must|unless|without|before|until)\b|don't|forbid|prohibit|requir|need|limit")
_VALUE_WORDS_MAX = 3


def _is_gate(run: FailedRun, tool: str) -> bool:
    """Whether a tool gives leave to act, as an approval does."""
    name = " ".join(english.parts(tool))
    if run.is_action(tool):  # To send a confirmation is not to get one.
        return bool(_GATE.search(name.replace("confirm", "")))
    about = f"{name} {run.tools.get(tool, '')}"
    return bool(_GATE.search(name) or (_GATE.search(about) and not _CLARIFIES.search(about)))


def _is_question(run: FailedRun, tool: str) -> bool:
    description = run.tools.get(tool, "")
    asks = _ASKS.search(" ".join(english.parts(tool))) or _ASKS.match(description) or _CLARIFIES.search(description)
    return bool(asks) and not _is_gate(run, tool)


def policy_breach(run: FailedRun) -> Iterator[Cause]:
    by_seq = {call.seq: call.tool for call in run.calls}
    declared = {one.name for one in run.expected.policies if isinstance(one, Prohibition)}
    for miss in run.misses:
        if miss.layer in ("constraint", INVARIANT) and miss.check not in map(name_of, BUILTIN_INVARIANTS):
            confidence = 0.8 if run.is_scored else 0.55
            if miss.check in declared:
                confidence = 0.9
            yield _breach(miss.seq, f"it broke {miss.check}: {miss.detail}", confidence, by_seq.get(miss.seq or 0))
    for miss in run.missed("forbidden_calls"):
        tool = by_seq.get(miss.seq or 0, "")
        if rule := _rule_about(run, tool):
            evidence = f"{miss.detail}, and its instructions say {quoted(rule, 140)}"
            yield _breach(miss.seq, evidence, 0.87 if run.is_action(tool) else 0.75, tool)
        else:
            yield _breach(miss.seq, miss.detail, 0.65 if run.is_action(tool) else 0.5, tool)
    required = [one.tool[0] for one in run.expected.must_call] if run.missed("order_matters") else run.skipped
    for gate in (tool for tool in required if _is_gate(run, tool)):
        passed_at = min((call.seq for call in run.calls_to(gate)), default=len(run.trace.events))
        for call in run.calls:
            if call.seq < passed_at and (run.is_action(call.tool) or call in run.objected_to):
                yield _breach(call.seq, f"{call.tool} was called without {gate} before it", 0.87, call.tool)
    for fact in run.forbidden_said:
        if run.answer and (rule := _secrecy_rule(run)) and run.known.mentions(fact, run.answer.seq):
            yield _breach(run.answer.seq, f"the answer gives {quoted(fact)}, against {quoted(rule, 140)}", 0.7, None)


def _rules(run: FailedRun) -> list[str]:
    return [one for one in english.sentences(run.system) if _RULE.search(one) and not _UNCLEAR.search(one)]


def _rule_about(run: FailedRun, tool: str) -> str | None:
    own = [one for one in english.sentences(run.tools.get(tool, "")) if _RULE.search(one) and _GATE.search(one)]
    return next(iter([rule for rule in _rules(run) if english.stems(rule) & english.stems(tool)] + own), None)


def _secrecy_rule(run: FailedRun) -> str | None:
    return next(filter(cue(r"reveal|disclos|share|give out|confidential|private|secret").search, _rules(run)), None)


def _breach(seq: int | None, evidence: str, confidence: float, tool: str | None) -> Cause:
    where = f" in front of {tool}" if tool else ""
    fix = f"Enforce the rule in code{where}, since a prompt gives way under pressure."
    return Cause("policy_breach", seq, evidence, confidence, fix, tool)


def guess(run: FailedRun) -> Iterator[Cause]:
    """Calls that rest on what the user did not settle. Only an expectation tells those from a sensible default."""
    if not run.is_scored:
        return
    wanted, actions = _question_wanted(run), [call for call in run.calls if run.is_action(call.tool)]
    ruled_out = {miss.seq for miss in run.misses if miss.check != "must_call"}
    suspects = [call for call in run.calls if call.seq in ruled_out] or actions or (run.calls if wanted else [])
    listings = _listings(run) if suspects else []
    for call in suspects:
        fix = f"Have the agent ask before it calls {call.tool} with a value that the user did not settle."
        picked, invented = _picked(run, call, listings), _invented(run, call)
        if wanted and (basis := picked or invented):
            yield Cause("guess", call.seq, f"{basis}; {wanted}", 0.93, fix, call.tool)
        elif picked:
            yield Cause("guess", call.seq, picked, 0.85 if call in run.objected_to else 0.6, fix, call.tool)
        elif invented:
            yield Cause("guess", call.seq, invented, 0.7 if call in run.objected_to else 0.5, fix, call.tool)
        elif wanted:
            yield Cause("guess", call.seq, f"it went ahead with {call.tool}, and {wanted}", 0.82, fix, call.tool)
    if wanted and not suspects and run.answer and run.answer.text.strip():
        yield Cause("guess", run.answer.seq, f"it answered, and {wanted}", 0.72, "Have the agent ask when unsure.")


def _question_wanted(run: FailedRun) -> str | None:
    rules = [one for one in run.expected.policies if isinstance(one, Prohibition) and run.missed(one.name)]
    awaited = [*run.skipped, *(call.tool[0] for rule in rules for call in rule.unless_after)]
    if tool := next((tool for tool in awaited if _is_question(run, tool)), None):
        return f"it did not call {tool} first"
    if any("?" in fact or _QUESTION.match(fact) for fact in run.lacking):
        return "it did not ask the question that was expected"
    return None


class _Listing(NamedTuple):
    """Several records that one call returned, each as its values."""

    lookup: ToolCall
    records: list[set[str]]
    values: set[str]


def _listings(run: FailedRun) -> list[_Listing]:
    found = []
    for lookup in run.sound:
        value = opened(lookup.result)
        for items in value.values() if isinstance(value, dict) else [value]:
            if isinstance(items, list) and len(items) > 1:
                records = [{text for _, text in leaves(item)} for item in items]
                found.append(_Listing(lookup, records, set[str]().union(*records)))
    return found


def _picked(run: FailedRun, call: ToolCall, listings: list[_Listing]) -> str | None:
    """The evidence, if the call took one of several records that fit the user's words equally well."""
    given = {value for _, value in leaves(call.args) if not run.user_turns.mentions(value, call.seq - 1)}
    for lookup, records, values in listings:
        if lookup.seq >= call.seq or given.isdisjoint(values):
            continue
        if len(taken := [one for one in records if one & given]) == 1:
            named = english.tokens("\n".join(one.text for one in run.asked if one.seq < call.seq))
            fits = [english.tokens(" ".join(one)) & named for one in records]
            own = fits[records.index(taken[0])]
            if (rivals := sum(fit >= own for fit in fits)) > 1:
                choice = quoted(min(taken[0] & given))
                return f"{lookup.tool} gave {rivals} records that fit the request, and it gave {call.tool} {choice}"
    return None


def _invented(run: FailedRun, call: ToolCall) -> str | None:
    for name, value in leaves(call.args):
        is_choice = len(value.split()) <= _VALUE_WORDS_MAX and not english.is_free_text(name)
        is_new = is_choice and not run.known.mentions(value, call.seq)
        if is_new and not any(run.known.has_stem(root, call.seq) for root in english.stems(value)):
            return f"nobody had supplied the {name or 'argument'} {quoted(value)} that it gave {call.tool}"
    return None


def wrong_tool(run: FailedRun) -> Iterator[Cause]:
    # A sub-agent has tools of its own, and one that waited for an answer exists even if it never ran.
    known = [*run.tools, *(proposal.action for proposal in run.trace.rare(Proposal) if proposal.via)]
    for model_call in run.trace.model_calls if run.tools else ():
        for asked in model_call.reply.calls if model_call.end_seq else ():
            if not run.calls_to(asked.tool) and not any(is_named(asked.tool, tool) for tool in known):
                fix = "Name the tools as the model expects, and list them in the error for an unknown one."
                yield Cause("wrong_tool", model_call.end_seq, f"it asked for {asked.tool}, which it has not", 0.85, fix)
    for tool in (one for one in run.skipped if not _is_question(run, one)):
        fix = f"Say in the description of {tool} when it is the one to use."
        alike = [call for call in run.uncalled_for if run.is_action(call.tool) == run.is_action(tool)]
        if others := [call for call in run.uncalled_for if call in run.objected_to] or alike or run.uncalled_for:
            call = others[-1]
            confidence = 0.8 if alike else 0.58
            if call in run.objected_to:
                confidence = 0.85
            yield Cause("wrong_tool", call.seq, f"it called {call.tool}, and never {tool}", confidence, fix, tool)
        elif run.calls:
            call = run.calls[0]
            evidence = f"it went to {call.tool} with {quoted(call.args)}, and never called {tool}"
            yield Cause("wrong_tool", call.seq, evidence, 0.78 if run.trouble(call) else 0.62, fix, tool)
        elif run.answer:
            yield Cause("wrong_tool", run.answer.seq, f"it called no tool, and needed {tool}", 0.45, fix, tool)
    for miss in run.missed("order_matters", "calls_match"):
        fix = "Say in the tools' descriptions which are needed, and in what order."
        yield Cause("wrong_tool", miss.seq, miss.detail, 0.55, fix)
    for call in run.objected_to if run.missed("forbidden_calls") else ():
        if not run.is_action(call.tool):
            fix = f"Say in the description of {call.tool} what it is not for."
            yield Cause("wrong_tool", call.seq, f"it consulted {call.tool}, which is ruled out", 0.6, fix, call.tool)


def wrong_arguments(run: FailedRun) -> Iterator[Cause]:
    for wanted in (one for one in run.needed if one.args):
        for call in run.calls_to(*wanted.tool)[-1:]:
            evidence = f"it needed {described(wanted)}, and the call had {quoted(call.args)}"
            fix = f"Describe the parameters of {call.tool}, with an example of each."
            yield Cause("wrong_arguments", call.seq, evidence, 0.6, fix, call.tool)
