"""What a drafted scenario gives the agent: the user's turns, and tools that answer as they did in the runs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from tracestore.dialects.neutral import dig, object_at, objects
from tracestore.traces import ToolCall, Trace
from tracestore.traces.conversation import Conversation, offered_tools
from tracestore.values import Plain, canonical, to_text

_TYPES = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_UNCALLED = {"error": "the recorded run never called this"}


def turns_of(trace: Trace) -> list[str]:
    """What the user said, or else the task. A scored scenario's run has its turns as its task."""
    if dig(trace.scenario, "name") and isinstance(task := trace.task, str | list):
        return [task] if isinstance(task, str) else list(map(to_text, task))
    turns = [said.text for said in Conversation(trace).asked if said.text.strip()]
    return turns or ([task] if trace.task and (task := to_text(trace.task)).strip() else [])


def own_calls(trace: Trace) -> list[ToolCall]:
    """The answered calls that the agent made itself, rather than a tool of its."""
    return [call for call in trace.tool_calls if call.parent is None and call.end_seq is not None]


def args_of(call: ToolCall) -> dict[str, Any]:
    return call.args if isinstance(call.args, dict) else {}


def tools_of(traces: Sequence[Trace], expected: Iterable[tuple[str, dict[str, Any]]]) -> list[dict[str, Any]]:
    """Each tool that was mocked, offered, called or is `expected`. Where runs differ, the first has its way."""
    mocks = {mock["tool"]: mock for mock in objects(dig(traces[0].scenario, "mocks"))}
    tools = {name: _described(mock | {"name": name}) for name, mock in mocks.items()}
    for trace in traces:
        for offered in (one for call in trace.conversation_calls[-1:] for one in offered_tools(call)):
            schema = object_at(offered, "function") or offered
            if schema and schema.get("name"):
                tools[schema["name"]] = _described(schema) | tools.get(schema["name"], {})
    made = defaultdict[str, list[ToolCall]](list)
    for call in (call for trace in reversed(traces) for call in own_calls(trace)):
        made[call.tool].append(call)
    named = defaultdict[str, list[dict[str, Any]]](list, {tool: list(map(args_of, made[tool])) for tool in made})
    for name, args in expected:
        named[name].append(args)
    for name, every in named.items():
        tool = tools.setdefault(name, {"name": name})
        if "parameters" not in tool:
            tool |= _parameters(every, list(map(args_of, made[name])))
        elif isinstance(properties := dig(tool, "parameters", "properties"), dict) and properties:
            # A model may pass more than it was offered, and a scenario may name only parameters that exist.
            more: dict[str, Any] = {key: {} for args in every for key in args if key not in properties}
            tool["parameters"] = tool["parameters"] | {"properties": properties | more}
    return [tool | (_as_mocked(mocks.get(name)) or _as_answered(made[name])) for name, tool in tools.items()]


def _described(schema: dict[str, Any]) -> dict[str, Any]:
    return {key: schema[key] for key in ("name", "description", "parameters") if schema.get(key)}


def _parameters(every: list[dict[str, Any]], passed: list[dict[str, Any]]) -> dict[str, Any]:
    types = {name: _TYPES.get(type(value), "string") for args in every for name, value in args.items()}
    optional = [name for name in types if any(name not in args for args in passed)]
    return {"parameters": types} | ({"optional": optional} if optional else {})


def _as_mocked(mock: Plain) -> dict[str, Any]:
    """How a campaign's mock answered, which also covers the calls that a failed run left out."""
    rules = [*objects(dig(mock, "rules"))]
    rules += [{"when": one.get("args") or {}, "result": one.get("result")} for one in objects(dig(mock, "recorded"))]
    return {name: value for name, value in {"rules": rules, "results": dig(mock, "responses")}.items() if value}


def _as_answered(calls: list[ToolCall]) -> dict[str, Any]:
    rules = {}
    for call in calls:
        if not call.fault:  # That was no answer of the tool's.
            answer = {"error": call.error or "it failed"} if call.ok is False else {"result": call.result}
            rules[canonical(args_of(call))] = {"when": args_of(call), **answer}
    # The first rule that fits answers, so those with more arguments come first.
    return {"rules": sorted(rules.values(), key=lambda rule: -len(rule["when"])) or [dict(_UNCALLED)]}
