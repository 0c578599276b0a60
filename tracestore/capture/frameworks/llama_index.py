"""LlamaIndex's tools, in its agents and outside them. Any exception is a tool error here."""

import copy
import inspect
import re
from functools import partial
from importlib import import_module
from typing import Any

from tracestore.capture.context_writes import ContextWrites, depth_here, notice, writes_at
from tracestore.capture.executions import ToolExecution, asked_as
from tracestore.capture.seams import Args, Replacement, capturing, capturing_since, is_from, seam, seam_subclasses
from tracestore.recording import pauses
from tracestore.recording.readings import read
from tracestore.values import encode, to_text

_when = capturing_since(2)
# What the agents that parse text make up for a call.
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def adapt(types: Any) -> None:
    def plan(original: Any, tool: Any, /, *args: Any, **kwargs: Any) -> Replacement:
        if is_from(original, types.__name__):
            return None  # It passes the call on to another method.
        is_function = is_from(original, "llama_index.core.tools.function_tool")
        if is_function and (original.__name__ == "__call__" or is_from(tool.real_fn, "llama_index.core.agent")):
            return None  # The same, or a handoff.
        name, names = tool.metadata.get_name(), list(tool.metadata.get_parameters_dict().get("properties", ()))
        writes, context_names = _context(kwargs)
        if is_function:
            execution, stand_in = ToolExecution(name, tool.real_fn, writes=writes), copy.copy(tool)
            injected = {*context_names, *(tool.partial_params.keys() - set(names))}
            stand_in._fn = execution.wrap(tool._fn, injected, names)
            stand_in._async_fn = execution.wrap(partial(_awaiting, tool._async_fn), injected, names)
            return lambda: original(stand_in, *args, **kwargs)

        def as_output(result: Any) -> Any:
            if isinstance(result, types.ToolOutput):
                return result
            return types.ToolOutput(name, to_text(encode(result)), raw_input=kwargs, raw_output=result)

        async def call_async() -> Any:
            return as_output(await crossing(*args, **kwargs))

        execution = ToolExecution(name, original, writes=writes, failure=_failure)
        if inspect.iscoroutinefunction(original):
            crossing = execution.wrap(partial(_awaiting, partial(original, tool)), context_names, names)
            return call_async
        return lambda: as_output(execution.wrap(partial(original, tool), context_names, names)(*args, **kwargs))

    for method in ("__call__", "call", "acall"):
        seam_subclasses(types.BaseTool, method, _when)(plan)


async def _awaiting(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return await function(*args, **kwargs)


def _failure(output: Any) -> str | None:
    return str(output) if getattr(output, "is_error", False) else None


def _context(kwargs: Args) -> tuple[ContextWrites | None, list[str]]:
    """What logs the writes to a call's `Context`, and the name of the argument that holds it."""
    for name, value in kwargs.items():
        if any(is_from(kind, "workflows.context") for kind in type(value).__mro__):
            notice(type(value), "write_event_to_stream", "send_event")
            notice(type(value.store), "set", "set_state", "clear", "edit_state")
            notice(type(value.store), "get", "get_state", reads=True)
            return ContextWrites(context=value, state=value.store), [name]
    return None, []


def adapt_agents(workflows: Any) -> None:
    """Tell each tool the id of its call, and keep the order of results in a replay."""

    def plan(original: Any, agent: Any, ctx: Any, ev: Any) -> Replacement:
        async def call() -> Any:
            with asked_as(None if _UUID.fullmatch(ev.tool_id) else ev.tool_id):
                return await original(agent, ctx, ev)

        return call

    for agent in (workflows.BaseWorkflowAgent, workflows.AgentWorkflow):
        seam(agent, "call_tool", _when)(plan)
    context_type = import_module("workflows").Context

    @seam(context_type, "collect_events", _when)
    def _(original: Any, ctx: Any, ev: Any, *args: Any, **kwargs: Any) -> Replacement:
        # The model gets parallel results in the order in which the workflow happened to take them up.
        def collect() -> Any:
            results, scope = original(ctx, ev, *args, **kwargs), capturing()
            ids = [result.tool_id for result in results or () if isinstance(result, workflows.ToolCallResult)]
            if scope is None or len(ids) < 2 or len(ids) < len(results):
                return results
            order = read(scope, "llama_index.order", {"of": sorted(ids)}, lambda: ids)
            return results if order == ids else sorted(results, key=lambda result: order.index(result.tool_id))

        return collect if isinstance(ev, workflows.ToolCallResult) else None

    _adapt_waiting(context_type, import_module("workflows.runtime.types.results").WaitingForEvent)


def _adapt_waiting(context_type: Any, pause: type[Exception]) -> None:
    """A tool that waits for an event is run again when it comes. A replay waits too, and compares what came."""

    def wait(depth: int, ctx: Any, kind: Any, **options: Any) -> tuple[Args, Any]:
        """The facts of one wait, and the event that came or the exception to raise."""
        action = (capturing().within or [("workflow",)])[-1][0]  # type: ignore[union-attr]
        key = to_text(encode([depth, action, kind.__name__, options]))
        question = pauses.Question("llama_index", key, action, text=options["waiter_event"])
        try:
            original(ctx, kind, **options).send(None)  # It never has to await: the event is there, or it raises.
        except StopIteration as ended:
            outcome = answer = ended.value
            question.answer("answered", value=answer)
        except (pause, TimeoutError) as error:
            outcome, answer = error, type(error).__name__
            if isinstance(error, pause):
                question.ask()
                if writes := writes_at(depth):
                    writes.log()  # A replay of the call ends at this step.
        # The log can hold an empty event, though not its class.
        facts = {"depth": depth, "like": kind.model_construct(), "options": options, "answer": answer}
        step.log(**facts)
        return facts, outcome

    def redo(**facts: Any) -> Args:
        if (writes := writes_at(facts["depth"])) is None:
            return facts
        now, outcome = wait(facts["depth"], writes.targets["context"], type(facts["like"]), **facts["options"])
        if isinstance(outcome, pause):
            raise outcome
        return now

    pauses.signal(pause)
    original, step = context_type.wait_for_event, pauses.FrameworkStep("llama_index.wait", redo)

    @seam(context_type, "wait_for_event", _when)
    def _(original: Any, *args: Any, **kwargs: Any) -> Replacement:
        given = inspect.signature(original).bind(*args, **kwargs)
        given.apply_defaults()
        ctx, kind = given.arguments.pop("self"), given.arguments.pop("event_type")

        async def call() -> Any:
            if isinstance(outcome := wait(depth_here(), ctx, kind, **given.arguments)[1], Exception):
                raise outcome
            return outcome

        return call


def adapt_calling(calling: Any) -> None:
    """The same for `predict_and_call`."""

    def plan(original: Any, tool_call: Any, *args: Any, **kwargs: Any) -> Replacement:
        def call() -> Any:
            with asked_as(tool_call.tool_id):
                return original(tool_call, *args, **kwargs)

        async def call_async() -> Any:
            with asked_as(tool_call.tool_id):
                return await original(tool_call, *args, **kwargs)

        return call_async if inspect.iscoroutinefunction(original) else call

    seam(calling, "call_tool_with_selection", _when)(plan)
    seam(calling, "acall_tool_with_selection", _when)(plan)
