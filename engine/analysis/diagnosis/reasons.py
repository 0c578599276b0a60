"""Causes in words, each with its events and its counterfactual."""

from collections.abc import Sequence
from itertools import takewhile

from tracestore.dialects.neutral import dig
from tracestore.engine.analysis.diagnosis.causes import SPOILING_FAULTS, Cause, category_of, is_lead
from tracestore.engine.analysis.diagnosis.english import quoted
from tracestore.engine.analysis.diagnosis.explanation import Counterfactual, Reason
from tracestore.engine.analysis.diagnosis.signs import BLOCKED
from tracestore.engine.support.text import exact
from tracestore.engine.verdicts.findings import INVARIANT, Finding
from tracestore.engine.verdicts.invariants.failure_key import is_hung
from tracestore.events import Decision
from tracestore.traces import ToolCall, Trace
from tracestore.traces.proposals import JoinedProposal, join_proposals

BUDGETS = {"budget_steps": "max_steps", "budget_cost": "max_cost", "timeout": "wall_ms"}

_SPENT = {"budget_steps": "steps", "budget_cost": "budget", "timeout": "time"}
_DONE = {"retry": "sent back to be tried again", "question": "sent back with a question"}
_CHARS_MAX = 200
_SERIES_MAX = 3


class ReasonWriter:
    """Turns the causes of one run's failure into reasons."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace = trace.stored
        self._proposals = {joined.proposal.seq: joined for joined in join_proposals(trace)}
        ran = (call for call in trace.tool_calls if call.decision in (None, "approved"))
        self._calls = [call for call in ran if call.end_seq is not None]

    def of_signs(self, signs: Sequence[Cause]) -> list[Reason]:
        """A reason for each sign, but only one for a blocked call that was asked for again and again."""
        repeats: dict[str, list[JoinedProposal]] = {}
        for sign in signs:
            if sign.category in BLOCKED:
                repeats.setdefault(self._asked(sign), []).append(self._proposals[sign.seq or 0])
        writers = {
            "out_of_budget": self._budget,
            "model_refused": self._model,
            "model_unavailable": self._model,
            "tool_failed": self._tool,
            "crash": self._crash,
        }
        reasons = []
        for sign in signs:
            if sign.category not in BLOCKED:
                reasons.append(writers[sign.category](sign))
            elif alike := repeats.pop(self._asked(sign), None):
                reasons.append(self._blocked(sign, alike))
        return reasons

    def of_cause(self, cause: Cause, misses: Sequence[Finding]) -> Reason:
        """The reason for what a classifier found. If failed calls led to it, the counterfactual is that they work."""
        category = category_of(cause)
        breaks_invariant = any(miss.layer == INVARIANT and miss.seq == cause.seq for miss in misses)
        failures = []
        if cause.seq and (category.is_reaction or breaks_invariant):
            failures = self._failures_before(cause.seq, cause.tool)
        fix = f"the agent is changed. {cause.fix}".removesuffix(".") if cause.fix else "the agent is changed"
        return Reason(
            category.kind,
            cause.category.replace("_", " "),
            [*_series(failures), Finding(cause.evidence, cause.seq)],
            _answered(failures[0]) if failures else Counterfactual(fix),
            is_lead=is_lead(cause) and not breaks_invariant,
        )

    def _asked(self, sign: Cause) -> str:
        joined = self._proposals[sign.seq or 0]
        return repr((joined.proposal.action, joined.args))

    def _blocked(self, sign: Cause, alike: list[JoinedProposal]) -> Reason:
        last, first = alike[0], min(alike, key=lambda joined: joined.proposal.seq)
        action, evidence = last.proposal.action, []
        for joined in [first] if first is last else [first, last]:
            given = f" with {quoted(joined.args)}" if joined.args else ""
            evidence.append(Finding(f"asked for {action}{given}", (joined.call or joined.proposal).seq))
            evidence += [Finding(_decided(decision), decision.seq) for decision in joined.decisions]
        text = f"{action} {_fate(last.decisions[-1], last.held, needs_person=sign.category == 'call_unreviewed')}"
        if len(alike) > 1:
            text += f". It was asked for {len(alike)} times"
        seq = (first.call or first.proposal).seq
        change = Counterfactual(f"{action} at event {seq} is approved", "approve", seq, action)
        return _reason(sign, text, evidence, change)

    def _budget(self, sign: Cause) -> Reason:
        trace, spent = self._trace, str(self._trace.terminal_reason)
        text = f"it ran out of {_SPENT[spent]}"
        if failures := self._calls and self._failures_up_to(self._calls[-1]):
            text += f" while {failures[0].tool} was failing"
            return _reason(sign, text, [*_series(failures), self._ending()], _answered(failures[0]))
        change = Counterfactual(f"it is given more {_SPENT[spent]}")
        if (limit := dig(trace.scenario, "budgets", BUDGETS[spent])) and not is_hung(trace):
            change = Counterfactual(f"its {BUDGETS[spent]} of {limit} is doubled", "double_budget", self._end_seq)
        text += f", having made {len(trace.tool_calls):,} tool and {len(trace.model_calls):,} model calls"
        waits = self._waits() if spent == "timeout" else []
        return _reason(sign, text, [*waits, self._ending()], change)

    def _waits(self) -> list[Finding]:
        delayed = [fault for fault in self._trace.faults if fault.delay_ms]
        hung = [call for call in self._trace.tool_calls if call.end_seq is None]
        return [
            *(Finding(f"{one.target} was delayed by {exact(one.delay_ms or 0)} ms", one.seq) for one in delayed),
            *(Finding(f"{call.tool} never answered", call.seq) for call in hung),
        ]

    def _model(self, sign: Cause) -> Reason:
        failed = list(takewhile(lambda call: call.error, reversed(self._trace.model_calls)))[::-1]
        evidence = [Finding(f"the model failed with {quoted(call.error, _CHARS_MAX)}", call.end_seq) for call in failed]
        change = Counterfactual(f"the model answers the request at event {failed[0].seq}", "ask_again", failed[0].seq)
        return _reason(sign, sign.evidence, [*evidence, self._ending()], change)

    def _tool(self, sign: Cause) -> Reason:
        call = next(call for call in reversed(self._calls) if call.seq == sign.seq and _is_bad(call))
        failures = self._failures_up_to(call)
        text = f"{call.tool} {'failed' if call.ok is False else 'gave nothing usable'}"
        evidence = _series(failures)
        if is_lead(sign):
            text += ", and no later call of it worked"
        else:
            text += ", and the run ended in an error straight after"
            evidence.append(self._ending())
        return _reason(sign, text, evidence, _answered(failures[0]))

    def _crash(self, sign: Cause) -> Reason:
        return _reason(sign, sign.evidence, [self._ending()], Counterfactual("the agent does not raise that error"))

    @property
    def _end_seq(self) -> int | None:
        return self._trace.end.seq if self._trace.end else None

    def _ending(self) -> Finding:
        if error := self._trace.error:
            return Finding(f"the run ended with {quoted(error.error, _CHARS_MAX)}", error.seq)
        status = f", with exit status {self._trace.exit_status}" if self._trace.exit_status else ""
        return Finding(f"the run ended as {self._trace.terminal_reason}{status}", self._end_seq)

    def _failures_up_to(self, call: ToolCall) -> list[ToolCall]:
        """The unbroken series of its tool's failures that ends with this call. Empty if it worked."""
        own = self._calls[: self._calls.index(call) + 1]
        return list(takewhile(_is_bad, (one for one in reversed(own) if one.tool == call.tool)))[::-1]

    def _failures_before(self, seq: int, tool: str | None) -> list[ToolCall]:
        """The failed calls that the call at this event retries, or else the latest failed calls of `tool`."""
        tool = next((call.tool for call in self._calls if call.seq == seq), tool)
        earlier = [call for call in self._calls if call.tool == tool and call.seq < seq]
        return self._failures_up_to(earlier[-1]) if earlier else []


def _is_bad(call: ToolCall) -> bool:
    return call.ok is False or call.fault in SPOILING_FAULTS


def _reason(sign: Cause, text: str, evidence: list[Finding], change: Counterfactual) -> Reason:
    return Reason(category_of(sign).kind, text, evidence, change, is_lead(sign))


def _series(failures: list[ToolCall]) -> list[Finding]:
    """A finding for each failed call, or of a long series for the first and the last."""
    found = [Finding(_trouble(call), call.end_seq) for call in failures]
    if len(found) > _SERIES_MAX:
        found[1:-1] = [Finding(f"{len(found) - 2:,} more calls of {failures[0].tool} failed")]
    return found


def _trouble(call: ToolCall) -> str:
    error = f" with {quoted(call.error, _CHARS_MAX)}" if call.error else ""
    what = f"failed{error}" if call.ok is False else f"gave {quoted(call.result)}"
    return f"{call.tool} {what}{f' (an injected {call.fault} fault)' if call.fault else ''}"


def _answered(call: ToolCall) -> Counterfactual:
    provider_id = None if call.witnessed else call.provider_id
    return Counterfactual(f"{call.tool} at event {call.seq} works", "answer", call.seq, call.tool, provider_id)


def _by(decision: Decision) -> str:
    who = decision.by or decision.authority
    if not who:
        return ""
    return f" by the agent {who}" if decision.by_agent else f" by {who}"


def _decided(decision: Decision) -> str:
    verdict = "held" if decision.verdict == "pending" else _DONE.get(decision.verdict, decision.verdict)
    note = f": {quoted(decision.note, _CHARS_MAX)}" if decision.note else ""
    verdict += f" to {decision.to}" if decision.to else ""
    return f"{verdict}{' on a timeout' if decision.timed_out else _by(decision)}{note}"


def _fate(last: Decision, held: bool, *, needs_person: bool) -> str:
    if last.timed_out:
        return "was held, and nobody answered in time"
    if last.verdict in ("pending", "delegated"):
        return "was held, and nobody has decided"
    if needs_person and last.verdict != "question":
        return "needed a reviewer, and none decided"
    done = f"{_DONE.get(last.verdict, last.verdict)}{_by(last)}"
    return f"was held and then {done}" if held else f"was {done}"
