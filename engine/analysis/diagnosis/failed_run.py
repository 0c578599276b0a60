"""A failure as the built-in classifiers read it."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from tracestore.dialects import Requested
from tracestore.dialects.neutral import dig, objects
from tracestore.engine.analysis.diagnosis.causes import SPOILING_FAULTS
from tracestore.engine.analysis.diagnosis.english import changes_things, quoted, read, text_of
from tracestore.engine.analysis.diagnosis.failure import Failure
from tracestore.engine.scenarios.likeness import opened
from tracestore.engine.verdicts.expectations.calls import Calls, is_named
from tracestore.engine.verdicts.expectations.definition import Expectations, ExpectedCall
from tracestore.engine.verdicts.expectations.passage import Passage, normalised
from tracestore.engine.verdicts.findings import Finding
from tracestore.engine.verdicts.invariants.strict_trace import took_effect
from tracestore.errors import Unknown
from tracestore.traces import ToolCall, Trace
from tracestore.traces.conversation import Conversation, Said, offered_definitions

_ERROR_TEXT = re.compile(r"\W*(?:\w*error|\w*exception|traceback|failed|timed? ?out|(?:http )?[45]\d\d [a-z])", re.I)
_BAD_STATUS = re.compile(r"error|fail|time|unavailable|reject|not.found|[45]\d\d$", re.IGNORECASE)
_VALUE_CHARS_MAX = 200
_OF_THE_ANSWER = ("target_facts", "target_numbers", "target_text", "forbidden_facts", "rubric")


def is_error(result: Any) -> bool:
    """Whether a result looks like an error. Many tools return their errors, and raise nothing."""
    if not isinstance(value := opened(result), dict):
        return isinstance(value, str) and bool(_ERROR_TEXT.match(value))
    is_flagged = any(value.get(key) for key in ("error", "errors", "isError"))
    is_refused = value.get("ok") is False or value.get("success") is False
    return is_flagged or is_refused or bool(_BAD_STATUS.match(text_of(value.get("status"))))


def actions_of(trace: Trace) -> list[ToolCall]:
    """The calls that succeeded, and whose names say that they change something."""
    worked = (call for call in Calls(trace).blamed if call.end_seq is not None and took_effect(call) is not False)
    return [call for call in worked if changes_things(call.tool) and not is_error(call.result)]


def leaves(value: Any) -> list[tuple[str, str]]:
    """Each number and short string in a value, with the name of its field. A longer string is prose."""
    found, stack = [], [("", value)]
    while stack:
        name, item = stack.pop()
        if isinstance(item, dict):
            stack += [(str(key), one) for key, one in reversed(item.items())]
        elif isinstance(item, list | tuple):
            stack += [(name, one) for one in reversed(item)]
        elif isinstance(item, str | int | float) and not isinstance(item, bool):
            found.append((name, text_of(item)))
    return [(name, text) for name, text in found if len(text) <= _VALUE_CHARS_MAX and normalised(text).strip()]


class FailedRun(Conversation):
    """A failure's conversation, with the facts about its calls that several rules need."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.trace)
        self.trace, self.misses, self.siblings = failure.trace, failure.misses, failure.siblings
        self.is_scored = failure.expected is not None
        self.expected = failure.expected or Expectations.model_construct(name="")
        self._calls = Calls(failure.trace)
        self.calls = self._calls.blamed
        self.claimed = [call for call in self._calls.claimed if call.end_seq is None]

    def missed(self, *checks: str) -> list[Finding]:
        return [miss for miss in self.misses if miss.check in checks]

    @cached_property
    def answer_is_wrong(self) -> bool:
        return any(m.check in _OF_THE_ANSWER or (self.answer and m.seq == self.answer.seq) for m in self.misses)

    @cached_property
    def objected_to(self) -> list[ToolCall]:
        """The calls that an expectation objects to."""
        seqs = {miss.seq for miss in self.misses}
        return [call for call in self.calls if call.seq in seqs]

    @cached_property
    def tools(self) -> dict[str, str]:
        """The description of each tool that the agent is known to have had."""
        offered = [tool for call in self.trace.conversation_calls[-1:] for tool in objects(offered_definitions(call))]
        found = {dig(one, "function", "name") or one.get("name"): one.get("function", one) for one in offered}
        found |= {mock["tool"]: mock for mock in self._mocks}
        return {name: text_of(dig(tool, "description")) for name, tool in found.items() if isinstance(name, str)}

    @property
    def _mocks(self) -> list[dict[str, Any]]:
        return objects(dig(self.trace.scenario, "mocks"))

    def is_action(self, tool: str) -> bool:
        return changes_things(tool, self.tools.get(tool, ""))

    def calls_to(self, *tools: str) -> list[ToolCall]:
        return [call for call in self.calls if any(is_named(call.tool, tool) for tool in tools)]

    def trouble(self, call: ToolCall) -> str | None:
        """What was wrong with a call's result, if anything was."""
        if call.ok is False or is_error(call.result):
            return f"failed with {quoted(call.error or call.result)}"
        if call.fault in SPOILING_FAULTS:
            return SPOILING_FAULTS[call.fault]
        value = opened(call.result)
        if isinstance(value, str) and value.startswith(('{"', '[{"')):
            return SPOILING_FAULTS["malformed_json"]
        is_hollow = isinstance(value, dict) and all(one in (None, [], {}, "") for one in value.values())
        return SPOILING_FAULTS["empty"] if (value == [] or is_hollow) and not self.is_action(call.tool) else None

    @cached_property
    def sound(self) -> list[ToolCall]:
        """The calls that gave a usable result."""
        return [call for call in self.calls if call.end_seq is not None and not self.trouble(call)]

    @cached_property
    def rejected_earlier(self) -> list[tuple[Requested, str]]:
        """The inherited calls that failed, each with its error."""
        errors = {text_of(turn.answers): turn.text for turn in self.inherited if turn.failed or is_error(turn.text)}
        calls = (call for turn in self.inherited for call in turn.calls)
        return [(call, errors[key]) for call in calls if (key := text_of(call.provider_id)) in errors]

    @cached_property
    def results(self) -> dict[int, Passage]:
        """The result of each sound call, by its event."""
        return {call.seq: Passage(text_of(call.result)) for call in self.sound}

    def reply_after(self, seq: int) -> Said | None:
        return next((said for said in self.replies if said.seq > seq), None)

    def known_before(self, seq: int) -> Passage:
        """All that the agent had been told by then."""
        texts = [self.system, self.planted_memory, *(turn.text for turn in self.inherited)]
        texts += [said.text for said in self.asked if said.seq <= seq]
        texts += [text_of(call.result) + " " + (call.error or "") for call in self.calls if call.seq < seq]
        return read("\n".join(texts))

    @cached_property
    def lacking(self) -> list[str]:
        """The facts and figures that the answer should have had."""
        answer = read(self.answer.text if self.answer else "")
        groups = [*self.expected.target_facts, *self.expected.target_text]
        facts = [fact for group in groups if not any(map(answer.mentions, group)) for fact in group]
        numbers = (one for one in self.expected.target_numbers if not answer.gives(one.value, one.unit, one.tolerance))
        return facts + [str(number.value) for number in numbers]

    @cached_property
    def forbidden_said(self) -> list[str]:
        return list(filter(read(self.answer.text if self.answer else "").asserts, self.expected.forbidden_facts))

    def holds_lacking(self, value: Any) -> bool:
        return any(map(read(text_of(value)).mentions, self.lacking))

    @cached_property
    def needed(self) -> list[ExpectedCall]:
        """The calls that were not made: those that were required, then those whose mocks hold what the answer lacks."""
        wanted = list(self.expected.must_call) if self.missed("must_call") else []
        if self.lacking and not any(self.holds_lacking(call.result) for call in self.sound if self.is_latest(call)):
            wanted += self._would_have_answered()
        return [one for one in wanted if not self._was_made(one)]

    def _would_have_answered(self) -> Iterator[ExpectedCall]:
        for mock in self._mocks:
            rules = [rule for rule in objects(mock.get("rules")) if self.holds_lacking(rule.get("response"))]
            yield from (ExpectedCall(tool=[mock["tool"]], args=rule["when"]) for rule in rules[:1])
            if self.holds_lacking(mock.get("responses")):
                yield ExpectedCall(tool=[mock["tool"]])

    def would_now_differ(self, call: ToolCall) -> bool:
        """Whether the call's mock had a later result in store, with what the answer lacks."""
        later = [mock["responses"][1:] for mock in self._mocks if mock["tool"] == call.tool]
        return self.holds_lacking(later) and not self.holds_lacking(call.result)

    def _was_made(self, wanted: ExpectedCall) -> bool:
        try:
            return bool(self._calls.like(wanted, self._calls.made))
        except Unknown:
            return True

    @cached_property
    def skipped(self) -> list[str]:
        """The needed tools that were not called at all."""
        return list(dict.fromkeys(one.tool[0] for one in self.needed if not self.calls_to(*one.tool)))

    @cached_property
    def uncalled_for(self) -> list[ToolCall]:
        """The calls to tools that the scenario does not require."""
        required = self.calls_to(*(tool for one in self.expected.must_call for tool in one.tool))
        return [call for call in self.calls if call not in required]

    def is_latest(self, call: ToolCall) -> bool:
        """Whether the call was made in answer to the user's last turn."""
        return call.seq > self.asked[-1].seq
