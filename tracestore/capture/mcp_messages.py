"""What the client's adapters and the wrapper both know of MCP's requests.

A `tools/call` is a tool call. Every other request is a reading, so that a replay can do without the server.
"""

from collections.abc import Callable
from typing import Any

from tracestore.dialects.neutral import dig
from tracestore.events import Mismatch
from tracestore.recording.scope import Scope
from tracestore.values import printable

Message = dict[str, Any]

CALL = "tools/call"
LISTEN = "subscriptions/listen"
"""A request that stays open for as long as its client wants notifications."""

SEEN = "tracestore/seen"
"""In a request's `_meta`, tells our own wrapper which call the client has logged it as."""

wrapper_checks: list[Callable[[], bool]] = []
"""Each says whether a wrapper has joined the run. Until one has, requests go out exactly as they were made."""

_SUBJECTS = ("name", "uri", "arguments", "argument", "ref", "cursor", "protocolVersion", "taskId", "inputResponses")


def seen_mark(inside: Scope) -> Message:
    """What to add to the `_meta` of the request that the call around `inside` makes."""
    if not any(check() for check in wrapper_checks):
        return {}
    run = inside.run
    run.claim(seen_flag(run.id, inside.parent))
    is_proposed = any(source.name == "policy" for source in run.sources)
    return {SEEN: {"run": run.id, "call": inside.parent, "is_proposed": is_proposed}}


def seen_flag(run_id: Any, call_id: Any) -> str:
    """The flag that vouches for a mark, which any client could send."""
    return f"{SEEN} {run_id} {call_id}"


def is_modern(request: Message) -> bool:
    """Whether a request is of 2026-07-28 or later, where each says its revision and each result says what it is."""
    meta = dig(request, "params", "_meta")
    return isinstance(meta, dict) and "io.modelcontextprotocol/protocolVersion" in meta


def as_reading(request: Message, server: Message) -> tuple[str, Message]:
    """The name and the arguments by which a request is logged and matched."""
    subject = {key: value for key in _SUBJECTS if (value := dig(request, "params", key)) is not None}
    return f"mcp.{printable(request['method'])}", {**server, **subject}


def outcome_of(response: Message) -> Message:
    return {key: response[key] for key in ("result", "error", "status") if key in response}


def acknowledgement(listen: Message) -> Message:
    """What accepts a subscription. In a replay nothing follows, since nothing changes."""
    params = {
        "notifications": dig(listen, "params", "notifications") or {},
        "_meta": {"io.modelcontextprotocol/subscriptionId": listen["id"]},
    }
    return {"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": params}


def not_recorded(scope: Scope, request: Message) -> Message:
    """The error for a request that no server can be asked. Where the agent wanted content, the replay has diverged."""
    method = printable(request["method"])
    if method in ("resources/read", "prompts/get"):
        subject = printable(dig(request, "params", "uri") or dig(request, "params", "name"))
        detail = f"the agent made a {method} of {subject} that the recording lacks"
        scope.log(Mismatch(reason="extra", detail=detail, guessed=True))
    return {"error": {"code": -32601, "message": f"tracestore is replaying, and the recording has no such {method}"}}
