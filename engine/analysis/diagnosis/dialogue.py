"""Who said what in a run, and what its model was sent that the run did not produce."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from tracestore.dialects import Turn
from tracestore.dialects.neutral import dig, split_content
from tracestore.engine.analysis.diagnosis.english import text_of
from tracestore.engine.verdicts.expectations.layers import answer_of
from tracestore.errors import Unknown
from tracestore.traces import ModelCall, Trace


class Said(NamedTuple):
    seq: int
    text: str


class Dialogue:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    @cached_property
    def _requests(self) -> list[tuple[ModelCall, list[Turn]]]:
        """The first and the last, which between them hold what the model was told."""
        calls = self._trace.model_calls
        return [(call, _turns(call)) for call in (*calls[:1], *calls[1:][-1:])]

    def _messages(self, role: str) -> list[Said]:
        return [Said(one.seq, split_content(one.content)[0]) for one in self._trace.messages if one.role == role]

    @cached_property
    def system(self) -> str:
        texts = [turn.text for _, turns in self._requests for turn in turns if turn.role == "system"]
        texts += [said.text for said in self._messages("system")] + [dig(self._trace.scenario, "system") or ""]
        return "\n".join(dict.fromkeys(texts)).strip()

    @cached_property
    def asked(self) -> list[Said]:
        """The user's turns."""
        if logged := self._messages("user"):
            return logged
        found: list[Said] = []
        for call in self._trace.model_calls:
            texts = [turn.text for turn in _turns(call) if turn.role == "user"]
            found += [Said(call.seq, text) for text in texts[len(found) :]]
        return found or [Said(0, text_of(self._trace.task))]

    @cached_property
    def answer(self) -> Said | None:
        try:
            text, seq = answer_of(self._trace)
        except Unknown:
            return None
        return None if seq is None else Said(seq, text)

    @cached_property
    def replies(self) -> list[Said]:
        """All that the agent said to the user, the answer included."""
        calls = (call for call in self._trace.model_calls if call.end_seq and not call.reply.calls)
        found = self._messages("assistant") or [Said(call.end_seq or 0, call.reply.text) for call in calls]
        if (answer := self.answer) is None:
            return found
        is_logged_twice = bool(found) and found[-1].text == answer.text and found[-1].seq > self.asked[-1].seq
        return [*found[: len(found) - is_logged_twice], answer]

    @cached_property
    def _sent(self) -> list[Turn]:
        """The last request as a source changed it, or nothing if none did."""
        call = self._requests[-1][0] if self._requests else None
        if call is None or not (sent := call.sent):
            return []
        instructions = Turn("system", split_content(sent.get(call.dialect.instructions))[0])
        return [instructions, *(turn for item in call.dialect.items(sent) for turn in call.dialect.turns(item))]

    @cached_property
    def inherited(self) -> list[Turn]:
        """The turns of the assistant and of tools that came with the first request, or were planted."""
        if not self._requests:
            return []
        found, own = list(self._requests[0][1]), Counter(map(repr, self._requests[-1][1]))
        for turn in reversed(self._sent):
            own[repr(turn)] -= 1
            if own[repr(turn)] < 0:
                found.insert(0, turn)
        return [turn for turn in found if turn.role in ("assistant", "tool")]

    @cached_property
    def planted_memory(self) -> str:
        """What a source added to the system prompt."""
        own = set(self.system.splitlines())
        lines = (line for turn in self._sent if turn.role == "system" for line in turn.text.splitlines())
        return "\n".join(line for line in lines if line and line not in own)

    @cached_property
    def sampling(self) -> dict[str, float]:
        found = {}
        for call, _ in self._requests:
            for name in ("temperature", "top_p"):
                if isinstance(value := dig(call.patch, "set", name), int | float) or isinstance(
                    value := dig(call.settings(), name), int | float
                ):
                    found[name] = value
        return found


def _turns(call: ModelCall) -> list[Turn]:
    try:
        return call.messages
    except Unknown:  # Its history was in events that are lost.
        return []
