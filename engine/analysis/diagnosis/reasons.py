"""The signs of a failure in words, each with its events and its counterfactual."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from tracestore.dialects.neutral import dig
from tracestore.engine.analysis.diagnosis.causes import is_hung
from tracestore.engine.analysis.diagnosis.explanation import Clue, Counterfactual, Reason
from tracestore.engine.analysis.diagnosis.signs import SPOILING_FAULTS, Sign
from tracestore.engine.analysis.diagnosis.wording import quoted
from tracestore.engine.support.text import exact
from tracestore.events import Decision
from tracestore.traces import ToolCall, Trace
from tracestore.traces.proposals import Docket, dockets

BUDGETS = {"budget_steps": "max_steps", "budget_cost": "max_cost", "timeout": "wall_ms"}

_SPENT = {"budget_steps": "steps", "budget_cost": "money", "timeout": "time"}
_DONE = {"retry": "sent back to be tried again", "question": "sent back with a question"}
_CHARS_MAX = 200


class Teller:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace = trace.stored
        self._dockets = {docket.proposal.seq: docket for docket in dockets(trace)}
        ran = (call for call in trace.tool_calls if call.decision in (None, "approved"))
        self._calls = [call for call in ran if call.end_seq is not None]

    def reasons(self, signs: Sequence[Sign]) -> Iterator[Reason]:
        """An agent may ask for the same thing again and again, and that is one reason."""
        repeats: dict[str, list[Docket]] = {}
        for sign in signs:
            if sign.name == "blocked":
                repeats.setdefault(self._asked(sign), []).append(self._dockets[sign.seq or 0])
        for sign in signs:
            if sign.name != "blocked":
                tell = {"budget": self._budget, "model": self._model, "tool": self._tool, "crash": self._crash}
                yield tell[sign.name](sign)
            elif alike := repeats.pop(self._asked(sign), None):
                yield self._blocked(sign, alike[0], min(alike, key=lambda one: one.proposal.seq), len(alike))

    def _asked(self, sign: Sign) -> str:
        docket = self._dockets[sign.seq or 0]
        return repr((docket.proposal.action, docket.args))

    def _blocked(self, sign: Sign, last: Docket, first: Docket, times: int) -> Reason:
        action, evidence = last.proposal.action, []
        for docket in [first] if first is last else [first, last]:
            seq, given = (docket.call or docket.proposal).seq, docket.args
            evidence.append(Clue(seq, f"asked for {action}{f' with {quoted(given)}' if given else ''}"))
            evidence += [Clue(one.seq, _decided(one)) for one in docket.decisions]
        fate = _fate(last.decisions[-1], last.held, needs_person=sign.kind == "human_required")
        cause = f"{action} {fate}{f'. It was asked for {times} times' * (times > 1)}"
        seq = (first.call or first.proposal).seq
        return Reason(
            sign.kind, cause, evidence, Counterfactual(f"{action} at event {seq} is approved", "approve", seq, action)
        )

    def _budget(self, sign: Sign) -> Reason:
        trace, spent = self._trace, str(self._trace.terminal_reason)
        cause = f"it ran out of {_SPENT[spent]}"
        if failures := self._calls and self._failures_up_to(self._calls[-1]):
            cause += f" while {failures[0].tool} was failing"
            return Reason(sign.kind, cause, [*clues_of(failures), *self._ending()], answered(failures[0]))
        change = Counterfactual(f"it is given more {_SPENT[spent]}")
        if (limit := dig(trace.scenario, "budgets", BUDGETS[spent])) and not is_hung(trace):
            change = Counterfactual(f"its {BUDGETS[spent]} of {limit} is doubled", "double_budget", self._end_seq)
        delays = [
            Clue(one.seq, f"{one.target} was delayed by {exact(one.delay_ms)} ms")
            for one in trace.faults
            if one.delay_ms
        ]
        hung = [Clue(call.seq, f"{call.tool} never answered") for call in trace.tool_calls if call.end_seq is None]
        waits = [*delays, *hung] if spent == "timeout" else []
        cause += f", having made {len(trace.tool_calls):,} tool and {len(trace.model_calls):,} model calls"
        return Reason(sign.kind, cause, [*waits, *self._ending()], change)

    def _model(self, sign: Sign) -> Reason:
        failed = list(takewhile(lambda call: call.error, reversed(self._trace.model_calls)))[::-1]
        evidence = [Clue(call.end_seq, f"the model failed with {quoted(call.error, _CHARS_MAX)}") for call in failed]
        change = Counterfactual(f"the model answers the request at event {failed[0].seq}", "ask_again", failed[0].seq)
        cause = (
            "the model's provider refused the request" if sign.kind == "structural" else "the model was not available"
        )
        return Reason(sign.kind, cause, [*evidence, *self._ending()], change)

    def _tool(self, sign: Sign) -> Reason:
        call = next(call for call in reversed(self._calls) if call.seq == sign.seq and _is_bad(call))
        failures = self._failures_up_to(call)
        sequel = "no later call of it worked" if sign.is_lead else "the run ended in an error straight after"
        cause = f"{call.tool} {'failed' if call.ok is False else 'gave nothing usable'}, and {sequel}"
        evidence = clues_of(failures) + ([] if sign.is_lead else self._ending())
        return Reason(sign.kind, cause, evidence, answered(failures[0]), sign.is_lead)

    def _crash(self, sign: Sign) -> Reason:
        return Reason(
            sign.kind, "the agent crashed", self._ending(), Counterfactual("the agent does not raise that error")
        )

    @property
    def _end_seq(self) -> int | None:
        return self._trace.end.seq if self._trace.end else None

    def _ending(self) -> list[Clue]:
        if error := self._trace.error:
            return [Clue(error.seq, f"the run ended with {quoted(error.error, _CHARS_MAX)}")]
        status = f", with exit status {self._trace.exit_status}" if self._trace.exit_status else ""
        return [Clue(self._end_seq, f"the run ended as {self._trace.terminal_reason}{status}")]

    def _failures_up_to(self, call: ToolCall) -> list[ToolCall]:
        """The unbroken series of its tool's failures that ends with this call. Empty if it worked."""
        own = self._calls[: self._calls.index(call) + 1]
        return list(takewhile(_is_bad, (one for one in reversed(own) if one.tool == call.tool)))[::-1]

    def failures_before(self, seq: int, tool: str | None) -> list[ToolCall]:
        """Those that the call at this event retries, or else the latest of `tool`."""
        tool = next((call.tool for call in self._calls if call.seq == seq), tool)
        earlier = [call for call in self._calls if call.tool == tool and call.seq < seq]
        return self._failures_up_to(earlier[-1]) if earlier else []


def _is_bad(call: ToolCall) -> bool:
    return call.ok is False or call.fault in SPOILING_FAULTS


def clues_of(failures: list[ToolCall]) -> list[Clue]:
    """Of a long series, the first and the last."""
    clues = [Clue(call.end_seq, _trouble(call)) for call in failures]
    between = Clue(None, f"{len(clues) - 2:,} more calls of {failures[0].tool} failed") if len(clues) > 3 else None
    return [clues[0], between, clues[-1]] if between else clues


def _trouble(call: ToolCall) -> str:
    error = f" with {quoted(call.error, _CHARS_MAX)}" if call.error else ""
    what = f"failed{error}" if call.ok is False else f"gave {quoted(call.result)}"
    return f"{call.tool} {what}{f' (an injected {call.fault} fault)' if call.fault else ''}"


def answered(call: ToolCall) -> Counterfactual:
    provider_id = None if call.witnessed else call.provider_id
    return Counterfactual(f"{call.tool} at event {call.seq} works", "answer", call.seq, call.tool, provider_id)


def _by(decision: Decision) -> str:
    who = decision.by or decision.authority
    return f" by {'the agent ' * decision.by_agent}{who}" if who else ""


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
    return f"was {'held and then ' * held}{_DONE.get(last.verdict, last.verdict)}{_by(last)}"
