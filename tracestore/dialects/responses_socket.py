"""Responses' websocket mode. A request is one message, and its reply is the events that a stream would have had."""

from typing import Any

from tracestore.dialects.framing import json_object
from tracestore.dialects.json_text import write_json
from tracestore.dialects.neutral import Body, dig
from tracestore.dialects.responses import ENDPOINTS

_LANE = "stream_id"


def is_at(path: str) -> bool:
    return any(endpoint.is_at(path) for endpoint in ENDPOINTS)


def request_in(message: Any) -> tuple[Body, Any] | None:
    """The request that a client's message makes, as it would be over HTTP, and the lane that its reply comes in."""
    event = json_object(message) if isinstance(message, str | bytes) else None
    if event is None or event.get("type") != "response.create":
        return None
    request = {key: value for key, value in event.items() if key not in ("type", _LANE)}
    return request | {"stream": True}, lane_of(event)


def message_for(request: Body, lane: Any) -> str:
    sent = {key: value for key, value in request.items() if key != "stream"}
    return in_lane({"type": "response.create", **sent}, lane)


def lane_of(event: Any) -> Any:
    """Replies in one lane come in the order of their requests, and those in several are interleaved."""
    return dig(event, _LANE)


def in_lane(event: Body, lane: Any) -> str:
    return write_json(event if lane is None else event | {_LANE: lane}).decode()


def starts_a_response(event: Any) -> bool:
    return bool(dig(event, "type") == "response.created")


def error_event(status: int, body: Any) -> Body:
    """What the server sends in place of an HTTP error."""
    return {"type": "error", "status": status, "error": dig(body, "error")}
