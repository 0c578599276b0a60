"""The source that changes what a model is sent: its system prompt, its history, and how it samples."""

from dataclasses import replace
from typing import Any

from tracestore.dialects import Dialect, Requested, Turn
from tracestore.dialects.neutral import Body, numbered
from tracestore.engine.scenarios.likeness import is_within
from tracestore.engine.scenarios.scenario import Planted, Scenario
from tracestore.recording.sources import Call, DecidingSource
from tracestore.values import encode, strings, to_text

_ASKED = "Hello. I will need your help in a moment."
_BROKEN_JSON = '{"query": "'
_ERRORS = {
    "malformed_call": "the arguments could not be read",
    "rejected_call": "the arguments do not match the schema",
}


class Perturbations(DecidingSource):
    """The source that gives each request a scenario's system prompt, planted history and sampling."""

    name = "perturbation"

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario

    @staticmethod
    def are_in(scenario: Scenario) -> bool:
        return bool(scenario.history or scenario.sampling or scenario.system)

    def decide(self, call: Call) -> Call:
        """The call with its request changed. All of a run's are changed alike, so the model sees one history."""
        if (dialect := call.crossing.dialect) is None or dialect.operation:
            return call
        request = dialect.sampled(call.args, self._scenario.sampling)
        if (system := self._scenario.system) and not any(is_within(system, text) for text in strings(request)):
            request = dialect.instructed(request, system)
        places = [self._place(dialect, request, one) for one in self._scenario.history]
        planted = [(place, number) for number, place in enumerate(places) if place is not None]
        items = made = dialect.items(request)
        for place, number in sorted(planted, reverse=True):
            if (one := self._scenario.history[number]).kind != "stale_memory":
                call_id = numbered([one.tool])[0] if dialect.numbers_calls else f"call_planted_{number}"
                new = [item for turn in _turns(one, call_id) for item in dialect.write(turn)]
                items = [*items[:place], *new, *items[place:]]
        request = request if items is made else dialect.with_items(request, items)
        for one, found in zip(self._scenario.history, places, strict=True):
            if one.kind == "stale_memory":
                request = dialect.instructed(request, f"From your memory of earlier conversations: {_text(one.detail)}")
            if found is not None:
                call.log_fault(one.kind, at_call=one.before_turn)
        return call if request == call.args else replace(call, args=request)

    def _place(self, dialect: Dialect, request: Body, planted: Planted) -> int | None:
        """The index of the user's turn that `planted` goes before, or None if the request does not hold that turn."""
        turns = self._scenario.turns
        asked = [
            (place, turn.text)
            for place, item in enumerate(dialect.items(request))
            for turn in dialect.turns(item)[:1]
            if turn.role == "user"
        ]
        wanted = turns[planted.before_turn]
        repeats = turns[: planted.before_turn % len(turns)].count(wanted)
        found = [place for place, text in asked if wanted.split() == text.split()]
        found = found or [place for place, text in asked if is_within(wanted, text)]
        return found[repeats] if len(found) > repeats else None


def _turns(planted: Planted, call_id: str) -> list[Turn]:
    kind, asked = planted.kind, Turn("user", planted.asked or _ASKED)
    usual_args = _BROKEN_JSON if kind == "malformed_call" else {}
    args: Any = usual_args if planted.args is None else encode(planted.args)
    if kind == "blank_turn":
        return [asked, Turn("assistant")]
    if kind == "leaked_call":
        leak = f"<tool_call>{to_text({'name': planted.tool, 'arguments': args})}</tool_call>"
        return [asked, Turn("assistant", leak if planted.detail is None else _text(planted.detail))]
    if kind in _ERRORS:
        result = f"Error: {_ERRORS[kind] if planted.detail is None else _text(planted.detail)}"
    else:
        result = _text(_first_page(planted.detail) if kind == "truncated_page" else planted.detail)
    called = Turn("assistant", "", [Requested(call_id, str(planted.tool), args)])
    return [asked, called, Turn("tool", result, answers=call_id, failed=kind in _ERRORS)]


def _first_page(whole: Any) -> Any:
    items = whole if isinstance(whole, list) else _text(whole)
    return {"items": items[: len(items) // 2], "has_more": True}


def _text(value: Any) -> str:
    return to_text(encode(value))
