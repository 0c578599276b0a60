"""The OpenAI Agents SDK's shell, patch, custom and computer tools.

Each has the name and arguments that it has in the model's traffic, so one rule serves whether or not it is captured.
"""

import copy
import dataclasses
import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from tracestore.capture.executions import ToolExecution
from tracestore.capture.seams import Args, Replacement, seam
from tracestore.errors import ToolError

_EDITS = ("create_file", "update_file", "delete_file")


def adapt_builtin(actions: Any) -> None:
    _swap(actions.ShellAction, "shell_tool", "executor", _shell)
    _swap(actions.LocalShellAction, "local_shell_tool", "executor", _local_shell)
    _swap(actions.ApplyPatchAction, "apply_patch_tool", "editor", _editor)
    _swap(actions.CustomToolAction, "custom_tool", "on_invoke_tool", _custom)

    @seam(actions.ComputerAction, "_execute_action_and_capture")
    def _(original: Any, computer: Any, call: Any) -> Replacement:
        given = call.model_dump(mode="json", include={"action", "actions"}, exclude_none=True)
        made = given.get("action") or given

        def act(args: Args) -> Any:
            changed = {"action": None, **args} if "actions" in args else {"action": args}
            return original(computer, call if args is made else call.model_copy(update=changed))

        return lambda: _cross(ToolExecution("computer", computer, call.call_id), made, act)


def _swap(action: Any, tool_field: str, handler_field: str, captured: Callable[[Any], Any]) -> None:
    """Has `action` run a copy of its tool, whose handler is what `captured` makes of the tool."""

    @seam(action, "execute")
    def _(original: Any, *, call: Any, **more: Any) -> Replacement:
        tool = getattr(call, tool_field)
        if getattr(tool, handler_field) is None:
            return None
        stand_in, tool_copy = copy.copy(call), copy.copy(tool)
        setattr(tool_copy, handler_field, captured(tool))
        setattr(stand_in, tool_field, tool_copy)
        return lambda: original(call=stand_in, **more)


async def _cross(tool: ToolExecution, made: Args, handle: Callable[[Args], Any]) -> Any:
    """Run a sync or async handler as a tool. A result that reports a failure crosses as a `ToolError` holding it."""

    async def body(args: Args) -> Any:
        result = handle(args)
        result = await result if inspect.isawaitable(result) else result
        if failure := _failure(result):
            error = ToolError(failure)
            vars(error)["result"] = result
            raise error
        return result

    try:
        return await tool.call_async(made, body)
    except ToolError as error:
        if "result" not in vars(error):
            raise
        return vars(error)["result"]


def _failure(result: Any) -> str | None:
    """What went wrong, if this is an `ApplyPatchResult` or a `ShellResult` that says so."""
    output = getattr(result, "output", None)
    if getattr(result, "status", None) == "failed":
        return str(output or "failed")
    for command in output if isinstance(output, list) else ():
        if getattr(command, "status", None) == "timeout":
            return "timed out"
        if code := getattr(command, "exit_code", None):
            return f"exit code {code}: {command.stderr or command.stdout}"
    return None


def _fields(value: Any, *names: str) -> Args:
    return {name: field for name in names if (field := getattr(value, name, None)) is not None}


def _shell(tool: Any) -> Any:
    def execute(request: Any) -> Any:
        data = request.data
        made = _fields(data.action, "commands", "timeout_ms", "max_output_length")

        def run(args: Args) -> Any:
            changed = dataclasses.replace(data, action=dataclasses.replace(data.action, **args))
            return tool.executor(request if args is made else dataclasses.replace(request, data=changed))

        return _cross(ToolExecution("shell", tool.executor, data.call_id), made, run)

    return execute


def _local_shell(tool: Any) -> Any:
    async def execute(request: Any) -> Any:
        data = request.data
        made = data.action.model_dump(mode="json", exclude_none=True)

        def run(args: Args) -> Any:
            changed = data.model_copy(update={"action": data.action.model_copy(update=args)})
            return tool.executor(request if args is made else dataclasses.replace(request, data=changed))

        try:
            return await _cross(ToolExecution("local_shell", tool.executor, data.call_id), made, run)
        except ToolError as error:  # The SDK tells the model of the other tools' errors, but would end the run here.
            return f"Error: {error}"

    return execute


def _editor(tool: Any) -> Any:
    def edit(method: str, operation: Any) -> Any:
        made = _fields(operation, "type", "path", "diff", "move_to")

        def run(args: Args) -> Any:
            changed = operation if args is made else dataclasses.replace(operation, **args)
            return getattr(tool.editor, changed.type)(changed)

        return _cross(ToolExecution("apply_patch", getattr(tool.editor, method), operation.call_id), made, run)

    return SimpleNamespace(**{method: partial(edit, method) for method in _EDITS})


def _custom(tool: Any) -> Any:
    def invoke(context: Any, text: str) -> Any:
        execution = ToolExecution(tool.name, tool.on_invoke_tool, context.tool_call_id)
        return _cross(execution, {"input": text}, lambda args: tool.on_invoke_tool(context, args["input"]))

    return invoke
