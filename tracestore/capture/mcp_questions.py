"""What an MCP server asks of its client in the course of a call: an elicitation, or a sample from its model.

From 2026-07-28 the call pauses with an input-required result, and the client makes it again with the answers. Before
that, the server sent a request of its own while the call waited. A replay asks again, and compares the answers.
"""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any

from tracestore.capture.mcp_messages import Message
from tracestore.dialects.neutral import dig
from tracestore.recording import pauses
from tracestore.recording.scope import Scope, active
from tracestore.values import canonical, encode

ELICITATION = "elicitation/create"
SAMPLING = "sampling/createMessage"

_due: ContextVar[list[Message]] = ContextVar("tracestore.mcp.due")


def _ask_again(**request: Any) -> Message:
    _SERVER_REQUEST.log(**request)
    _due.get([]).append(request)
    return request


_SERVER_REQUEST = pauses.FrameworkStep("mcp.request", _ask_again)


class Resend(Exception):
    """A refusal of the headers that mirror a call's arguments. The client lists the tools, and makes the call again."""

    CODE = -32020

    def __init__(self, refusal: Exception) -> None:
        super().__init__(str(refusal))
        self.refusal = refusal


pauses.signal(Resend)


def flow_of(result: Any) -> str | None:
    return pauses.PAUSED if dig(result, "resultType") == "input_required" else None


class Questions:
    """Those of one attempt at a call. Only what a person is asked is compared: a sample is a model call of its own."""

    inside: Scope | None = None
    """The scope inside the call, once it has gone live."""

    def __init__(self, scope: Scope, tool: str, params: Message) -> None:
        self._scope, self._tool, self._params = scope, tool, params
        self.due: list[Message] = []
        """The requests that the server made when the call was recorded. The client has yet to get them."""

    @contextlib.contextmanager
    def around_call(self) -> Iterator[None]:
        for name, response in _items(self._params.get("inputResponses")):
            if dig(response, "action") is not None:
                self._answer(self._question(self._params.get("requestState"), name), response)
        token = _due.set(self.due)
        try:
            yield
        finally:
            with contextlib.suppress(ValueError):  # An abandoned coroutine is finalised in some other context.
                _due.reset(token)

    def log_pause(self, result: Any) -> None:
        for name, request in _items(dig(result, "inputRequests")):
            if dig(request, "method") == ELICITATION:
                _within(self._scope, self._question(result.get("requestState"), name, request).ask)

    def log_request(self, request: Message) -> Callable[[Any], None]:
        """Log a request of the server's own, live or due. Returns what to give the client's result or error."""
        if self.inside is not None:
            params = {key: value for key, value in _items(request.get("params")) if key != "_meta"}
            _within(self.inside, partial(_SERVER_REQUEST.log, method=request["method"], params=params))
        if request["method"] != ELICITATION:
            return lambda response: None
        question = self._question(self._scope.run.journal.new_call_id(), "", request)
        _within(self._scope, question.ask)
        return partial(self._answer, question)

    def _question(self, state: Any, name: str, request: Any = None) -> pauses.Question:
        key = hashlib.sha256(canonical(encode([self._tool, self._params.get("arguments"), state, name]))).hexdigest()
        return pauses.Question("mcp", key[:12], self._tool, text=dig(request, "params", "message"))

    def _answer(self, question: pauses.Question, response: Any) -> None:
        value = {key: response[key] for key in ("action", "content") if dig(response, key) is not None}
        _within(self._scope, partial(question.answer, "answered", value=value))


def _items(value: Any) -> list[tuple[str, Any]]:
    return list(value.items()) if isinstance(value, dict) else []


def _within(scope: Scope, function: Callable[[], object]) -> None:
    token = active.set(scope)
    try:
        function()
    finally:
        active.reset(token)
