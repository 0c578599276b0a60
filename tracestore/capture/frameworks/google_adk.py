"""Google ADK's tools. Its MCP tools reach the `mcp` adapter."""

import contextlib
import copy
import functools
import inspect
from importlib import import_module
from typing import Any

from tracestore.capture.context_writes import ContextWrites, notice
from tracestore.capture.executions import ToolExecution, asked_as, executions_here
from tracestore.capture.seams import Args, Replacement, capturing, capturing_since, is_from, seam, seam_subclasses
from tracestore.dialects.neutral import dig
from tracestore.errors import ToolError
from tracestore.events import Effect
from tracestore.events.gaps import SKIPPED
from tracestore.recording import pauses

# They hand over, end a loop or a task, give the answer, or ask the user.
_STEERING = tuple(
    f"google.adk.{module}"
    for module in (
        "agents.llm.task",
        "tools._request_input_tool",
        "tools.exit_loop_tool",
        "tools.get_user_choice_tool",
        "tools.set_model_response_tool",
        "tools.transfer_to_agent_tool",
    )
)
# These are keyed by the call's id, which ADK may make up anew. The methods that fill them are logged instead.
_REQUESTS = ("requested_tool_confirmations", "requested_auth_configs")
_ASKING = ("request_confirmation", "request_credential")
_QUESTIONS = ("adk_request_confirmation", "adk_request_credential", "adk_request_input", "get_user_choice")
_SERVICES = {
    "save_artifact": "artifact_service",
    **dict.fromkeys(("add_memory", "add_session_to_memory", "add_events_to_memory", "delete_memory"), "memory_service"),
}


def adapt(runners: Any) -> None:
    base = import_module("google.adk.tools.base_tool")  # It loads too early to be adapted then, in a cycle of imports.
    context_type = base.ToolContext
    notice(context_type, *_ASKING, *_SERVICES)
    notice(import_module("google.adk.sessions.state").State, "__getitem__", reads=True)

    @seam_subclasses(base.BaseTool, "run_async", capturing_since(2))
    def _(original: Any, tool: Any, *, args: Args, tool_context: Any) -> Replacement:
        function = getattr(tool, "func", None) or original
        if is_from(function, *_STEERING) or getattr(tool, "_defers_response", False):
            return None
        call_id, kinds = _provider_id(tool_context.function_call_id), type(tool).__mro__

        async def passed_on() -> Any:
            with asked_as(call_id):
                return await original(tool, args=args, tool_context=tool_context)

        if any(is_from(kind, "google.adk.tools.mcp_tool") for kind in kinds):
            return passed_on
        is_generator = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        if is_generator and any(is_from(kind, "google.adk.tools.function_tool") for kind in kinds):
            return functools.partial(original, _streaming(tool, call_id), args=args, tool_context=tool_context)
        is_agent = any(is_from(kind, "google.adk.tools.agent_tool") for kind in kinds)
        writes = None if is_agent else _Writes(tool_context)

        def flow_of(result: Any) -> str | None:
            if writes and writes.has_asked():
                return pauses.PAUSED
            return pauses.DEFERRED if tool.is_long_running and not result else None

        execution = ToolExecution(tool.name, function, call_id, replayed=not is_agent, writes=writes, flow_of=flow_of)

        async def call() -> Any:
            try:
                return await execution.call_async(
                    args, lambda sent: original(tool, args=sent, tool_context=tool_context)
                )
            except ToolError as error:
                return {"error": str(error)}

        return call

    def plan_append(original: Any, service: Any, session: Any, event: Any, **options: Any) -> Replacement:
        _note_questions(event)
        return None

    seam(runners.BaseSessionService, "append_event")(plan_append)
    seam_subclasses(runners.BaseSessionService, "append_event")(plan_append)

    @seam(context_type, "run_node", executions_here)
    def _(original: Any, context: Any, *args: Any, **kwargs: Any) -> Replacement:
        # A node has a context of its own, whose writes go straight to the session.
        for writes in (execution.writes for execution in executions_here() if execution.writes):
            if (own := writes.targets.get("context")) and own is context:
                writes.follow("session", own.session.state)
        return None


class _Writes(ContextWrites):
    """A tool's writes to the session's state, to the event's actions, and to services that live in this process."""

    def __init__(self, context: Any) -> None:
        super().__init__(context=context, values=context.state, session=context.session.state)
        self.follow("actions", context.actions, lambda name: name not in _REQUESTS)

    def has_asked(self) -> bool:
        """Whether the tool wants a confirmation or a credential, and so will be called again."""
        actions, methods = self.targets["actions"], {write.get("call") for write in self.served}
        return any(getattr(actions, name) for name in _REQUESTS) or not methods.isdisjoint(_ASKING)

    async def redo(self, run: Any) -> None:
        context, writes = self.targets["context"], self.served
        before = dict(context.session.state)
        self.served = [write for write in writes if self._is_harmless(write.get("call"))]
        await super().redo(run)
        context.state.update(dict(context.actions.state_delta))
        if any(write["on"] == "session" for write in writes):
            context.state.update({k: v for k, v in context.session.state.items() if before.get(k, self) is not v})

    def _is_harmless(self, method: str | None) -> bool:
        """Whether a write stays in this process. Any other is pointed out as skipped."""
        if method not in _SERVICES:
            return True
        service = type(getattr(self.targets["context"]._invocation_context, _SERVICES[method])).__name__
        if service.startswith(("InMemory", "Forwarding")):
            return True
        if scope := capturing():
            scope.log(Effect(kind=SKIPPED, target=f"a tool's {method} in ADK's {service}"))
        return False


def _note_questions(event: Any) -> None:
    """Log what an event of the session asks of the application, or answers."""
    for call in event.get_function_calls():
        if call.name in _QUESTIONS and call.id in (event.long_running_tool_ids or ()):
            held = dig(call.args, "originalFunctionCall") or {}
            text = dig(call.args, "toolConfirmation", "hint") if held else call.args
            text = None if call.name == "adk_request_credential" else text  # It holds a secret, and a nonce.
            action = held.get("name", call.name)
            pauses.Question("adk", call.id, action, held.get("args"), text, _provider_id(held.get("id"))).ask()
    for given in event.get_function_responses() if event.author == "user" else ():
        question = pauses.Question("adk", str(given.id), str(given.name))
        if given.name == "adk_request_confirmation":
            confirmations = import_module("google.adk.tools.tool_confirmation").ToolConfirmation
            with contextlib.suppress(ValueError):  # ADK will say what is wrong with it.
                answer = confirmations.from_response_dict(given.response)
                question.answer("approved" if answer.confirmed else "rejected", value=answer.payload)
        else:
            question.answer("answered", value=None if given.name == "adk_request_credential" else given.response)


def _provider_id(call_id: str | None) -> str | None:
    return None if str(call_id).startswith("adk-") else call_id


def _streaming(tool: Any, call_id: str | None) -> Any:
    """A copy of a generator's tool. The generator itself is captured, since ADK makes an event of each item."""
    function, stand_in = tool._get_compatible_func(), copy.copy(tool)

    async def items(**given: Any) -> Any:
        if inspect.isasyncgen(made := function(**given)):
            async with contextlib.aclosing(made):
                async for item in made:
                    yield item
        else:
            for item in made:
                yield item

    @functools.wraps(function)
    async def captured(**given: Any) -> Any:
        context = given.get(tool._context_param_name)
        if writes := context and _Writes(context):
            writes.follow("session", context.session.state)  # Each event takes the state's changes out of the actions.
        execution = ToolExecution(tool.name, tool.func, call_id, writes=writes)
        try:
            async with contextlib.aclosing(execution.wrap(items, tool._ignore_params)(**given)) as stream:
                async for item in stream:
                    yield item
        except ToolError as error:
            yield {"error": str(error)}

    stand_in.func = captured
    return stand_in
