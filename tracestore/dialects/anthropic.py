"""Anthropic Messages."""

from typing import Any, NamedTuple

from tracestore.dialects.neutral import (
    Body,
    Dialect,
    Hosting,
    Path,
    RemoteServer,
    Requested,
    Streaming,
    Threading,
    Turn,
    Usage,
    arguments,
    arguments_object,
    count,
    cut_off,
    dig,
    object_at,
    objects,
    result_turn,
    split_content,
)

RESULT_FIELDS = ("type", "tool_use_id", "content", "is_error")

_DELTA_TEXTS = ("text", "partial_json", "thinking", "signature")
_HELD_BY_THREAD = ("system", "tools")
_HOSTED_CALLS = ("server_tool_use", "mcp_tool_use")


class ResultBlock(NamedTuple):
    """A tool's result, as a block of a user's message holds it."""

    provider_id: Any
    content: Any
    failed: bool
    """Whether it is an error. The API reads no `is_error` as a success, and Claude Code leaves it out of most."""


def blocks_of(content: Any) -> list[Any]:
    """A message's content as a list of blocks. Bare text is one."""
    if content is None:
        return []
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def is_tool_block(block: Any) -> bool:
    return dig(block, "type") in ("tool_use", "tool_result")


def result_in(block: Any) -> ResultBlock | None:
    """The result that a block is, if it is one. Only its `RESULT_FIELDS` are read."""
    if dig(block, "type") != "tool_result":
        return None
    return ResultBlock(block.get("tool_use_id"), block.get("content"), bool(block.get("is_error")))


def _requested(block: Body) -> Requested:
    return Requested(block.get("id"), str(block.get("name")), block.get("input"))


def _turns(message: Any) -> list[Turn]:
    text, blocks = split_content(message.get("content") if isinstance(message, dict) else message)
    results, calls, other = [], [], []
    for block in blocks:
        if dig(block, "type") == "tool_use":
            calls.append(_requested(block))
        elif result := result_in(block):  # Results travel in user messages.
            results.append(result_turn(result.provider_id, result.content, not result.failed))
        else:
            other.append(block)
    if results and not (text or calls or other):
        return results
    return [*results, Turn(str(dig(message, "role") or "user"), text, calls, other)]


def _reply(response: Any) -> Turn:
    turn = _turns(response)[-1]
    return Turn("assistant", turn.text, turn.calls, turn.other, cut_off(dig(response, "stop_reason")))


def _hosted_turns(response: Any) -> list[Turn]:
    turns = []
    for block in objects(dig(response, "content")):
        if block.get("type") in _HOSTED_CALLS:
            turns.append(Turn("assistant", "", [_requested(block)]))
        elif str(block.get("type")).endswith("_tool_result"):
            content = block.get("content")
            failed = block.get("is_error") or str(dig(content, "type")).endswith("_error")
            turns.append(result_turn(block.get("tool_use_id"), content, not (failed or dig(content, "return_code"))))
    return turns


def _toolset(request: Body, server: Any) -> Body | None:
    """Which of a server's tools are on. Earlier versions of the API say so on the server itself."""
    return next((tool for tool in objects(request.get("tools")) if tool.get("mcp_server_name") == server), None)


def _servers(request: Body) -> list[RemoteServer]:
    servers = []
    for server in objects(request.get("mcp_servers")):
        toolset, tools = _toolset(request, server.get("name")), dig(server, "tool_configuration", "allowed_tools")
        if dig(toolset, "default_config", "enabled") is False:
            tools = [name for name, config in (dig(toolset, "configs") or {}).items() if dig(config, "enabled")]
        if dig(server, "tool_configuration", "enabled") is not False:
            servers.append(RemoteServer(str(server.get("name")), tools or None))
    return servers


def _narrowed(request: Body, name: str, tools: list[str]) -> Body:
    if toolset := _toolset(request, name):
        configs = {tool: {"enabled": True, **(dig(toolset, "configs", tool) or {})} for tool in tools}
        default = {**(toolset.get("default_config") or {}), "enabled": False}
        changed = toolset | {"default_config": default, "configs": configs}
        return request | {"tools": [changed if tool is toolset else tool for tool in request["tools"]]}
    only = {"tool_configuration": {"enabled": True, "allowed_tools": tools}}
    return request | {
        "mcp_servers": [one | only if dig(one, "name") == name else one for one in request["mcp_servers"]]
    }


def _usage(response: Any) -> Usage:
    usage = dig(response, "usage")
    fresh, cached = count(usage, "input_tokens"), count(usage, "cache_read_input_tokens")
    # Anthropic leaves what it read from or wrote to the cache out of input_tokens.
    total = None if fresh is None else fresh + (cached or 0) + (count(usage, "cache_creation_input_tokens") or 0)
    return Usage(total, count(usage, "output_tokens"), cached)


def _recognises(request: dict[str, Any], response: dict[str, Any]) -> bool:
    if "choices" in response or "tool_calls" in response:
        return False
    return "stop_reason" in response or response.get("type") == "message" or "system" in request


def _with_result(message: Body, call_id: Any, text: str, failed: bool) -> Body:
    changed = {"content": text, "is_error": failed}
    blocks = [block | changed if dig(block, "tool_use_id") == call_id else block for block in message["content"]]
    return {**message, "content": blocks}


def _assemble(events: list[Body]) -> Body:
    message: Body = {}
    blocks: dict[str, Body] = {}
    for event in events:
        start, block, delta = (object_at(event, key) for key in ("message", "content_block", "delta"))
        message |= start
        if "index" in event:
            whole = blocks.setdefault(str(event["index"]), dict(block))
            whole |= {key: f"{whole.get(key) or ''}{delta[key]}" for key in _DELTA_TEXTS if key in delta}
            if "citation" in delta:
                whole["citations"] = [*objects(whole.get("citations")), delta["citation"]]
        elif event.get("type") == "message_delta":
            usage = {key: value for key, value in object_at(event, "usage").items() if value is not None}
            message |= {**delta, "usage": object_at(message, "usage") | usage}
        elif event.get("type") == "error":
            message["error"] = event.get("error")
    for block in blocks.values():
        if text := block.pop("partial_json", None):
            block["input"] = arguments(text)
    return {**message, "content": list(blocks.values())}


def _text_at(event: Body) -> Path | None:
    return next((("delta", key) for key in _DELTA_TEXTS if dig(event, "delta", key) is not None), None)


def _rejoin(earlier: Body, reply: Body, request: Body) -> Body:
    history = [*earlier["messages"], {"role": "assistant", "content": reply.get("content")}]
    held = {key: earlier[key] for key in _HELD_BY_THREAD if key in earlier}
    return {**held, **request, "messages": history + request["messages"], "thread": {"type": "create"}}


def _write(turn: Turn) -> list[Body]:
    """A turn as messages. The API refuses a blank text, and arguments that are no object."""
    if turn.role == "tool":
        result = {"type": "tool_result", "tool_use_id": turn.answers, "content": turn.text, "is_error": turn.failed}
        return [{"role": "user", "content": [result]}]
    blocks: list[Body] = [{"type": "text", "text": turn.text}] if turn.text.strip() else []
    for call in turn.calls:
        blocks.append({"type": "tool_use", "id": call.provider_id, "name": call.tool, "input": arguments_object(call)})
    return [{"role": turn.role, "content": blocks or "\N{ZERO WIDTH SPACE}"}]


DIALECT = Dialect(
    name="anthropic",
    endpoints=("/messages", ":rawPredict", ":streamRawPredict"),
    conversation="messages",
    instructions="system",
    recognises=_recognises,
    turns=_turns,
    reply=_reply,
    usage=_usage,
    with_result=_with_result,
    write=_write,
    offer=lambda parameters, **tool: {**tool, "input_schema": parameters},
    streaming=Streaming(_assemble, lambda event: event.get("type") in ("message_stop", "error"), _text_at),
    threading=Threading(lambda request: dig(request, "thread", "previous_message_id"), _rejoin),
    hosting=Hosting(_hosted_turns, _servers, _narrowed),
)
