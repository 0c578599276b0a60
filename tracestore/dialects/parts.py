"""What turns leave out, for those who hand a conversation on: reasoning, and the tools that were on offer."""

from typing import Any

from tracestore.dialects.neutral import Body, dig, objects

TOOL_FIELDS = ("tools", "functions")
"""The fields of a request that offer tools."""

_GROUPS = ("functionDeclarations", "function_declarations", "tools")
_SCHEMAS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


def reasoning(part: Any) -> str | None:
    """The text of one of `Turn.other`, if it is the model's reasoning."""
    if dig(part, "type") == "reasoning" and (pieces := objects(part.get("summary")) + objects(part.get("content"))):
        return "\n".join(str(piece.get("text") or "") for piece in pieces)
    texts = (dig(part, key) for key in ("thinking", "reasoning_content", "reasoning"))
    return next((text for text in texts if isinstance(text, str)), None)


def function_schemas(tools: Any) -> list[Body | None]:
    """`function_schema` of each tool in a list, and in the groups that Gemini and OpenAI's namespaces put them in."""
    found: list[Any] = []
    for tool in tools if isinstance(tools, list) else ():
        found += next(filter(None, (objects(dig(tool, group)) for group in _GROUPS)), [tool])
    return list(map(function_schema, found))


def function_schema(tool: Any) -> Body | None:
    """A tool's definition as Chat Completions has it. A provider's built-in tool has none."""
    function = dig(tool, "function") or dig(tool, "custom") or tool
    if not isinstance(dig(function, "name"), str):
        return None
    fields = {key: function.get(key) for key in ("name", "description", "parameters", "strict")}
    fields["parameters"] = next((function[key] for key in _SCHEMAS if function.get(key) is not None), None)
    return {"type": "function", "function": {key: value for key, value in fields.items() if value is not None}}
