"""The ids that providers make up, in items that have a `type` or a `role`, as OpenAI's and Anthropic's do."""

from typing import Any

from tracestore.values import canonical

_INCIDENTAL = {"id", "signature", "encrypted_content", "created", "created_at"}
_REFERENCES = ("tool_call_id", "tool_use_id", "call_id")
_WIRE_MARKS = {"role", "type", "object", "usage", "function", "arguments", "args"}


def without_ids(item: Any, calls: dict[str, Any]) -> Any:
    """A wire item without the ids of its message and parts.

    One in a call's arguments, or in structured content, is data.

    A result names its call by id, and gets that call in its place. `calls` remembers them, so give items in order.
    """
    if not isinstance(item, dict) or item.keys().isdisjoint(_WIRE_MARKS):
        return item
    kept = {key: value for key, value in item.items() if key not in _INCIDENTAL and key not in _REFERENCES}
    for key in ("content", "tool_calls"):
        if isinstance(parts := kept.get(key), list):
            kept[key] = parts = [without_ids(part, calls) for part in parts]
            if all(isinstance(part, dict) and "answers" in part for part in parts):
                parts.sort(key=canonical)  # Results of parallel calls.
    reference = next((item[key] for key in _REFERENCES if key in item), None)
    has_arguments = "name" in item and not item.keys().isdisjoint(("arguments", "args", "input"))
    if "function" in item or has_arguments or str(item.get("type")).endswith("_call"):
        calls[str(reference or item.get("id"))] = kept
    elif reference is not None:
        kept["answers"] = calls.get(str(reference))
    return kept
