"""A stream of Responses as one body. Its last event has the whole, so deltas matter when it is cut short."""

from typing import Any

from tracestore.dialects.deltas import Texts, in_order, position
from tracestore.dialects.neutral import Body, Streaming, object_at, objects

_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled", "error")

_ITEM_TEXTS = {
    "function_call_arguments": "arguments",
    "mcp_call_arguments": "arguments",
    "custom_tool_call_input": "input",
    "code_interpreter_call_code": "code",
}
# For each subject of an event: the item's list that holds the part, the part's type, and the field of its text.
_PART_TEXTS = {
    "output_text": ("content", "output_text", "text"),
    "refusal": ("content", "refusal", "refusal"),
    "reasoning_text": ("content", "reasoning_text", "text"),
    "reasoning_summary_text": ("summary", "summary_text", "text"),
}
_PARTS = {"content_part": "content", "reasoning_summary_part": "summary"}


def _assemble(events: list[Body]) -> Body:
    response: Body = {}
    items: dict[int, Body] = {}
    texts = Texts()
    for event in events:
        index = position(event.get("output_index", len(items) - (event.get("type") != "response.output_item.added")))
        if isinstance(event.get("response"), dict):
            response = event["response"]
            if event.get("type") in _ENDINGS and response.get("output"):
                items.clear()
        elif isinstance(event.get("item"), dict):
            items[index] = _own(event["item"])
        elif event.get("type") == "error":
            response = {**response, "error": event.get("error", event)}
        elif index in items:
            _add(items[index], event, texts)
    texts.finish()
    return {**response, "output": in_order(items) or response.get("output") or []}


def _own(item: Body) -> Body:
    """A copy of an item or a part that deltas can be added to."""
    return {
        key: [_own(one) if isinstance(one, dict) else one for one in value] if isinstance(value, list) else value
        for key, value in item.items()
    }


def _add(item: Body, event: Body, texts: Texts) -> None:
    subject, _, step = str(event.get("type")).removeprefix("response.").partition(".")
    if subject in _ITEM_TEXTS and step == "delta":
        texts.extend(item, _ITEM_TEXTS[subject], event.get("delta"))
    elif subject in _PARTS:
        parts, place = _place(item, _PARTS[subject], event, {})
        parts[place] = _own(object_at(event, "part"))
    elif subject in _PART_TEXTS:
        name, kind, field = _PART_TEXTS[subject]
        parts, place = _place(item, name, event, {"type": kind})
        texts.extend(parts[place], field, event.get("delta"))
        if step == "annotation.added":
            _list_at(parts[place], "annotations").append(event.get("annotation"))
        elif step == "delta" and event.get("logprobs"):
            _list_at(parts[place], "logprobs").extend(objects(event["logprobs"]))


def _place(item: Body, name: str, event: Body, blank: Body) -> tuple[list[Any], int]:
    """An item's list of parts, and where in it the event's part is. One that was never announced starts as `blank`."""
    parts, place = _list_at(item, name), position(event.get(f"{name}_index"))
    if 0 <= place < len(parts) and isinstance(parts[place], dict):
        return parts, place
    parts.append(blank)
    return parts, len(parts) - 1


def _list_at(holder: Body, key: str) -> list[Any]:
    if not isinstance(found := holder.get(key), list):
        found = holder[key] = []
    return found


STREAMING = Streaming(
    _assemble, lambda event: event.get("type") in _ENDINGS, lambda event: ("delta",) if "delta" in event else None
)
