"""An MCP tool's result at the boundary. One that is marked as an error crosses as a `ToolError`.

A mock, a fork or a policy answers with any value or error. That is made into the result that the client expects.
"""

import contextlib
import json
import time
from typing import Any

from tracestore.dialects.neutral import dig, split_content
from tracestore.errors import ToolError
from tracestore.values import encode, to_text


def checked(result: Any, flag: str = "isError") -> Any:
    if not dig(result, flag):
        return result
    error = ToolError(split_content(result.get("content"))[0])
    vars(error)["result"] = result
    raise error


def is_made_up(outcome: Any) -> bool:
    """Whether what came back from the boundary is no server's result."""
    if isinstance(outcome, ToolError):
        return "result" not in vars(outcome)
    return not (
        isinstance(dig(outcome, "content"), list) or dig(outcome, "resultType") or dig(outcome, "task", "taskId")
    )


def as_result(outcome: Any, flag: str = "isError", output_schema: Any = None) -> Any:
    """The result for what came back from the boundary: a result, a failure, or any value that a source chose."""
    if isinstance(outcome, ToolError):
        return vars(outcome).get("result") or {**_text(str(outcome)), flag: True}
    if not is_made_up(outcome):
        return outcome
    result = _text(to_text(value := encode(outcome)))
    return result | {"structuredContent": _structured(value, output_schema)} if output_schema else result


def _text(text: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}]}


def _structured(value: Any, schema: Any) -> Any:
    """The value as a tool with this output schema would give it. Servers put a bare value in an object's one field."""
    whole, fields = _typed(value, schema), dig(schema, "properties")
    if not isinstance(fields, dict) or len(fields) != 1:
        return whole
    [(name, inner)] = fields.items()
    return whole if isinstance(whole, dict) and name in whole else {name: _typed(value, inner)}


def _typed(value: Any, schema: Any) -> Any:
    """The value as text where the schema asks for text, and read as JSON where the schema allows none."""
    kinds = [dig(option, "type") for option in dig(schema, "anyOf") or [schema]]
    if kinds == ["string"]:
        return to_text(value)
    if isinstance(value, str) and schema and "string" not in str(kinds):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


class MadeTasks:
    """Finished tasks that hold made-up results, for a client of 2025-11-25 that asked for a task."""

    def __init__(self) -> None:
        self._tasks: dict[str, tuple[dict[str, Any], Any]] = {}

    def holding(self, result: Any) -> dict[str, Any]:
        task_id, now = f"tracestore-{len(self._tasks) + 1}", time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        status = "failed" if result.get("isError") else "completed"
        task = {"taskId": task_id, "status": status, "createdAt": now, "lastUpdatedAt": now, "ttl": None}
        self._tasks[task_id] = task, result
        return {"task": task}

    def answer(self, request: dict[str, Any]) -> Any:
        """The result of a request about one of these tasks, or else None."""
        if (found := self._tasks.get(str(dig(request, "params", "taskId")))) is None:
            return None
        return found[1] if request["method"] == "tasks/result" else found[0]
