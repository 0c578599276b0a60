"""A model call's messages, from any convention, as Chat Completions has them. And such messages in the GenAI form."""

from typing import Any

from tracestore.dialects.neutral import Body, Turn, dig, objects, structured
from tracestore.dialects.otel.attributes import Attributes, numbered
from tracestore.values import Plain, to_text

_ROLES = {"model": "assistant", "ai": "assistant", "human": "user", "developer": "system", "function": "tool"}
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_REPLY_EVENT = "gen_ai.choice"

_PART_TYPES = ("text", "tool_use", "tool_result", "tool_call", "image", "image_url", "thinking")


def read_input(attributes: Attributes, events: list[Body]) -> list[Body] | None:
    """The messages that a model was sent. None if the span does not hold them, or only their JSON cut short."""
    google = attributes.json("gcp.vertex.agent.llm_request")
    given = (
        objects(attributes.json("gen_ai.input.messages"))
        or attributes.items("llm.input_messages")
        or attributes.items("gen_ai.prompt")
        or attributes.items("llm.prompts")
        or [{"role": _MESSAGE_EVENTS[name], **body} for name, body in _logged(events) if name in _MESSAGE_EVENTS]
        or attributes.json("gen_ai.prompt", "ai.prompt.messages", "llm.prompts")
        or dig(google, "contents")
    )
    if not (messages := _messages(given, "user")):
        return None
    instructions = attributes.json("gen_ai.system_instructions") or dig(google, "config", "system_instruction")
    if not instructions or messages[0]["role"] == "system":
        return messages
    return _message({"content": instructions}, "system") + messages


def read_output(attributes: Attributes, events: list[Body]) -> Body | None:
    """A response with a choice for each message."""
    given = (
        objects(attributes.json("gen_ai.output.messages"))
        or attributes.items("llm.output_messages")
        or attributes.items("gen_ai.completion")
        or attributes.items("llm.completions")
        or [body for name, body in _logged(events) if name == _REPLY_EVENT]
        or attributes.json("gen_ai.completion")
        or attributes.get("ai.response.text")
        or dig(attributes.json("gcp.vertex.agent.llm_response"), "content")
    )
    if not (messages := _messages(given, "assistant")):
        return None
    reasons = [dig(item, "finish_reason") for item in objects(given)]
    reasons += _as_list(attributes.json("gen_ai.response.finish_reasons", "llm.finish_reason"))
    reason = next((reason.lower() for reason in reasons if reason and isinstance(reason, str)), None)
    ending = {"finish_reason": "tool_calls" if reason == "tool_call" else reason} if reason else {}
    # The Responses API gives one reply as several items, and instrumentations make a message of each.
    if len(messages) > 1 and (attributes.count("gen_ai.request.choice.count") or 1) == 1:
        parts = [part for message in messages for part in _parts(message)]
        messages = [_assembled("assistant", parts, [call for one in messages for call in one.get("tool_calls", ())])]
    return {"choices": [{"message": message, **ending} for message in messages]}


def _logged(events: list[Body]) -> list[tuple[str, Body]]:
    return [(str(event.get("name")), Attributes(event.get("attributes")).by_name) for event in events]


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _messages(given: Plain, role: str) -> list[Body]:
    items = _as_list(dig(given, "messages") or given or None)
    return [message for item in items for message in _message(item, role)]


def _message(item: Plain, role: str) -> list[Body]:
    """One message as Chat messages. Tools' results are messages of their own there, and parts in most conventions."""
    if isinstance(item, dict) and "message" in item:
        item = structured(item["message"])
    if not isinstance(item, dict) or item.keys().isdisjoint(("role", "content", "contents", "parts", "tool_calls")):
        item = {"content": item}
    role = to_text(item.get("role") or role).lower()
    role = _ROLES.get(role, role)
    if role == "tool" and "parts" not in item and not any(map(_result, _parts(item))):
        content = item["content"] if "content" in item else _assembled(role, _parts(item), [])["content"]
        return [{"role": role, "tool_call_id": item.get("tool_call_id") or item.get("id"), "content": content}]
    calls = [_call(call.get("tool_call", call)) for call in numbered(structured(item.get("tool_calls")))]
    if isinstance(item.get("function_call"), dict):
        calls.append(_call(item["function_call"]))
    elif "function_call_name" in item:
        calls.append(_call({"name": item["function_call_name"], "arguments": item.get("function_call_arguments_json")}))
    results, others = [], []
    are_listed = bool(calls)  # Then those among the parts are the same ones again.
    for part in _parts(item):
        if result := _result(part):
            results.append(result)
        elif not (call := _requested(part)):
            others.append(part)
        elif not are_listed:
            calls.append(call)
    return results + ([_assembled(role, others, calls)] if others or calls or not results else [])


def _parts(message: Body) -> list[Plain]:
    if "contents" in message:
        return [part.get("message_content", part) for part in numbered(message["contents"])]
    content = message.get("parts", message.get("content"))
    # A list of parts may have been written as text. Other JSON is what was said.
    parts = structured(content) if isinstance(content, str) and content.startswith("[") else None
    if isinstance(parts, list) and parts and all(dig(part, "type") in _PART_TYPES or _text(part) for part in parts):
        return parts
    return _as_list(content)


def _text(part: Plain) -> str | None:
    if isinstance(part, dict) and (
        part.get("type") in ("text", "input_text", "output_text") or part.keys() == {"text"}
    ):
        part = part.get("text", part.get("content"))
    return part if isinstance(part, str) else None


def _assembled(role: str, parts: list[Plain], calls: list[Body]) -> Body:
    parts = [part for part in parts if part != {"type": "text"}]  # Its content was withheld.
    texts = list(map(_text, parts))
    content: Plain = [
        part if text is None else {"type": "text", "text": text} for part, text in zip(parts, texts, strict=True)
    ]
    if None not in texts:
        content = "\n".join(filter(None, texts)) if texts else None
    return {"role": role, "content": content, **({"tool_calls": calls} if calls else {})}


def _first(part: Plain, *keys: str) -> Plain:
    return next((value for key in keys if (value := dig(part, key)) is not None), None)


def _call(call: Plain) -> Body:
    function = dig(call, "function") or call
    args = _first(function, "arguments", "args", "input")
    named = {"name": _first(function, "name", "toolName"), "arguments": None if args is None else to_text(args)}
    return {"id": _first(call, "id", "toolCallId"), "type": "function", "function": named}


def _requested(part: Plain) -> Body | None:
    if dig(part, "type") in ("tool_call", "tool_use", "tool-call"):
        return _call(part)
    return _call(call) if (call := dig(part, "function_call")) else None


def _result(part: Plain) -> Body | None:
    is_result = dig(part, "type") in ("tool_call_response", "tool_result", "tool-result")
    if not (result := part if is_result else dig(part, "function_response")):
        return None
    call_id = _first(result, "id", "tool_use_id", "toolCallId")
    message = {
        "role": "tool",
        "tool_call_id": call_id,
        "content": _first(result, "response", "result", "content", "output"),
    }
    return message | ({"is_error": True} if dig(result, "is_error") is True else {})


def written(turn: Turn) -> Body:
    """A turn as the GenAI conventions have a message."""
    if turn.role == "tool":
        media = [part for part in turn.other if dig(part, "type")]
        response = [turn.text, *media] if media else turn.text
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": turn.answers, "response": response}]}
    parts = [{"type": "text", "content": turn.text}] if turn.text else []
    parts += [part if dig(part, "type") else {"type": "other", "content": part} for part in turn.other]
    parts += [{"type": "tool_call", "id": c.provider_id, "name": c.tool, "arguments": c.args} for c in turn.calls]
    return {"role": turn.role, "parts": parts}
