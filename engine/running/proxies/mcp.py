"""What the MCP wrapper does with a request, whichever transport brought it.

A `tools/call` is a tool call. Every other request is a reading, so that a replay can do without the server.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from tracestore.capture.mcp_results import SEEN, as_result, checked
from tracestore.dialects.neutral import dig
from tracestore.engine.running.stops import Stopped
from tracestore.errors import ToolError
from tracestore.recording.boundary import Crossing, Execute, RemoteCaller
from tracestore.recording.readings import read
from tracestore.recording.run import Run
from tracestore.recording.scope import Scope
from tracestore.recording.sources import Call, inherited_policies
from tracestore.recording.tool_calls import ToolCrossing
from tracestore.values import canonical, encode, printable

Message = dict[str, Any]
Forward = Callable[[Message], Message]
"""Sends a request to the real server, and gives its response."""

INTERNAL_ERROR = -32603
METHOD_NOT_FOUND = -32601
_SUBJECTS = ("name", "uri", "arguments", "argument", "ref", "cursor", "protocolVersion", "taskId")


class ProtocolError(Exception):
    """The server answered with a JSON-RPC error, and not with a result."""

    def __init__(self, error: Any) -> None:
        super().__init__(dig(error, "message"))
        self.error = error


def is_request(message: Any) -> bool:
    return isinstance(message, dict) and isinstance(message.get("method"), str) and "id" in message


def failure(request: Message, text: str, code: int = INTERNAL_ERROR) -> Message:
    return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": text}}


class Mediator:
    """Answers one server's requests inside a run."""

    def __init__(self, base: Scope, server: str) -> None:
        # The wrapper's own policy. That of a recorded command is in the client's process too.
        self._authority = next(iter(inherited_policies(base.run.sources)), None)
        self._base = base
        self._server = printable(server)
        self._wanted: set[bytes] = set()
        self._has_client_left = False
        self._latest: dict[bytes, Message] = {}

    @property
    def run(self) -> Run:
        return self._base.run

    def answer(self, request: Message, forward: Forward | None, on_hold: Callable[[], None] = lambda: None) -> Message:
        """The response to a request. Without `forward`, every answer comes from the run's sources."""
        scope = Scope(self.run, self._base.parent, (*self._base.lane, self.run.journal.tick()), self._base.strand)
        try:
            if request["method"] == "tools/call" and isinstance(request.get("params"), dict):
                with self._expecting(request, on_hold) as caller:
                    outcome = self._call_tool(scope, request, forward or _offline, caller)
            elif request["method"] == "ping":
                outcome = forward(request) if forward else {"result": {}}
            else:
                outcome = self._read(scope, request, forward)
        except ProtocolError as refusal:
            outcome = {"error": refusal.error}
        except Stopped as stop:
            return failure(request, str(stop))
        return {"jsonrpc": "2.0", "id": request["id"], **_outcome(outcome)}

    def notice(self, message: Any) -> None:
        """Take note of a message that is no request, since a held call that the client has cancelled must not run."""
        if dig(message, "method") == "notifications/cancelled":
            self._wanted.discard(canonical(encode(dig(message, "params", "requestId"))))

    def hang_up(self) -> None:
        self._has_client_left = True

    @contextlib.contextmanager
    def _expecting(self, request: Message, on_hold: Callable[[], None]) -> Iterator[RemoteCaller]:
        self._wanted.add(key := canonical(encode(request["id"])))
        try:
            yield RemoteCaller(on_hold, lambda: self._has_client_left or key not in self._wanted)
        finally:
            self._wanted.discard(key)

    def _call_tool(self, scope: Scope, request: Message, forward: Forward, caller: RemoteCaller) -> Message:
        params, is_seen = request["params"], False
        if dig(params, "_meta", SEEN):
            del params["_meta"][SEEN]
            if self._authority is None:
                return forward(request)
            is_seen = True

        def execute(changed: dict[str, Any] | None) -> Any:
            response = forward(request if changed is None else {**request, "params": {**params, "arguments": changed}})
            if "error" in response:
                raise ProtocolError(response["error"])
            return checked(response.get("result"))

        args = params["arguments"] if isinstance(params.get("arguments"), dict) else {}
        try:
            name = printable(params.get("name"))
            if is_seen:
                result = as_result(self._govern(scope, name, args, execute, caller))
            else:
                result = as_result(ToolCrossing(scope, name, args, execute, caller=caller).call())
        except ToolError as error:
            result = as_result(error)
        # The revisions that send their version with each request want each result to say what it is.
        is_modern = any(key.endswith("protocolVersion") for key in dig(params, "_meta") or ())
        return {"result": {"resultType": "complete", **result} if is_modern else result}

    def _govern(self, scope: Scope, tool: str, args: dict[str, Any], execute: Execute, caller: RemoteCaller) -> Any:
        """Put a call to the wrapper's own policy alone. The client has logged it, but knows nothing of that."""
        assert self._authority is not None
        crossing = Crossing(scope, tool, args, execute, caller, is_metered=False)
        call = Call("tool", tool, args, streams=False, crossing=crossing)
        return self._authority.answer(call, lambda decided: execute(decided.args))

    def _read(self, scope: Scope, request: Message, forward: Forward | None) -> Message:
        subject = {key: value for key in _SUBJECTS if (value := dig(request, "params", key)) is not None}
        name, args = f"mcp.{printable(request['method'])}", {"server": self._server, **subject}
        key = canonical(encode([name, args]))

        def live() -> Message:
            # A client may list the tools more often than it did.
            return _outcome(forward(request) if forward else self._latest.get(key) or _offline(request))

        outcome: Message = read(scope, name, args, live)
        self._latest[key] = outcome
        return outcome


def _outcome(response: Message) -> Message:
    return {key: response[key] for key in ("result", "error") if key in response}


def _offline(request: Message) -> Message:
    return failure(
        request, f"tracestore is replaying, and the recording has no such {request['method']}", METHOD_NOT_FOUND
    )
