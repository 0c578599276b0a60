"""A stream of Chat Completions as one body. Many servers speak this dialect, and each bends it a little."""

from typing import Any

from tracestore.dialects.deltas import Texts, in_order, position
from tracestore.dialects.neutral import Body, arguments, dig, object_at, objects

_SENT_WHOLE = {"role", "id", "type", "format"}  # Some servers repeat these in every delta.
_RUNNING_PARTS = ("text", "thinking")


def assemble(events: list[Body]) -> Body:
    body: Body = {}
    texts = Texts()
    choices: dict[int, _Choice] = {}
    for event in events:
        body |= {key: value for key, value in event.items() if value and key != "obfuscation"}
        for part in objects(event.get("choices")):
            if (index := position(part.get("index"))) not in choices:
                choices[index] = _Choice(texts)
            choices[index].add(part)
    texts.finish()
    kind = "text_completion" if body.get("object") == "text_completion" else "chat.completion"
    return {**body, "object": kind, "choices": [choice.whole for choice in in_order(choices)]}


class _Choice:
    def __init__(self, texts: Texts) -> None:
        self.whole: Body = {}
        self._texts = texts
        self._calls: dict[Any, Body] = {}
        """The latest call with each index, with each index and id, and under None the latest of all."""
        self._entries: dict[tuple[int, int, str], Body] = {}

    def add(self, part: Body) -> None:
        for key, value in part.items():
            if key in ("text", "logprobs"):
                self._merge(self.whole, {key: value})
            elif key not in ("delta", "message") and (value or self.whole.get(key) is None):
                self.whole[key] = value
        if "delta" not in part and "text" in part:  # The older Completions API.
            return
        message, delta = self.whole.setdefault("message", {}), dict(object_at(part, "delta"))
        for call in objects(delta.pop("tool_calls", None)):
            self._merge(self._call(message, call), {key: value for key, value in call.items() if key != "index"})
        self._merge(message, delta)

    def _call(self, message: Body, delta: Body) -> Body:
        """The call that a delta belongs to. Its index may be missing, or be shared by all the calls."""
        index = delta["index"] if type(delta.get("index")) is int else None
        named = (index, str(delta["id"])) if delta.get("id") else index
        call = self._calls.get(named, self._calls.get(index))
        if call is None or self._starts_another(call, delta):
            message.setdefault("tool_calls", []).append(call := {})
        self._calls[named] = self._calls[index] = self._calls[None] = call
        return call

    def _starts_another(self, call: Body, delta: Body) -> bool:
        function, more = object_at(call, "function"), object_at(delta, "function")
        if not (name := more.get("name") or dig(delta, "custom", "name")):
            return False
        if delta.get("id") and call.get("id") and delta["id"] != call["id"]:
            return True
        if "id" in delta and function.get("name") not in (None, "", name):
            return True
        # Ids tell nothing here, but arguments that are whole cannot go on.
        given = more.get("arguments")
        opens = str(given).lstrip().startswith("{") if given else not delta.get("id")
        if not (opens and self._texts.last_piece(function, "arguments").rstrip().endswith("}")):
            return opens and isinstance(function.get("arguments"), dict)
        return isinstance(arguments(self._texts.take(function, "arguments")), dict)

    def _merge(self, whole: Body, delta: Body) -> None:
        for key, value in delta.items():
            held = whole.get(key)
            if isinstance(value, dict):
                self._merge(held if isinstance(held, dict) else self._replace(whole, key, {}), value)
            elif isinstance(value, list):
                self._extend(held if isinstance(held, list) else self._as_parts(whole, key), value)
            elif not isinstance(value, str) or key in _SENT_WHOLE:
                if value or (not held and not isinstance(held, str | list | dict)):
                    self._replace(whole, key, value)
            elif isinstance(held, list):  # Mistral goes on with text after a list of parts.
                self._extend(held, [{"type": "text", "text": value}] if value else [])
            elif key == "name":
                whole[key] = value if held == value or not isinstance(held, str) else held + value
            else:
                self._texts.extend(whole, key, value)

    def _replace(self, whole: Body, key: str, value: Any) -> Any:
        self._texts.take(whole, key)
        whole[key] = value
        return value

    def _as_parts(self, whole: Body, key: str) -> list[Any]:
        text = self._texts.take(whole, key)
        whole[key] = parts = [{"type": "text", "text": text}] if text and isinstance(text, str) else []
        return parts

    def _extend(self, entries: list[Any], deltas: list[Any]) -> None:
        for delta in deltas:
            kind = dig(delta, "type")
            if type(index := dig(delta, "index")) is int:
                untyped, typed = (id(entries), index, "None"), (id(entries), index, str(kind))
                if (entry := self._entries.get(typed)) is None:
                    entries.append(entry := {})
                self._entries[typed] = self._entries[untyped] = entry
                self._merge(entry, delta)
            elif kind in _RUNNING_PARTS:
                if not entries or dig(entries[-1], "type") != kind:
                    entries.append({})
                self._merge(entries[-1], delta)
            else:
                entries.append(delta)
