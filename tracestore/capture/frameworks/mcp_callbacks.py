"""The MCP client's callbacks, by which a server of 2025-11-25 or earlier asks for input while a call waits."""

import contextlib
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

from tracestore.capture.mcp_messages import Message
from tracestore.capture.mcp_questions import ELICITATION, SAMPLING, Questions

# For each request, the session's attribute that holds its callback, and its type.
_KINDS = {
    ELICITATION: ("_elicitation_callback", "ElicitRequest"),
    SAMPLING: ("_sampling_callback", "CreateMessageRequest"),
}


def _as_json(model: Any) -> Message:
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))


class _Watched:
    """A callback that logs what it is asked. A request does not say which call it is for, so the newest is taken."""

    def __init__(self, method: str, callback: Any) -> None:
        self._method, self.callback = method, callback
        self.waiting: list[Questions] = []

    async def __call__(self, context: Any, params: Any) -> Any:
        if not self.waiting:
            return await self.callback(context, params)
        return await _asked(self.waiting[-1], self._method, self.callback, context, params)


async def _asked(questions: Questions, method: str, callback: Any, context: Any, params: Any) -> Any:
    answered = questions.log_request({"method": method, "params": _as_json(params)})
    response = await callback(context, params)
    answered(_as_json(response) if hasattr(response, "model_dump") else response)
    return response


@contextlib.contextmanager
def watching(session: Any, questions: Questions) -> Iterator[None]:
    """Log what the server asks while a live call waits."""
    with contextlib.ExitStack() as stack:
        kinds = _KINDS if (getattr(session, "protocol_version", None) or "") < "2026" else {}
        for method, (attribute, _) in kinds.items():
            if not isinstance(callback := getattr(session, attribute), _Watched):
                if getattr(callback, "__module__", None) == "mcp.client.session":
                    continue  # The SDK's own refuses, and tells it that the client lacks the capability.
                setattr(session, attribute, callback := _Watched(method, callback))
            callback.waiting.append(questions)
            stack.callback(callback.waiting.remove, questions)
        yield


async def ask_again(session: Any, questions: Questions) -> None:
    """Put a served call's recorded requests to the callbacks."""
    sdk = import_module("mcp.client.session")
    context_type = getattr(sdk, "ClientRequestContext", None) or partial(sdk.RequestContext, lifespan_context=None)
    for number, request in enumerate(questions.due):
        attribute, kind = _KINDS[request["method"]]
        callback = getattr(session, attribute)
        callback = callback.callback if isinstance(callback, _Watched) else callback
        context = context_type(session=session, request_id=number, meta=None)
        params = getattr(sdk.types, kind).model_validate(request).params
        with contextlib.suppress(Exception):  # The SDK would send it to the server, and not raise it.
            await _asked(questions, request["method"], callback, context, params)
