"""What the MCP wrapper does with a message, whichever transport brought it."""

import contextlib
import time
from asyncio import CancelledError
from collections.abc import Iterator
from typing import Any

from tracestore.capture.mcp_messages import (
    CALL,
    LISTEN,
    SEEN,
    Message,
    acknowledgement,
    as_reading,
    is_modern,
    not_recorded,
    outcome_of,
    seen_flag,
)
from tracestore.capture.mcp_questions import Questions, Resend, flow_of
from tracestore.capture.mcp_results import MadeTasks, as_result, checked, is_made_up
from tracestore.dialects.neutral import dig, objects
from tracestore.engine.running.proxies.mcp.link import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    POLL_S,
    Link,
    ProtocolError,
    failure,
    is_request,
    is_response,
    own_request,
)
from tracestore.engine.running.proxies.mcp.seen_calls import govern
from tracestore.engine.running.proxies.mcp.server_requests import ServerRequests
from tracestore.engine.running.session import Session
from tracestore.engine.running.stops import Stopped
from tracestore.errors import ToolError
from tracestore.recording import pauses
from tracestore.recording.boundary import Execute
from tracestore.recording.readings import read
from tracestore.recording.scope import Scope, current
from tracestore.recording.tool_calls import ToolCrossing
from tracestore.values import canonical, encode, printable

_LIST = "tools/list"
_PAGES_MAX = 100
_CLOSING_S_MAX = 2.0
_DEMANDS_TO_LOG_IN = (401, 403)


def unreadable(message: Any) -> Message | None:
    """The error for what is no JSON-RPC. It is never sent on, since a server's parser might find a call in it."""
    members = message if isinstance(message, list) else [message]
    if all(isinstance(dig(member, "method"), str) or is_response(member) for member in members):
        return None
    return failure({"id": None}, "the message is not JSON-RPC", INVALID_REQUEST)


def needs_answer(message: Any) -> bool:
    """Whether this is a request, or a batch of 2025-03-26. In one piece, a batch would pass the log and the policy."""
    return is_request(message) or (isinstance(message, list) and bool(message))


class Mediator:
    """Answers one server's requests inside a run."""

    def __init__(
        self, base: Scope, server: str, session: Session | None = None, tools: dict[str, Message] | None = None
    ) -> None:
        """`session` is the command's that the wrapper has joined. `tools` are those that need not be asked for."""
        self._base, self._server, self._session = base, printable(server), session
        self._tools = tools or {}
        self._open: dict[Link, Message] = {}
        self._latest: dict[bytes, Message] = {}
        self._tasks = MadeTasks()
        self.server_requests = ServerRequests()

    def answer(self, message: Any, link: Link) -> Any:
        """The response to a request, or a batch's list of them. None for a request that its client has given up."""
        if not isinstance(message, list):
            return self._answer(message, link)
        responses = []
        for member in message:
            if is_request(member):
                responses.append(self._answer(member, link))
            elif self.notice(member, link.session) and link.is_live:
                link.tell_server(member)
        return list(filter(None, responses))

    def notice(self, message: Any, session: str | None) -> bool:
        """Take note of a client's message that is no request, and say whether the server should get it."""
        if is_response(message):
            return self.server_requests.take_response(message, session)
        if dig(message, "method") == "notifications/cancelled":
            named = str(dig(message, "params", "requestId"))  # The SDK's servers take "1" for 1 here.
            for link, request in self._open_in(session):
                # A client of 2026-07-28 has no session on HTTP, and cancels by closing its stream.
                if str(request["id"]) == named and (session or not is_modern(request)):
                    link.is_withdrawn, link.is_cancelled = True, session is not None  # Else it may be another's id.
        return bool(dig(message, "method") != CALL)  # Without an id it is no call, but a lax server would run it.

    def hang_up(self) -> None:
        """Let no held call run, since the client has left."""
        for link in list(self._open):
            link.is_withdrawn = True

    def end_session(self, session: str) -> None:
        for link, _ in self._open_in(session):
            link.is_withdrawn = link.is_cancelled = True

    def close(self) -> None:
        """Give up every open request, and let each log that."""
        for link in list(self._open):
            link.is_withdrawn = link.is_cancelled = True
        deadline = time.monotonic() + _CLOSING_S_MAX
        while self._open and time.monotonic() < deadline:
            time.sleep(POLL_S)

    def listed(self, call: Message, link: Link) -> Message:
        """What the server lists for the tool of this call. A client need not have asked yet."""
        name, params = printable(call["params"].get("name")), {}
        if is_modern(call):
            meta = call["params"]["_meta"]
            params["_meta"] = {key: meta[key] for key in meta if key.startswith("io.modelcontextprotocol/")}
        with contextlib.suppress(ProtocolError):
            for _ in range(_PAGES_MAX):
                if name in self._tools:
                    break
                page = self._read(own_request(_LIST, params), link, is_own=True)
                if (cursor := dig(page, "result", "nextCursor")) is None:
                    break
                params = {**params, "cursor": cursor}
        return self._tools.get(name, {})

    def _open_in(self, session: str | None) -> list[tuple[Link, Message]]:
        return [(link, request) for link, request in list(self._open.items()) if link.session == session]

    def _scope(self) -> Scope:
        base = self._base
        return Scope(base.run, base.parent, (*base.lane, base.run.journal.tick()), base.strand)

    @contextlib.contextmanager
    def _opened(self, request: Message, link: Link) -> Iterator[None]:
        self._open[link] = request
        try:
            yield
        finally:
            del self._open[link]

    def _answer(self, request: Message, link: Link) -> Message | None:
        try:
            with self._opened(request, link):
                outcome = dict(self._outcome(request, link))
        except ProtocolError as refusal:
            outcome = {"error": refusal.error, "status": refusal.status}
        except Stopped as stop:
            return failure(request, str(stop))
        except CancelledError:
            return None
        link.status = outcome.pop("status", None)
        return {"jsonrpc": "2.0", "id": request["id"], **outcome}

    def _outcome(self, request: Message, link: Link) -> Message:
        method = request["method"]
        if method == CALL:
            return {"result": self._call_tool(request, link)}
        if method.startswith("tasks/") and (result := self._tasks.answer(request)):
            return {"result": result}
        if method not in ("ping", LISTEN):
            return self._read(request, link)
        if link.is_live:
            return outcome_of(link.forward(request))
        if method == LISTEN:
            link.tell_client(acknowledgement(request))
            link.on_hold()
            while not link.has_left():
                time.sleep(POLL_S)
            raise CancelledError
        return {"result": {}}

    def _call_tool(self, request: Message, link: Link) -> Any:
        params = request.get("params")
        if not isinstance(params, dict) or not isinstance(args := params.get("arguments") or {}, dict):
            # A policy could not judge it, and a server might still make sense of it.
            raise ProtocolError({"code": INVALID_PARAMS, "message": "a call's params and arguments must be objects"})
        mark = params["_meta"].pop(SEEN) if dig(params, "_meta", SEEN) else None

        def execute(changed: dict[str, Any] | None) -> Any:
            sent = request if changed is None else {**request, "params": {**params, "arguments": changed}}
            response = link.forward(sent) if link.is_live else not_recorded(self._base, request)
            if "error" in response:
                refusal = ProtocolError(response["error"], response.get("status"))
                raise Resend(refusal) if dig(refusal.error, "code") == Resend.CODE else refusal
            return checked(response.get("result"))

        name = printable(params.get("name"))
        try:
            if self._session and mark and self._base.run.has(seen_flag(dig(mark, "run"), dig(mark, "call"))):
                outcome = govern(self._scope(), self._session, mark, name, args, execute, link.caller)
            else:
                outcome = self._cross(params, name, args, execute, link)
        except ToolError as error:
            outcome = error
        except Resend as resend:
            raise resend.refusal from None
        return self._result(request, link, outcome)

    def _cross(self, params: Message, name: str, args: Message, execute: Execute, link: Link) -> Any:
        questions = Questions(scope := self._scope(), name, params)

        def execute_watched(changed: Message | None) -> Any:
            questions.inside = current()
            with self.server_requests.watching(link, questions):
                return execute(changed)

        try:
            with questions.around_call():
                crossing = ToolCrossing(scope, name, args, execute_watched, caller=link.caller)
                crossing.flow_of = flow_of
                result = crossing.call()
        finally:
            self.server_requests.ask_again(link, questions)
        questions.log_pause(result)
        return result

    def _result(self, request: Message, link: Link, outcome: Any) -> Any:
        """What a server of the client's revision would give for this outcome."""
        is_value = is_made_up(outcome) and not isinstance(outcome, ToolError)
        result = as_result(outcome, output_schema=self.listed(request, link).get("outputSchema") if is_value else None)
        if is_modern(request):
            return {"resultType": "complete", **result}
        return self._tasks.holding(result) if "task" in request["params"] and is_made_up(outcome) else result

    def _read(self, request: Message, link: Link, *, is_own: bool = False) -> Message:
        name, args = as_reading(request, {"server": self._server})
        if not pauses.are_logged(self._base.run):
            args.pop("inputResponses", None)
        key = canonical(encode([name, args]))

        def live() -> Message:
            if not link.is_live:  # A client may list the tools more often than it did.
                return self._latest.get(key) or not_recorded(self._base, request)
            outcome = outcome_of(link.ask_server(request) if is_own else link.forward(request))
            if outcome.get("status") in _DEMANDS_TO_LOG_IN:  # Not logged, since nobody can log in to a replay.
                raise ProtocolError(outcome.get("error"), outcome["status"])
            return outcome

        # A server that may be asked to run a tool has to have heard the greeting. It never knew a recorded task.
        replayed = not link.is_live or name.startswith("mcp.tasks/")
        outcome: Message = read(self._scope(), name, args, live, replayed=replayed)
        self._latest[key] = outcome
        if request["method"] == _LIST:
            self._tools |= {printable(tool.get("name")): tool for tool in objects(dig(outcome, "result", "tools"))}
        return outcome
