"""The MCP client's other requests over streamable HTTP, as readings. So a replay needs no server.

A server that the run itself starts or serves is left alone: it is part of the agent, as one on stdio is.
"""

import contextlib
import dataclasses
import hashlib
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

import anyio
import pydantic

from tracestore.capture import connections, outer_calls, sockets
from tracestore.capture.connections import Address
from tracestore.capture.mcp_messages import (
    CALL,
    LISTEN,
    Message,
    acknowledgement,
    as_reading,
    not_recorded,
    outcome_of,
)
from tracestore.capture.seams import Replacement, capturing, seam
from tracestore.errors import LimitError
from tracestore.recording.readings import read_async
from tracestore.recording.scope import Scope
from tracestore.values import canonical, encode

Post = Callable[[Any], Awaitable[None]]

_GREETING = ("initialize", "notifications/initialized")


def adapt(sdk: Any) -> None:
    sessions: WeakKeyDictionary[Any, _Session] = WeakKeyDictionary()
    messages = cache(lambda: pydantic.TypeAdapter(sdk.JSONRPCMessage))

    def typed(message: Message) -> Any:
        return sdk.SessionMessage(messages().validate_python(message))

    @seam(sdk.StreamableHTTPTransport, "_handle_post_request")
    def _(original: Any, transport: Any, context: Any) -> Replacement:
        scope, url = capturing(), urlsplit(str(transport.url))
        address = Address.of_url(url.scheme, url.hostname or "", url.port)
        if scope is None or sockets.is_own(scope.run, address):
            return None
        if transport not in sessions:
            # Never the path itself, since for some servers it is the secret.
            server = {"host": str(address), "path": hashlib.sha256(url.path.encode()).hexdigest()[:8]}
            sessions[transport] = _Session(server, typed)
        return partial(sessions[transport].send, scope, partial(original, transport), context, _as_json(context))


def _as_json(holder: Any) -> Message:
    message = getattr(holder, "session_message", holder).message
    return dict(message.model_dump(mode="json", by_alias=True, exclude_unset=True))


class _Unanswered(Exception):
    """A request ended with no response to log."""


class _Interceptor:
    """Stands for the stream on which the SDK hands a session what the server sent, and keeps the response back."""

    response: Any = None

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def send(self, item: Any) -> None:
        if isinstance(item, Exception) or "method" in _as_json(item):
            await self._stream.send(item)
        else:
            self.response = item


class _Session:
    """One connection to a server. While the log answers for it, the server hears nothing."""

    def __init__(self, server: Message, typed: Callable[[Message], Any]) -> None:
        self._server, self._typed = server, typed
        self._is_standing_in = False
        self._unsent: list[Any] = []
        """The greeting, which the server must hear before any request that does go live."""
        self._greeting = anyio.Lock()
        self._latest: dict[bytes, Message] = {}

    async def send(self, scope: Scope, post: Post, context: Any, message: Message) -> None:
        method = message.get("method", "")
        # The session's own adapter has seen these.
        if method == CALL or method.startswith("tasks/") or not method or outer_calls.is_served(scope):
            await self._go_live(post, context)
        elif "id" in message and method not in ("ping", LISTEN):
            with contextlib.suppress(_Unanswered):
                await self._read(scope, post, context, message)
        elif not self._is_standing_in:
            await post(context)
        elif method in _GREETING:
            self._unsent.append(context)
        elif method == LISTEN:
            await context.read_stream_writer.send(self._typed(acknowledgement(message)))
        elif method == "ping":
            await self._respond(context, message, {"result": {}})

    async def _go_live(self, post: Post, context: Any) -> None:
        if self._unsent:
            async with self._greeting:
                while self._unsent:
                    await _intercepted(post, self._unsent[0])
                    del self._unsent[0]
        await post(context)
        self._is_standing_in = False

    async def _read(self, scope: Scope, post: Post, context: Any, request: Message) -> None:
        name, args = as_reading(request, self._server)
        key, reach = canonical(encode([name, args])), connections.reach_of(scope.run)
        response = outcome = None

        async def live() -> Message:
            nonlocal response
            if self._is_standing_in and key in self._latest:  # A client may list the tools more often than it did.
                return self._latest[key]
            try:
                response = await _intercepted(partial(self._go_live, post), context)
            except Exception:
                if not self._is_standing_in:
                    raise
                return not_recorded(scope, request)  # The refusal is logged. Raising would end the whole session.
            if response is None:
                raise _Unanswered
            return outcome_of(_as_json(response))

        with contextlib.suppress(LimitError):
            outcome = await read_async(scope, name, args, live, replayed=not (reach and "*" in reach.tools))
        if response is not None:
            await context.read_stream_writer.send(response)
        elif outcome is not None:
            self._is_standing_in |= not self._latest
            self._unsent += [context] if request["method"] in _GREETING else []
            await self._respond(context, request, outcome)
        self._latest[key] = outcome or {}

    async def _respond(self, context: Any, request: Message, outcome: Message) -> None:
        await context.read_stream_writer.send(self._typed({"jsonrpc": "2.0", "id": request["id"], **outcome}))


async def _intercepted(post: Post, context: Any) -> Any:
    """Send a message, and return its response in place of handing it to the session."""
    interceptor = _Interceptor(context.read_stream_writer)
    await post(dataclasses.replace(context, read_stream_writer=interceptor))
    return interceptor.response
