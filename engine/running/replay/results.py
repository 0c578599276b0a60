"""Set the results that uncaptured tools gave in a replay or a fork beside the recorded ones."""

from collections.abc import Iterator
from typing import NamedTuple

from tracestore.dialects import Dialect
from tracestore.engine.diffs.uncaptured import CarriedResult, UncapturedCalls, held_before
from tracestore.engine.diffs.varying_output import OutputNormaliser
from tracestore.engine.diffs.volatile import Mask
from tracestore.errors import Unknown
from tracestore.events import Mismatch, ModelReturned
from tracestore.traces import ModelCall, Trace
from tracestore.values import Plain, canonical
from tracestore.values.redaction.agreement import agree

Pair = tuple[CarriedResult, CarriedResult]
"""The recorded result of a call, and the new one."""


class ResultDifference(NamedTuple):
    """An uncaptured tool's result that is not what it was in the recording."""

    result: CarriedResult
    seq: int
    """The event of the request that carried it."""
    recorded_seq: int
    recorded: dict[str, Plain]
    """This and `now` are without what is volatile or always varies."""
    now: dict[str, Plain]


def paired(
    uncaptured: UncapturedCalls, dialect: Dialect, recorded: Plain, request: Plain, start: int = 0
) -> Iterator[Pair]:
    """The results that two requests give in other words."""
    theirs = uncaptured.in_request(dialect, recorded, start)
    for slot, (_, new) in uncaptured.in_request(dialect, request, start).items():
        if slot in theirs and (old := theirs[slot][1]).turn != new.turn:
            yield old, new


class Results:
    """Compares what the keys left out. `recorded_texts` has all that are worded otherwise, by their new text."""

    def __init__(self, recorded: Trace, trace: Trace, mask: Mask) -> None:
        self._uncaptured = uncaptured = UncapturedCalls(recorded)
        self.recorded_texts: dict[str, str] = {}
        self.differences: list[ResultDifference] = []
        self._mask = mask
        self._varying = OutputNormaliser.of_pair(recorded, trace, uncaptured)
        self._seen: set[bytes] = set()
        partners = _partners(recorded, trace)
        for call in trace.model_calls:
            if theirs := partners.get(call.call_id):
                try:
                    base = partners.get(call.continuation()[0] or "")
                    is_in_step = base is not None and base.call_id == theirs.continuation()[0]
                    self._compare(theirs, call, min(held_before(theirs), held_before(call)) if is_in_step else 0)
                except Unknown:
                    continue  # Events are missing, which the report says in any case.

    def _compare(self, theirs: ModelCall, call: ModelCall, start: int) -> None:
        path = ("request", call.dialect.conversation)
        for old, new in paired(self._uncaptured, call.dialect, theirs.request, call.request, start):
            if (identity := canonical([new.call, old.turn, new.turn])) in self._seen:
                continue
            self._seen.add(identity)
            self.recorded_texts[new.turn.text] = old.turn.text
            # A volatile field may be named by its place in the request, too.
            a, b = (canonical(self._mask.apply({path[1]: result.item}, path[:1])) for result in (old, new))
            recorded, now = map(self._facts, self._varying, (old, new))
            if a != b and not agree(recorded, now):
                self.differences.append(ResultDifference(new, call.seq, theirs.seq, recorded, now))

    def _facts(self, varying: OutputNormaliser, result: CarriedResult) -> dict[str, Plain]:
        """What counts of a result, under the paths that it has in `diff`."""
        turn, tool = result.turn, result.call.tool
        facts = self._mask.apply({"result": turn.text, "failed": turn.failed, "parts": turn.other}, (tool,))
        return {name: varying.removed(fact, tool, result.command) for name, fact in facts.items()}


def _partners(recorded: Trace, trace: Trace) -> dict[str, ModelCall]:
    """For each new request, the recorded one that it matched, or came nearest to."""
    theirs: dict[int | None, ModelCall] = {call.seq: call for call in recorded.model_calls}
    seqs = {mismatch.call_id or "": mismatch.nearest for mismatch in trace.of_type(Mismatch)}
    seqs |= {end.call_id: end.replays for end in trace.of_type(ModelReturned) if end.replays is not None}
    return {call_id: theirs[seq] for call_id, seq in seqs.items() if seq in theirs}
