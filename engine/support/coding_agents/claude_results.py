"""Put the results of Claude Code's parallel calls in the recorded order.

It sends them in one message, as they ended. Whichever is last gets trimmed, and has the program's notes to the model
added to it. The notes are moved and not dropped, since one may hold a nested CLAUDE.md or say that a task failed.
"""

from typing import Any

from tracestore.dialects.neutral import Body, dig, objects

_OPENING, _CLOSING = "<system-reminder>", "</system-reminder>"
_BETWEEN = "\n\n"


def arranged(message: Body, recorded: Body) -> Body:
    own, theirs = _results(message), _results(recorded)
    if list(own) == list(theirs) or own.keys() != theirs.keys():
        return message
    last, due = list(own)[-1], list(theirs)[-1]
    if last != due:
        content, notes = _without_notes(own[last].get("content"), theirs[last].get("content"))
        own[last] = own[last] | {"content": content}
        own[due] = own[due] | {"content": _with_notes(own[due].get("content"), notes)}
        if "cache_control" in own[last]:
            own[due]["cache_control"] = own[last].pop("cache_control")
    others = [block for block in message["content"] if dig(block, "type") != "tool_result"]
    return message | {"content": [*(own[call_id] for call_id in theirs), *others]}


def _results(message: Body) -> dict[str, Body]:
    blocks = objects(message.get("content"))
    return {str(block.get("tool_use_id")): block for block in blocks if block.get("type") == "tool_result"}


def _without_notes(content: Any, recorded: Any) -> tuple[Any, list[str]]:
    """Split the program's notes off a result.

    The recorded content was not last, so it shows how many notes and what white space are the tool's own.
    """
    notes: list[str] = []
    for _ in range(_count_notes(content) - _count_notes(recorded)):
        content, note = _split_note(content)
        notes.insert(0, note)
    if notes and isinstance(content, str) and isinstance(recorded, str):
        before, after = recorded.removesuffix(recorded.lstrip()), recorded.lstrip().removeprefix(recorded.strip())
        content = f"{before}{content}{after}"
    return content, notes


def _with_notes(content: Any, notes: list[str]) -> Any:
    if isinstance(content, list):
        return [*content, *({"type": "text", "text": note} for note in notes)]
    return _BETWEEN.join(filter(None, [(content or "").strip(), *notes])) if notes else content


def _split_note(content: Any) -> tuple[Any, str]:
    """The content without the note that it ends with, and that note, which is empty if there is none."""
    if isinstance(content, list) and content and str(dig(content[-1], "text")).startswith(_OPENING):
        return content[:-1], content[-1]["text"]
    if isinstance(content, str) and content.rstrip().endswith(_CLOSING):
        start = content.rfind(_BETWEEN + _OPENING)
        if start >= 0 or content.startswith(_OPENING):
            return content[: max(start, 0)], content[max(start, 0) :].strip()
    return content, ""


def _count_notes(content: Any) -> int:
    count = 0
    while (split := _split_note(content))[1]:
        content, count = split[0], count + 1
    return count
