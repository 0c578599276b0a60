"""The OpenAI Agents SDK's approvals and handoffs."""

import copy
import inspect
import json
from collections.abc import Callable
from importlib import import_module
from typing import Any

from tracestore.capture.executions import ToolExecution
from tracestore.capture.program_state import writes_to
from tracestore.capture.seams import Args, Replacement, capturing_since, seam
from tracestore.errors import ToolError
from tracestore.recording.pauses import Question

Parse = Callable[[str], Args]


def adapt_approvals(agents: Any, parsed: Parse) -> None:
    context, steps = agents.RunContextWrapper, import_module("agents.run_internal.run_steps")

    def question(item: Any) -> Question:
        call_id, name = context._resolve_call_id(item), str(item.name)
        raw = item.raw_item if isinstance(item.raw_item, dict) else item.raw_item.model_dump(exclude_none=True)
        args = raw.get("action") or raw.get("operation") or parsed(item.arguments)
        return Question("openai_agents", f"{name}/{call_id}", name, args, provider_id=call_id)

    @seam(steps.SingleStepResult, "__init__")
    def _(original: Any, *args: Any, **fields: Any) -> None:
        for item in getattr(fields.get("next_step"), "interruptions", ()):
            question(item).ask()

    @seam(context, "_apply_approval_decision")
    def _(original: Any, wrapper: Any, item: Any, *, approve: bool, **more: Any) -> Replacement:
        asked = question(item)

        def decide() -> None:
            original(wrapper, item, approve=approve, **more)
            asked.answer("approved" if approve else "rejected", note=more.get("rejection_message"))

        return decide

    @seam(context, "get_approval_status")
    def _(original: Any, wrapper: Any, name: str, call_id: str, **more: Any) -> Replacement:
        # The answer may be a standing one, or have come with a state that another program saved.
        if (item := more.get("current_invocation") or more.get("existing_pending")) is None:
            return None

        def look_up() -> bool | None:
            status: bool | None = original(wrapper, name, call_id, **more)
            if status:
                question(item).answer("approved")
            elif status is not None:
                note = wrapper.get_rejection_message(name, call_id, existing_pending=item)
                question(item).answer("rejected", note=note)
            return status

        return look_up


def adapt_handoffs(parsed: Parse) -> None:
    @seam(import_module("agents.run_internal.turn_resolution"), "execute_handoffs", when=capturing_since(2))
    def _(original: Any, *, run_handoffs: list[Any], **more: Any) -> Replacement:
        first = copy.copy(run_handoffs[0])  # The SDK carries out no other.
        first.handoff = _captured(first.handoff, first.tool_call.call_id, parsed)
        return lambda: original(run_handoffs=[first, *run_handoffs[1:]], **more)


def _captured(handoff: Any, call_id: str, parsed: Parse) -> Any:
    """A copy whose `on_handoff` is a tool's body. Its result is the name of the agent that takes over."""
    stand_in, callback = copy.copy(handoff), _callback(handoff.on_invoke_handoff)
    target = handoff._agent_ref and handoff._agent_ref()
    # With no callback there is nothing to hold back, and a handoff that picks its own agent has to run to do so.
    is_served = bool(callback and target)

    async def invoke(context: Any, text: str) -> Any:
        made, chosen = parsed(text), []
        writes = writes_to(context.context) if is_served else None
        execution = ToolExecution(handoff.tool_name, callback, call_id, replayed=is_served, writes=writes)

        async def body(args: Args) -> Any:
            chosen.append(await handoff.on_invoke_handoff(context, text if args is made else json.dumps(args)))
            return chosen[0].name

        try:
            await execution.call_async(made, body)
        except ToolError:
            stand_in.failure_error_function = handoff.failure_error_function or (lambda _, error: f"Error: {error}")
            raise
        return chosen[0] if chosen else target or await handoff.on_invoke_handoff(context, text)

    stand_in.on_invoke_handoff = invoke
    return stand_in


def _callback(invoke: Any) -> Any:
    """The `on_handoff` that `handoff()` was given, which it keeps only in a closure."""
    functions = filter(inspect.isfunction, getattr(invoke, "args", ()))
    return next((inspect.getclosurevars(function).nonlocals.get("on_handoff") for function in functions), None)
