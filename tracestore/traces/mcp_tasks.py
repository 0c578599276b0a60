"""An MCP call that became a task ends as the client's later requests show, in 2025-11-25 or in the tasks extension."""

from typing import TYPE_CHECKING, Any

from tracestore.dialects.neutral import dig, split_content
from tracestore.events import Reading

if TYPE_CHECKING:
    from tracestore.traces.calls import ToolCall

_RESULT = "mcp.tasks/result"
_UNKNOWN_TASK = -32602


class Tasks:
    """The calls that have become tasks, by the task's id. Until one is seen to end, its `ok` is None."""

    def __init__(self) -> None:
        self.calls: dict[str, ToolCall] = {}

    def note_call(self, call: "ToolCall") -> None:
        task = call.result if call.result.get("resultType") == "task" else call.result.get("task")
        if isinstance(task, dict) and task.keys() >= {"taskId", "status", "createdAt", "lastUpdatedAt"}:
            self.calls[str(task["taskId"])], call.ok = call, None
            _take_status(call, task)

    def note_reading(self, reading: Reading) -> None:
        if not reading.name.startswith("mcp.tasks/"):
            return
        result, error = dig(reading.value, "result"), dig(reading.value, "error")
        if (call := self.calls.get(str(dig(reading.args, "taskId") or dig(result, "taskId")))) is None:
            return
        if reading.name != _RESULT:
            _take_status(call, result)
        elif result is not None:
            _take_result(call, result)
        elif error and dig(error, "code") != _UNKNOWN_TASK and not dig(reading.value, "status"):
            call.ok, call.error = False, f"ProtocolError: {dig(error, 'message')}"


def _take_status(call: "ToolCall", task: Any) -> None:
    if call.ok is not None:
        return
    if (status := dig(task, "status")) in ("failed", "cancelled"):
        why = dig(task, "error", "message") or dig(task, "statusMessage")
        call.ok, call.error = False, f"its task ended as {status}" + (f": {why}" if why else "")
    elif status == "completed":
        call.ok = True
        if (result := dig(task, "result")) is not None:
            _take_result(call, result)


def _take_result(call: "ToolCall", result: Any) -> None:
    call.result = result
    if dig(result, "isError"):
        call.ok, call.error = False, f"ToolError: {split_content(dig(result, 'content'))[0]}"
    elif call.ok is None:
        call.ok = True
