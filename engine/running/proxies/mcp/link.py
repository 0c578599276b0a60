"""JSON-RPC messages, and what the wrapper needs of the transport that brought one."""

import itertools
from typing import Any

from tracestore.capture.mcp_messages import Message
from tracestore.dialects.neutral import dig
from tracestore.recording.boundary import RemoteCaller

INTERNAL_ERROR = -32603
INVALID_REQUEST = -32600
INVALID_PARAMS = -32602
METHOD_NOT_FOUND = -32601

POLL_S = 0.02
"""How often a request that waits looks whether its client is still there."""

_own_ids = itertools.count(1)


class ProtocolError(Exception):
    """The server answered with a JSON-RPC error, and not with a result."""

    __module__ = "tracestore.engine.relays.mcp"  # A replay finds the class by the name that every release has logged.

    status: int | None = None
    """The HTTP status that it came with, if that was no success."""

    def __init__(self, error: Any, status: int | None = None) -> None:
        super().__init__(dig(error, "message"))
        self.error = error
        if status is not None:
            self.status = status


def is_request(message: Any) -> bool:
    return isinstance(message, dict) and isinstance(message.get("method"), str) and "id" in message


def is_response(message: Any) -> bool:
    return isinstance(message, dict) and "method" not in message and ("result" in message or "error" in message)


def own_request(method: str, params: Any) -> Message:
    """A request of the wrapper's own, with an id that neither side uses."""
    return {"jsonrpc": "2.0", "id": f"tracestore-{next(_own_ids)}", "method": method, "params": params}


def failure(request: Message, text: str, code: int = INTERNAL_ERROR) -> Message:
    return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": text}}


class Link:
    """The way to one request's client and server. Each transport has a subclass."""

    is_live = True
    """If not, there is no server, and every answer comes from the run's sources."""
    session: str | None = None
    """Which client it is. Ids are unique only within a session."""
    status: int | None = None
    """The HTTP status of the response, if it is no success."""
    is_withdrawn = False
    """The client may have cancelled the request, so if it is held it must not run."""
    is_cancelled = False
    """The client has cancelled the request."""

    @property
    def caller(self) -> RemoteCaller:
        return RemoteCaller(self.on_hold, self.has_left)

    def forward(self, request: Message) -> Message:
        """The server's response, with any failing HTTP `status`. Raises `CancelledError` if the client left.

        What the server sends meanwhile goes on to the client.
        """
        raise NotImplementedError

    def ask_server(self, request: Message) -> Message:
        """`forward` for a request of the wrapper's own, of which the client learns nothing."""
        return self.forward(request)

    def tell_server(self, message: Any) -> None:
        """Send on a message that has no response."""

    def tell_client(self, message: Message) -> None:
        """Send the client a message ahead of the response."""

    def on_hold(self) -> None:
        """Learn that the request will wait a while without reaching the server."""

    def has_left(self) -> bool:
        return self.is_withdrawn
