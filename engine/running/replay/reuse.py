"""The source that spares live calls while a scenario is tried again, and lets no side effect happen unasked."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

from tracestore.dialects import provider_api
from tracestore.engine.running.plan import Plan
from tracestore.engine.running.replay.answers import RecordedAnswer
from tracestore.engine.running.replay.conversations import kept_conversation
from tracestore.engine.running.replay.entries import CallEntry, entries_of
from tracestore.engine.running.replay.keys import Key, Keys
from tracestore.engine.running.replay.live import standing_alone
from tracestore.engine.running.replay.lookups import says_to_wait
from tracestore.engine.running.replay.packed_runs import unpacked
from tracestore.engine.running.replay.remote_tools import NotAllowed, only_allowed
from tracestore.engine.running.sources.meter import Meter
from tracestore.engine.running.stops import how_to_allow
from tracestore.recording.boundary import LIVE, RECORDED
from tracestore.recording.sources import Call, DecidingSource
from tracestore.traces import Trace
from tracestore.values.redaction import Redactor


class Reuse(DecidingSource):
    """Answers a call that an earlier attempt made for real. Any other goes live only as far as the plan allows."""

    name = RECORDED

    def __init__(self, recordings: bytes, plan: Plan, meter: Meter, redactor: Redactor | None) -> None:
        self._recordings, self._plan, self._meter, self._redactor = recordings, plan, meter, redactor
        self._taken: defaultdict[Key, int] = defaultdict(int)

    def __reduce__(self) -> tuple[Any, ...]:
        return Reuse, (self._recordings, self._plan, self._meter, self._redactor)

    def decide(self, call: Call) -> Call | RecordedAnswer:
        if (answer := self._recorded(call)) is None:
            return self._live(call)
        answer.ran_out = self._ran_out
        return answer

    @cached_property
    def _traces(self) -> list[Trace]:
        return unpacked(self._recordings)

    @cached_property
    def _keys(self) -> Keys:
        return Keys(self._plan.volatile, self._redactor)

    @cached_property
    def _equal(self) -> dict[Key, list[CallEntry]]:
        """For each request, its answers in the run that made it most often."""
        found: dict[Key, list[CallEntry]] = {}
        for trace in self._traces:
            own = defaultdict(list)
            for entry in filter(_is_real, entries_of(trace)):
                own[self._keys.of(entry.kind, entry.target, entry.args)].append(entry)
            found |= {key: entries for key, entries in own.items() if len(entries) > len(found.get(key, ()))}
        return found

    def _recorded(self, call: Call) -> RecordedAnswer | None:
        is_lookup = call.kind == "reading" and call.target == provider_api.NAME
        is_reusable = is_lookup or call.kind == "tool" or (call.kind == "model" and not self._plan.live_model)
        if not (is_reusable and call.crossing.replayed):
            return None
        key = self._keys.of_call(call)
        entries = self._equal.get(key, [])
        if is_lookup:  # Where the work was seen to end, there is no need to wait for it again.
            entries = [entry for entry in entries if not says_to_wait(entry)] or entries
        place, self._taken[key] = self._taken[key], self._taken[key] + 1
        if not entries or (place >= len(entries) and (call.kind == "model" or says_to_wait(entries[-1]))):
            return None
        return RecordedAnswer.of(entries[min(place, len(entries) - 1)], loosely=True)

    def _live(self, call: Call) -> Call:
        if call.kind == "reading" or not call.crossing.replayed:
            return call
        plan = self._plan
        if call.kind == "tool" and not (plan.live_tools or call.target in plan.allow):
            self._meter.stop("aborted", f"{call.target} was called in a new way. {how_to_allow(call.target)}")
        with self._meter.ledger.open() as spent:
            spent.live_calls += 1
            is_over = plan.live_calls_max is not None and spent.live_calls > plan.live_calls_max
        if is_over:
            self._meter.stop("aborted", "the limit on live calls was reached")
        if (dialect := call.crossing.dialect) is None:
            return call
        recorded = [one for trace in self._traces for one in trace.model_calls]
        request = standing_alone(recorded, dialect, call.args)
        if kept_conversation(dialect, request):
            self._meter.stop("aborted", "a live call would write to the provider's conversation")
        try:
            request = only_allowed(recorded, dialect, request, plan)
        except NotAllowed as refusal:
            self._meter.stop("aborted", str(refusal))
        return call if request is call.args else replace(call, args=request)

    def _ran_out(self) -> NoReturn:
        self._meter.stop("aborted", "the agent read more of a stream than was recorded")


def _is_real(entry: CallEntry) -> bool:
    """Whether an answer may be reused. A fault's or a mock's belongs to its scenario, and an error to its moment."""
    if entry.kind == "reading":
        return entry.target == provider_api.NAME
    returned = entry.returned
    if returned is None or entry.is_by_hand or returned.served_from not in (LIVE, RECORDED):
        return False
    if entry.kind == "model":
        return not (returned.error or returned.unfinished)
    return not is_refusal(returned.error)


def is_refusal(error: str | None) -> bool:
    """Whether a call's error says that a budget stopped it, so that nobody answered it."""
    return str(error).startswith("BudgetExceeded:")
