"""The sources that answer for a scenario's tools and model: its faults and its mocks."""

import copy
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from tracestore.engine.running.sources.meter import Meter
from tracestore.engine.scenarios import faults
from tracestore.engine.scenarios.scenario import Mock, PlannedFault, fault_at
from tracestore.errors import ToolError
from tracestore.events.gaps import GUESS, Gap
from tracestore.recording.sources import Answer, Call, DecidingSource
from tracestore.traces.calls import LOST_REPLY


class Faults:
    """The source that injects a scenario's planned faults."""

    name = "fault"

    def __init__(self, meter: Meter) -> None:
        self._mocks, self._on_model = meter.mocks, meter.scenario.model_faults

    def answer(self, call: Call, rest: Callable[[Call], Any]) -> Any:
        if (fault := self._fire(call)) is None or fault.kind == "latency":
            return rest(call)
        if fault.kind == LOST_REPLY:
            return faults.lose_reply(call, rest(call), fault.detail, fault.at_call)
        if faults.cuts_a_stream(fault.kind, call):
            return faults.cut(call, rest(call))
        return faults.as_stream(self._answer(call, fault)) if call.streams else self._answer(call, fault)

    async def answer_async(self, call: Call, rest: Callable[[Call], Awaitable[Any]]) -> Any:
        if (fault := self._fire(call)) is None or fault.kind == "latency":
            return await rest(call)
        if fault.kind == LOST_REPLY:
            await faults.lose_reply_async(call, rest(call), fault.detail, fault.at_call)
        if faults.cuts_a_stream(fault.kind, call):
            return await faults.cut_async(call, await rest(call))
        return faults.as_async_stream(self._answer(call, fault)) if call.streams else self._answer(call, fault)

    def _fire(self, call: Call) -> PlannedFault | None:
        if call.kind == call.target == "model":
            planned = [fault for fault in self._on_model if fault.outlasts_retries or call.crossing.attempt == 1]
        else:
            planned = mock.faults if call.kind == "tool" and (mock := self._mocks.get(call.target)) else []
        fault = fault_at(planned, call.crossing.number) if planned else None
        if fault and fault.kind != LOST_REPLY:  # That one fires only once the tool has acted.
            call.log_fault(fault.kind, at_call=fault.at_call, delay_ms=faults.delay_ms(fault.kind, fault.detail))
        return fault

    def _answer(self, call: Call, fault: PlannedFault) -> Any:
        if call.kind == "model":
            return faults.model_failure(call, fault.kind, fault.detail, is_final=False)
        usual = self._mocks[call.target].response(call.crossing.number, call.args)
        return own_copy(faults.tool_answer(fault.kind, fault.detail, call.target, usual))


class Mocks(DecidingSource):
    """The source that answers a scenario's tools with their canned responses."""

    name = "mock"

    def __init__(self, mocks: dict[str, Mock]) -> None:
        self._mocks = mocks

    def decide(self, call: Call) -> Call | Answer:
        mock = self._mocks.get(call.target) if call.kind == "tool" else None
        if mock is None or mock.live:
            return call
        if (mock.rules or mock.recorded) and mock.is_guess(call.crossing.number, call.args):
            call.crossing.log(_guess(call, mock))
        if (mock.rules or mock.parameters) and (refusal := mock.refusal(call.args)):
            raise ToolError(refusal)
        return _Canned(own_copy(mock.response(call.crossing.number, call.args)), call.streams)


def _guess(call: Call, mock: Mock) -> Gap:
    # The arguments are left to the call's own event, where they are redacted by name.
    if mock.recorded:
        detail = f"{mock.tool} has no recorded call with these arguments, so it got another call's answer"
        advice = "Add the call to the mocks, or give the tool `responses` of its own"
    else:
        detail = f"no rule of {mock.tool} fits these arguments, so it got a made-up error"
        advice = "Give the tool a `result` for other calls, or a last rule with only an `error`"
    return Gap(kind=GUESS, detail=f"{detail}. {advice}", hides=["tool_calls"], call_id=call.crossing.call_id)


@dataclass(slots=True)
class _Canned:
    """A mock's response, as an `Answer`."""

    response: Any
    streams: bool

    def give(self) -> Any:
        return faults.as_stream(self.response) if self.streams else self.response

    async def give_async(self) -> Any:
        return faults.as_async_stream(self.response) if self.streams else self.response


def own_copy(value: Any) -> Any:
    """A copy for the agent, which may change what it is given. The next run must not see that."""
    return value if value is None or type(value) is str else copy.deepcopy(value)
