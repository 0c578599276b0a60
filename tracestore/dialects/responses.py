"""OpenAI Responses."""

from typing import Any

from tracestore.dialects import response_items
from tracestore.dialects.neutral import (
    Body,
    Dialect,
    Hosting,
    RemoteServer,
    Streaming,
    Threading,
    Turn,
    Usage,
    arguments_text,
    count,
    cut_off,
    dig,
    objects,
    split_content,
)

_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "error")
_DELTA_FIELDS = {
    "response.function_call_arguments.delta": "arguments",
    "response.mcp_call_arguments.delta": "arguments",
    "response.custom_tool_call_input.delta": "input",
    "response.code_interpreter_call_code.delta": "code",
}
_NEEDING_NO_ID = (None, "message", "function_call", "custom_tool_call", "shell_call", "apply_patch_call")


def _turn(item: Any) -> Turn:
    if response_items.is_call(item) and not response_items.is_hosted(item):
        return Turn("assistant", "", [response_items.requested(item)])
    if response_items.is_result(item):
        return response_items.result(item)
    if role := dig(item, "role"):
        content = item.get("content")
    else:
        role, content = "user" if isinstance(item, str) else "assistant", [item]
    text, other = split_content(content)
    return Turn("system" if role == "developer" else str(role), text, [], other)


def _output(response: Any) -> list[tuple[Any, bool]]:
    """A reply's items, each with whether it is a call that the provider runs or the result of one."""
    output = response.get("output", response) if isinstance(response, dict) else response
    items = [item for item in (output if isinstance(output, list) else [output]) if item is not None]
    answered = [response_items.reference(item) for item in items if response_items.is_result(item)]

    def is_hosted(item: Any) -> bool:
        if response_items.is_call(item):
            return response_items.is_hosted(item) or response_items.reference(item) in answered
        return response_items.is_result(item)

    return [(item, is_hosted(item)) for item in items]


def _reply(response: Any) -> Turn:
    turns = [Turn("assistant", other=[item]) if is_hosted else _turn(item) for item, is_hosted in _output(response)]
    return Turn(
        "assistant",
        "\n".join(turn.text for turn in turns if turn.text),
        [call for turn in turns for call in turn.calls],
        [part for turn in turns for part in turn.other],
        cut_off(dig(response, "incomplete_details", "reason")),
    )


def _hosted_turns(response: Any) -> list[Turn]:
    turns: list[Turn | None] = []
    for item, is_hosted in _output(response):
        if is_hosted and response_items.is_call(item):
            turns += [Turn("assistant", "", [response_items.requested(item)]), response_items.own_result(item)]
        elif is_hosted:
            turns.append(response_items.result(item))
    return [turn for turn in turns if turn]


def _servers(request: Body) -> list[RemoteServer]:
    items = objects(request.get("input"))
    made = [item.get("approval_request_id") for item in items if item.get("type") == "mcp_call"]
    approvals = [item.get("approval_request_id") for item in items if item.get("approve")]
    due = [item for item in items if item.get("id") and item["id"] in approvals and item["id"] not in made]
    servers = []
    for tool in objects(request.get("tools")):
        name, allowed = tool.get("server_label"), tool.get("allowed_tools")
        if tool.get("type") == "mcp" and dig(allowed, "read_only") is not True:
            tools = allowed if isinstance(allowed, list) else dig(allowed, "tool_names")
            approved = tuple(str(item.get("name")) for item in due if item.get("server_label") == name)
            servers.append(RemoteServer(str(name), tools or None, approved))
    return servers


def _narrowed(request: Body, name: str, tools: list[str]) -> Body:
    only = {"allowed_tools": tools}
    return request | {"tools": [one | only if dig(one, "server_label") == name else one for one in request["tools"]]}


def _usage(response: Any) -> Usage:
    usage = dig(response, "usage")
    cached = count(usage, "input_tokens_details", "cached_tokens")
    return Usage(count(usage, "input_tokens"), count(usage, "output_tokens"), cached)


def _recognises(request: dict[str, Any], response: dict[str, Any]) -> bool:
    return response.get("object") == "response" or ("input" in request and "messages" not in request)


def _assemble(events: list[Body]) -> Body:
    response: Body = {}
    items: dict[str, Body] = {}
    for event in events:
        index, kind = str(event.get("output_index")), event.get("type")
        if isinstance(event.get("response"), dict):
            response = event["response"]
        elif isinstance(event.get("item"), dict):
            items[index] = dict(event["item"])
        elif (field := _DELTA_FIELDS.get(str(kind))) and index in items:
            items[index][field] = f"{items[index].get(field) or ''}{event.get('delta')}"
        elif kind == "response.output_text.delta" and index in items:
            text = f"{split_content(items[index].get('content'))[0]}{event.get('delta')}"
            items[index]["content"] = [{"type": "output_text", "text": text}]
        elif kind == "error":
            response = {**response, "error": event.get("error", event)}
    return {**response, "output": response.get("output") or list(items.values())}


def _rejoin(earlier: Body, reply: Body, request: Body) -> Body:
    # An item's id, and reasoning that is not enclosed, would send the server looking for what it may have dropped.
    said = [
        {key: value for key, value in item.items() if key != "id" or item.get("type") not in _NEEDING_NO_ID}
        for item in objects(reply.get("output"))
        if item.get("type") != "reasoning" or item.get("encrypted_content")
    ]
    rest = {key: value for key, value in request.items() if key != "previous_response_id"}
    return {**rest, "input": [*DIALECT.items(earlier), *said, *DIALECT.items(request)]}


def _write(turn: Turn) -> list[Body]:
    if turn.role == "tool":
        return [{"type": "function_call_output", "call_id": turn.answers, "output": turn.text}]
    calls = [
        {"type": "function_call", "call_id": call.provider_id, "name": call.tool, "arguments": arguments_text(call)}
        for call in turn.calls
    ]
    return [{"role": turn.role, "content": turn.text}, *calls] if turn.text or not calls else calls


DIALECT = Dialect(
    name="responses",
    endpoints=("/responses",),
    conversation="input",
    instructions="instructions",
    recognises=_recognises,
    turns=lambda item: [_turn(item)],
    reply=_reply,
    usage=_usage,
    with_result=response_items.with_result,
    write=_write,
    offer=lambda **tool: {"type": "function", "strict": False, **tool},
    streaming=Streaming(
        _assemble, lambda event: event.get("type") in _ENDINGS, lambda event: ("delta",) if "delta" in event else None
    ),
    threading=Threading(lambda request: request.get("previous_response_id"), _rejoin, kept_in="conversation"),
    hosting=Hosting(_hosted_turns, _servers, _narrowed),
)
