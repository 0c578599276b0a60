"""Start a scenario from a recorded run."""

from collections import defaultdict
from typing import Any

from tracestore.engine.verdicts.expectations.passage import Passage
from tracestore.errors import InputError, short_id
from tracestore.traces import ToolCall, Trace
from tracestore.traces.conversation import Conversation, offered_tools
from tracestore.values import canonical, to_text

_TYPES = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_NUMBERS_MAX = 5
_ROOMY_CALLS_MAX = 15  # The default budget of 30 steps is twice this.


def scenario_from(trace: Trace) -> dict[str, Any]:
    """A scenario with a run's turns, its tools as they answered, and a guess at what to expect, which it meets."""
    trace = trace.stored
    conversation = Conversation(trace)
    turns = [said.text for said in conversation.asked if said.text.strip()]
    if not turns and trace.task:
        turns = [to_text(trace.task)]
    if not turns:
        raise InputError(f"the run {short_id(trace.id)} has no task and no message from a user")
    calls = [call for call in trace.tool_calls if call.parent is None and call.end_seq is not None]
    text = conversation.answer.text if conversation.answer else ""
    results = Passage(" , ".join(to_text(call.result) for call in calls))
    # A number that a tool gave and the answer repeats is likely to matter.
    answer, given = Passage(text), {one.value for one in results.numbers}
    numbers = [
        one for one in dict.fromkeys(one.value for one in answer.numbers) if one in given and answer.gives(float(one))
    ]
    values = [int(value) if value == int(value) else float(value) for value in numbers]
    scenario = {
        "name": trace.scenario_id or f"run-{short_id(trace.id)}",
        "system": next(iter(conversation.system_prompts), None),
        **({"prompt": turns[0]} if len(turns) == 1 else {"user_turns": turns}),
        "target_numbers": values[:_NUMBERS_MAX],
        "target_text": [] if values or calls else text.strip().splitlines()[:1],
        "must_call": list(dict.fromkeys(call.tool for call in calls)),
        "gate": ["outcome", "trajectory"] if calls else None,
        "max_steps": 2 * len(calls) if len(calls) > _ROOMY_CALLS_MAX else None,
        "tools": _tools(trace, calls),
    }
    return {name: value for name, value in scenario.items() if value}


def _tools(trace: Trace, calls: list[ToolCall]) -> list[dict[str, Any]]:
    """Each tool that was offered or called, with rules that answer as the run was answered."""
    offered = [one.get("function", one) for call in trace.model_calls[-1:] for one in offered_tools(call) if one]
    tools = {
        one["name"]: {key: one[key] for key in ("name", "description", "parameters") if one.get(key)} for one in offered
    }
    rules = defaultdict[str, dict[bytes, Any]](dict)
    for call in calls:
        args = call.args if isinstance(call.args, dict) else {}
        types = {name: _TYPES.get(type(value), "string") for name, value in args.items()}
        tool = tools.setdefault(call.tool, {"name": call.tool, "parameters": {}})
        if not any(one["name"] == call.tool for one in offered):
            tool["parameters"] |= types
            given = [one.args or {} for one in calls if one.tool == call.tool]
            if optional := [name for name in tool["parameters"] if any(name not in one for one in given)]:
                tool["optional"] = optional
        answer = {"error": call.error or "it failed"} if call.ok is False else {"result": call.result}
        rules[call.tool][canonical(args)] = {"when": args, **answer}
    uncalled = [{"error": "the recorded run never called this"}]
    # The first rule that fits answers, so those with more arguments come first.
    return [
        tool | {"rules": sorted(rules[name].values(), key=lambda rule: -len(rule["when"])) or uncalled}
        for name, tool in tools.items()
    ]
