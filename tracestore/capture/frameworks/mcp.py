"""Tool calls of the MCP client, whichever framework holds it, and the requests that follow one that became a task."""

import contextlib
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from tracestore.capture.executions import ToolExecution
from tracestore.capture.frameworks.mcp_callbacks import ask_again, watching
from tracestore.capture.mcp_messages import CALL, Message, as_reading, seen_mark
from tracestore.capture.mcp_questions import Questions, Resend, flow_of
from tracestore.capture.mcp_results import MadeTasks, as_result, checked, is_made_up
from tracestore.capture.seams import Args, Replacement, capturing, seam
from tracestore.errors import ToolError
from tracestore.recording.readings import read_async
from tracestore.recording.scope import Scope

_made_up: WeakValueDictionary[int, Any] = WeakValueDictionary()
_tasks: WeakKeyDictionary[Any, MadeTasks] = WeakKeyDictionary()


def adapt(sessions: Any) -> None:
    client = sessions.ClientSession

    @seam(client, "send_request")
    def _(original: Any, session: Any, request: Any, result_type: Any, *more: Any, **options: Any) -> Replacement:
        inner, scope = getattr(request, "root", request), capturing()
        is_about_task = inner.method.startswith("tasks/") or getattr(inner.params, "task", None) is not None
        if not (scope and scope.run.capture) or not (is_about_task or inner.method == CALL):
            return None
        if is_about_task and scope.run.capture.revision < 2:
            return None
        sent = _Request(
            session, request, result_type, lambda one: original(session, one, result_type, *more, **options)
        )
        if inner.method != CALL:
            return partial(sent.read, scope)
        if scope.owned == inner.params.name:
            return partial(sent.send_logged, None)
        return partial(sent.call, scope, inner.params.name, inner.params.arguments or {})

    @seam(client, "validate_tool_result" if hasattr(client, "validate_tool_result") else "_validate_tool_result")
    def _(original: Any, session: Any, name: str, result: Any) -> Replacement:
        # A mock or a fault need not fit the tool's schema. The agent is to get it, and not the SDK's complaint.
        return _nothing if _made_up.get(id(result)) is result else None


async def _nothing() -> None:
    pass


class _Request:
    """One of the SDK's requests, on its way across the boundary as JSON."""

    def __init__(self, session: Any, request: Any, result_type: Any, send: Any) -> None:
        self._session, self._request, self._result_type, self._send = session, request, result_type, send
        self._wire: Message = request.model_dump(mode="json", by_alias=True, exclude_none=True)
        self._live: tuple[Any, Any] = (None, None)

    async def call(self, scope: Scope, name: str, made: Args) -> Any:
        questions = Questions(scope, name, self._wire["params"])

        async def body(args: Args) -> Any:
            questions.inside = capturing()
            try:
                with watching(self._session, questions):
                    return checked(self._as_json(await self.send_logged(None if args is made else args)))
            except Exception as error:
                if getattr(error, "code", None) == Resend.CODE:
                    raise Resend(error) from None
                raise

        try:
            with questions.around_call():
                outcome = await ToolExecution(name, flow_of=flow_of).call_async(made, body)
        except ToolError as error:
            outcome = error
        except Resend as resend:
            raise resend.refusal from None
        finally:
            await ask_again(self._session, questions)
        questions.log_pause(outcome)
        if not is_made_up(outcome):
            return self._as_typed(as_result(outcome))
        wire = as_result(outcome, output_schema=None if isinstance(outcome, ToolError) else await self._schema(name))
        if "task" in self._wire["params"]:
            wire = _tasks.setdefault(self._session, MadeTasks()).holding(wire)
        result = self._as_typed(wire)
        _made_up[id(result)] = result
        return result

    async def send_logged(self, arguments: Args | None) -> Any:
        """Send the request, from inside the call that it has been logged as."""
        scope, params = capturing(), self._wire["params"]
        changes = {} if arguments is None else {"arguments": arguments}
        if mark := scope and seen_mark(scope):
            changes["_meta"] = params.get("_meta", {}) | mark
        if not changes:
            return await self._send(self._request)
        return await self._send(type(self._request).model_validate(self._wire | {"params": params | changes}))

    async def read(self, scope: Scope) -> Any:
        async def live() -> Message:
            return {"result": self._as_json(await self._send(self._request))}

        if made := self._session in _tasks and _tasks[self._session].answer(self._wire):
            return self._as_typed(made)
        return self._as_typed((await read_async(scope, *as_reading(self._wire, {}), live))["result"])

    async def _schema(self, name: str) -> Any:
        schemas = partial(getattr, self._session, "_tool_output_schemas", {})
        if name not in schemas():
            with contextlib.suppress(Exception):
                await self._session.list_tools()
        return schemas().get(name)

    def _as_json(self, result: Any) -> Any:
        self._live = (result.model_dump(mode="json", by_alias=True, exclude_unset=True), result)
        return self._live[0]

    def _as_typed(self, wire: Any) -> Any:
        if wire is self._live[0]:
            return self._live[1]
        kind = self._result_type
        return kind.model_validate(wire) if hasattr(kind, "model_validate") else kind.validate_python(wire)
