"""What one span says that it did, in the GenAI, OpenInference or OpenLLMetry convention or a framework's own."""

from functools import cached_property
from typing import Literal

from tracestore.dialects.neutral import Body, Usage, arguments, dig, objects, structured
from tracestore.dialects.otel import messages
from tracestore.dialects.otel.attributes import Attributes
from tracestore.values import TAG, Plain, to_text

Role = Literal["model", "tool", "agent"]

_ROLES: dict[str, dict[str, Role]] = {
    "gen_ai.operation.name": {
        **dict.fromkeys(("chat", "generate_content", "text_completion"), "model"),
        **dict.fromkeys(("invoke_agent", "invoke_workflow"), "agent"),
        "execute_tool": "tool",
    },
    "openinference.span.kind": {"llm": "model", "tool": "tool", "agent": "agent"},
    "traceloop.span.kind": {"tool": "tool", "agent": "agent"},
    "llm.request.type": {"chat": "model", "completion": "model"},
}

_MODEL = (
    "gen_ai.request.model",
    "gen_ai.response.model",
    "llm.model_name",
    "llm.request.model",
    "embedding.model_name",
)
_TOOL = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_INPUT_TOKENS = (
    "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt",
    "llm.usage.prompt_tokens",
)  # fmt: skip
_OUTPUT_TOKENS = (
    "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion",
    "llm.usage.completion_tokens",
)  # fmt: skip
_CACHE_READ = (
    "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens", "gen_ai.usage.input_tokens.cached",
    "gen_ai.usage.details.cache_read_tokens", "llm.token_count.prompt_details.cache_read",
)  # fmt: skip
_CACHE_WRITTEN = (
    "gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens", "llm.token_count.prompt_details.cache_write",
)  # fmt: skip
_REASONING = (
    "gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens", "gen_ai.usage.details.reasoning_tokens",
    "llm.token_count.completion_details.reasoning",
)  # fmt: skip
_INPUT = ("input.value", "traceloop.entity.input")
_OUTPUT = ("output.value", "traceloop.entity.output", "final_result")
_ARGS = ("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "tool_arguments", "ai.toolCall.args", *_INPUT)
_RESULT = ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "tool_response", "ai.toolCall.result", *_OUTPUT)

# OpenInference lists much else among a call's parameters, such as the response's id.
_SETTINGS = (
    "temperature", "top_p", "top_k", "seed", "stop", "stop_sequences", "max_tokens", "max_completion_tokens",
    "max_output_tokens", "frequency_penalty", "presence_penalty", "reasoning_effort", "tool_choice", "response_format",
)  # fmt: skip

# Content may be in the attributes of one of these events, in place of the span's.
_CONTENT_EVENTS = ("gen_ai.content.prompt", "gen_ai.content.completion", "gen_ai.client.inference.operation.details")

_ADK_SUMMARY = "(merged tools)"  # ADK adds a span of this tool after calls that ran in parallel.


class Operation:
    """A span as a model call, a tool call or an agent. Whatever the span does not say is None."""

    def __init__(self, name: str, attributes: Plain, events: Plain) -> None:
        self._name = name
        self._events = objects(events)
        self.attributes = Attributes(attributes)
        for event in self._events:
            if event.get("name") in _CONTENT_EVENTS:
                self.attributes.by_name = Attributes(event.get("attributes")).by_name | self.attributes.by_name

    @cached_property
    def role(self) -> Role | None:
        declared = {key: value.lower() for key in _ROLES if (value := self.attributes.text(key))}
        if self.attributes.text(*_TOOL) == _ADK_SUMMARY:
            return None
        if roles := [_ROLES[key][value] for key, value in declared.items() if value in _ROLES[key]]:
            return roles[0]
        if declared:
            return None
        # Older spans declare nothing, and an SDK that drops attributes may drop the one that does.
        if self.attributes.text(*_TOOL) and not self.model:
            return "tool"
        has_evidence = self.has_usage or self.attributes.text("gen_ai.system", "gen_ai.provider.name")
        return "model" if self.model and has_evidence else None

    @property
    def agent(self) -> str | None:
        named = self.attributes.text("gen_ai.agent.name", "agent.name", "graph.node.id")
        return named or self._name or None

    @property
    def conversation_id(self) -> str | None:
        return self.attributes.text("gen_ai.conversation.id", "session.id")

    @property
    def exception(self) -> Attributes:
        """The last exception that the span recorded."""
        recorded = [event.get("attributes") for event in self._events if event.get("name") == "exception"]
        return Attributes(recorded[-1] if recorded else None)

    @property
    def input(self) -> Plain:
        """What an agent or a workflow was last told."""
        if (value := self.attributes.json(*_INPUT)) is not None:
            return None if _is_conversation(value) else value
        told = [
            one["content"] for one in messages.read_input(self.attributes, self._events) or () if one["role"] == "user"
        ]
        return told[-1] if told else None

    @property
    def output(self) -> Plain:
        if (value := self.attributes.json(*_OUTPUT)) is not None:
            return None if _is_conversation(value) else value
        response = messages.read_output(self.attributes, self._events)
        return response and response["choices"][0]["message"]["content"]

    # Of a model call.

    @property
    def model(self) -> str | None:
        return self.attributes.text(*_MODEL)

    @property
    def model_names(self) -> list[str]:
        """The model's names, as it was asked for and as it answered."""
        return [name.lower() for key in _MODEL if (name := self.attributes.text(key))]

    @property
    def response_id(self) -> str | None:
        return self.attributes.text("gen_ai.response.id")

    @cached_property
    def usage(self) -> Usage:
        count = self.attributes.count
        given, read, written = count(*_INPUT_TOKENS), count(*_CACHE_READ), count(*_CACHE_WRITTEN)
        # The conventions include cached tokens. A count that is below them was passed on from a provider that does not.
        if given is not None and given < (cached := (read or 0) + (written or 0)):
            given += cached
        return Usage(given, count(*_OUTPUT_TOKENS), read, written, count(*_REASONING))

    @property
    def has_usage(self) -> bool:
        return self.usage.input_tokens is not None or self.usage.output_tokens is not None

    @property
    def cost(self) -> float | None:
        return self.attributes.number("gen_ai.usage.cost", "llm.cost.total", "operation.cost")

    @property
    def request(self) -> Body | None:
        """The request in the form of Chat Completions, as `response` is."""
        attributes = self.attributes
        if (sent := messages.read_input(attributes, self._events)) is None:
            return None
        parameters = attributes.json("llm.invocation_parameters")
        given = (parameters if isinstance(parameters, dict) else {}) | attributes.under("gen_ai.request.")
        tools = (
            objects(attributes.json("gen_ai.tool.definitions"))
            or objects([structured(dig(tool, "tool", "json_schema")) for tool in attributes.items("llm.tools")])
            or attributes.items("llm.request.functions")
        )
        request = {"model": self.model, "messages": sent, "tools": list(map(_as_function, tools)) or None}
        request |= {key: given.get(key) for key in _SETTINGS}
        return {key: value for key, value in request.items() if value is not None}

    @property
    def response(self) -> Body | None:
        return messages.read_output(self.attributes, self._events)

    # Of a tool call.

    @property
    def tool(self) -> str:
        named = self.attributes.text(*_TOOL, "traceloop.entity.name")
        return named or self._name.removeprefix("execute_tool ").removesuffix(".tool")

    @property
    def provider_id(self) -> str | None:
        return self.attributes.text("gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id")

    @property
    def raw_args(self) -> Plain:
        return self.attributes.get(*_ARGS)

    @property
    def raw_result(self) -> Plain:
        return self.attributes.get(*_RESULT)

    @property
    def args(self) -> Plain:
        args = arguments(self.raw_args)
        # Decorators record a Python call, and LangChain's instrumentations what their callback was given.
        if isinstance(args, dict) and isinstance(args.get("kwargs"), dict):
            if "input_str" in args:
                return args.get("inputs") or args["kwargs"].get("inputs") or arguments(args["input_str"])
            if args.get("args") == []:
                return args["kwargs"]
        return args

    @property
    def result(self) -> Plain:
        return self._tool_message.get("content", structured(self.raw_result))

    @property
    def reported_error(self) -> str | None:
        """A failure that a framework handed to the model, and did not raise."""
        return to_text(self.result) if self._tool_message.get("status") == "error" else None

    @cached_property
    def _tool_message(self) -> Body:
        """The message in which LangChain wraps a result, with ids that differ in every run."""
        result = structured(self.raw_result)
        result = dig(result, "output") or result
        wrapped = objects([result, dig(result, "data"), dig(result, "kwargs")])
        return next((message for message in wrapped if {"content", "tool_call_id"} <= message.keys()), {})


def _is_conversation(value: Plain) -> bool:
    """Whether a value is a graph's state, which repeats its model calls under ids that differ in every run."""
    return any(isinstance(dig(value, *path, "messages"), list) for path in ((), ("inputs",), ("outputs",)))


def _as_function(tool: Body) -> Body:
    if "name" not in tool or TAG in tool:
        return tool
    schema = structured(tool.get("parameters", tool.get("input_schema")))
    function = {"name": tool["name"], "description": tool.get("description"), "parameters": schema}
    return {"type": "function", "function": {key: value for key, value in function.items() if value is not None}}
