"""Strands' tools. Its MCP tools reach the `mcp` adapter. Any exception is a tool error here."""

import asyncio
import contextlib
import copy
import inspect
from collections.abc import AsyncIterator
from importlib import import_module
from typing import Any

from tracestore.capture.context_writes import ContextWrites, notice
from tracestore.capture.executions import ToolExecution, asked_as
from tracestore.capture.progress import Progress
from tracestore.capture.seams import (
    Args,
    Overlay,
    Replacement,
    as_reading,
    capturing_since,
    is_from,
    seam,
    seam_subclasses,
)
from tracestore.recording import pauses
from tracestore.values import encode, to_text

# They hand over, or give the answer.
_STEERING = ("strands.multiagent.swarm", "strands.tools.structured_output", "strands.vended_tools.stop")
# They run other agents, or work on the agent's own memory.
_RUN_AGAIN = (
    "strands._context_manager",
    "strands.agent._agent_as_tool",
    "strands.background_tasks",
    "strands.vended_plugins",
    *(f"strands.vended_tools.{tool}" for tool in ("graph", "subagent", "swarm")),
)
_SHARED_BY_STRANDS = ("agent", "model", "messages", "system_prompt", "tool_config")
_CONVERSATION = ("messages", "_system_prompt", "_system_prompt_content")


def adapt(strands: Any) -> None:
    if not hasattr(strands, "Agent"):
        return  # Some other package of that name.
    notice(strands.Agent, "cancel")
    notice(import_module("strands.types.json_dict").JSONSerializableDict, "set", "delete", copies=True)
    as_reading(import_module("strands.background_tasks.in_process._engine"), "uuid4", "strands.task_id")
    caller: Any = import_module("strands.tools._caller")  # It numbers the calls that the program makes itself.
    caller.random = Overlay(caller.random)
    as_reading(caller.random, "randint", "strands.call_number")

    _adapt_interrupts(import_module("strands.interrupt"), import_module("strands.hooks"))

    @seam_subclasses(import_module("strands.types.tools").AgentTool, "stream", capturing_since(2))
    def _(original: Any, tool: Any, tool_use: Args, invocation_state: Args, **kwargs: Any) -> Replacement:
        function = getattr(tool, "_tool_func", None) or original
        # A call that the program makes itself, as `agent.tool.name()`, has an id that Strands made up.
        call_id = None if tool_use["toolUseId"].startswith(f"tooluse_{tool.tool_name}_") else tool_use["toolUseId"]
        if is_from(function, *_STEERING):
            return None
        if is_from(original, "strands.tools.mcp"):
            return lambda: _under_id(call_id, original(tool, tool_use, invocation_state, **kwargs))
        is_decorated = is_from(original, "strands.tools.decorator")
        injected = {tool._metadata._context_param, "agent"} if is_decorated else set()
        has_context = not is_decorated or not injected.isdisjoint(tool._metadata.signature.parameters)
        writes = _writes(invocation_state) if has_context else None
        replayed = not is_from(function, *_RUN_AGAIN)
        execution = ToolExecution(tool.tool_name, function, call_id, replayed=replayed, writes=writes, failure=_failure)
        if is_decorated:
            stand_in = copy.copy(tool)
            stand_in._tool_func = execution.wrap(_as_async(function), injected)
            return lambda: original(stand_in, tool_use, invocation_state, **kwargs)
        return lambda: _stream(
            execution, tool_use, lambda use: original(tool, use, invocation_state, **kwargs), replayed
        )


def _adapt_interrupts(interrupts: Any, hooks: Any) -> None:
    pauses.signal(interrupts.InterruptException)

    def own(state: Any) -> list[Any]:
        """The interrupts, but for those that are passed up from an agent that is a tool, which has logged them."""
        return [one for one in state.interrupts.values() if one.id.count("v1:") < 2]

    def question(interrupt: Any) -> pauses.Question:
        return pauses.Question("strands", interrupt.id, interrupt.name, text=interrupt.reason)

    @seam(hooks.BeforeToolCallEvent, "interrupt")
    def _(original: Any, event: Any, *args: Any, **kwargs: Any) -> Replacement:
        def call() -> Any:
            try:
                return original(event, *args, **kwargs)
            except interrupts.InterruptException as pause:
                held = event.tool_use
                asked = question(pause.interrupt)
                asked._replace(action=held["name"], args=held["input"], provider_id=held["toolUseId"]).ask()
                raise

        return call

    @seam(interrupts._InterruptState, "activate")
    def _(original: Any, state: Any, *args: Any, **kwargs: Any) -> Replacement:
        for interrupt in own(state):
            if interrupt.response is None:
                question(interrupt).ask()
        return None

    @seam(interrupts._InterruptState, "resume")
    def _(original: Any, state: Any, prompt: Any) -> Replacement:
        def call() -> None:
            original(state, prompt)
            for interrupt in own(state):
                if interrupt.response is not None:
                    question(interrupt).answer("answered", value=interrupt.response)

        return call


def _writes(shared: Args) -> ContextWrites:
    writes = ContextWrites()
    writes.follow("invocation_state", shared, lambda name: name not in _SHARED_BY_STRANDS and "event_loop" not in name)
    if (agent := shared.get("agent")) is not None:
        writes.targets.update(agent=agent, state=agent.state)
        writes.follow("conversation", vars(agent), _CONVERSATION.__contains__)
    return writes


def _failure(result: Any) -> str | None:
    if not (isinstance(result, dict) and result.get("status") == "error" and "content" in result):
        return None
    return "\n".join(str(block.get("text", block)) for block in result["content"])


def _as_async(function: Any) -> Any:
    async def in_thread(**given: Any) -> Any:
        result = await asyncio.to_thread(function, **given)
        return await result if inspect.isawaitable(result) else result

    async def stream(**given: Any) -> Any:
        async with contextlib.aclosing(function(**given)) as items:
            async for item in items:
                yield item

    if inspect.isasyncgenfunction(inspect.unwrap(function)):
        return stream
    return function if inspect.iscoroutinefunction(function) else in_thread


async def _under_id(call_id: str | None, events: Any) -> AsyncIterator[Any]:
    with asked_as(call_id):
        first = await anext(events)
    yield first
    async for event in events:
        yield event


async def _stream(execution: ToolExecution, tool_use: Args, stream: Any, is_replayed: bool) -> AsyncIterator[Any]:
    """The events of a tool that is a class or a module. Its result crosses without its id, which may be made up."""
    events, progress = import_module("strands.types._events"), Progress()
    pause = import_module("strands.interrupt").InterruptException
    live: list[Any] = []
    if is_replayed and execution.writes:
        execution.writes.targets["progress"] = progress

    async def body(sent: Args) -> Any:
        result = None
        async with contextlib.aclosing(stream({**tool_use, "input": sent} if sent is not made else tool_use)) as items:
            async for event in items:
                if isinstance(event, events.ToolInterruptEvent):
                    live.append(event)
                    raise pause(event.interrupts[0])
                if isinstance(event, events.ToolResultEvent):
                    live.append(event)
                    result = event.tool_result
                    break
                result = event  # With no event that says so, the last one is the result.
                await progress.report(
                    event["tool_stream_event"]["data"] if type(event) is events.ToolStreamEvent else event
                )
        return {k: v for k, v in result.items() if k != "toolUseId"} if isinstance(result, dict) else result

    async def call() -> Any:
        try:
            result = await execution.call_async(made, body)
        except pause as paused:
            return live[0] if live else events.ToolInterruptEvent(tool_use, [paused.interrupt])
        if not (isinstance(result, dict) and "content" in result):
            result = {"status": "success", "content": [{"text": to_text(encode(result))}]}
        exception = live[0].exception if live else None
        return events.ToolResultEvent({"toolUseId": tool_use["toolUseId"], **result}, exception=exception)

    given = tool_use.get("input", {})
    made = given if isinstance(given, dict) else {"input": given}
    async with contextlib.aclosing(progress.of(call)) as reports:  # type: ignore[type-var]
        async for event in reports:
            yield event
