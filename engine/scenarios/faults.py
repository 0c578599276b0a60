"""The faults that can be injected into a call. Forks, probes and campaigns all make them here."""

import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Iterator
from dataclasses import replace
from typing import Any, NoReturn

from tracestore.dialects import Endpoint, sse
from tracestore.dialects.endpoint import plain_error
from tracestore.errors import InputError, ToolError, ToolTimeout
from tracestore.recording.sources import Call, Reply
from tracestore.traces.calls import LOST_REPLY
from tracestore.values import encode, to_text

# The simplest first, which is the order that shrinking prefers.
TOOL_FAULTS = ("error", "timeout", "schema_error", "empty", "garbage", "malformed_json", "latency", LOST_REPLY)
MODEL_FAULTS = ("500", "429", "cut")
HISTORY_FAULTS = {
    "blank_turn": (),
    "leaked_call": ("tool",),
    "malformed_call": ("tool",),
    "wrong_call": ("tool", "detail"),
    "rejected_call": ("tool",),
    "truncated_page": ("tool", "detail"),
    "stale_memory": ("detail",),
}
"""What can be planted in the history that a model is sent, with the fields that each needs."""

GARBAGE = "\0<garbage>\0"
LATENCY_MS = 50

_HTTP_ERROR = re.compile(r"[45]\d\d")
_FAILURES = {
    "error": (ToolError, "{} failed"),
    "timeout": (ToolTimeout, "{} timed out"),
    LOST_REPLY: (ToolTimeout, "{} timed out"),
    "schema_error": (ToolError, "{} failed: its arguments do not match its schema"),
}


def check_fault(kind: str, detail: Any, *, on_model: bool) -> None:
    if on_model and kind not in ("error", "timeout", "cut") and not _HTTP_ERROR.fullmatch(kind):
        raise InputError(f"a fault in a model call is error, timeout, cut or an HTTP status such as 429, not {kind!r}")
    if not on_model and kind not in TOOL_FAULTS:
        raise InputError(f"a fault in a tool call is one of {', '.join(TOOL_FAULTS)}, not {kind!r}")
    if kind == "latency" and detail is not None and not (type(detail) in (int, float) and 0 <= detail < 1e12):
        raise InputError(f"a latency is a number of milliseconds, not {detail!r}")


def parse(fault: str) -> tuple[str, Any]:
    """The kind and the detail of a fault that is written as KIND or KIND:DETAIL."""
    kind, _, detail = (part.strip() for part in fault.partition(":"))
    return kind, int(detail) if kind == "latency" and detail.isdecimal() and len(detail) < 12 else detail or None


def delay_ms(kind: str, detail: Any) -> float | None:
    return (detail or LATENCY_MS) if kind == "latency" else None


def tool_answer(kind: str, detail: Any, tool: str, usual: Any) -> Any:
    """Raise or give what the agent gets in place of the `usual` result, which is None if nobody knows it."""
    if kind in _FAILURES:
        raise _failure(kind, detail, tool)
    if kind == "latency":
        return usual
    if detail is not None:
        return detail
    if kind == "empty":
        return type(usual)() if type(usual) in (list, dict, tuple, set, bytes) else ""
    if kind == "malformed_json":
        text = to_text(encode(usual if isinstance(usual, dict | list) else {"result": usual}))
        return text[: (len(text) + 1) // 2]
    return GARBAGE


def lose_reply(call: Call, reply: Any, detail: Any, at_call: int | None = None) -> Any:
    """Let the tool that gave `reply` finish its work, and then time out.

    A tool that fails has had no effect to hide. So its error reaches the agent, and the fault does not fire.
    """
    if inspect.isawaitable(reply):  # An async tool behind a plain decorator.
        return lose_reply_async(call, reply, detail, at_call)
    for _ in reply if inspect.isgenerator(reply) else ():
        pass
    raise _lost(call, detail, at_call)


async def lose_reply_async(call: Call, coming: Awaitable[Any], detail: Any, at_call: int | None = None) -> NoReturn:
    if inspect.isasyncgen(reply := await coming):
        async for _ in reply:
            pass
    raise _lost(call, detail, at_call)


def _lost(call: Call, detail: Any, at_call: int | None) -> ToolError:
    call.log_fault(LOST_REPLY, at_call=at_call)
    return _failure(LOST_REPLY, detail, call.target)


def _failure(kind: str, detail: Any, tool: str) -> ToolError:
    failure, text = _FAILURES[kind]
    return failure(detail or text.format(tool))


def as_stream(value: Any) -> Iterator[Any]:
    """A fault's value as a stream, for a tool whose caller expects to iterate."""
    yield from value if isinstance(value, list) else [value]


async def as_async_stream(value: Any) -> AsyncIterator[Any]:
    for item in as_stream(value):
        yield item


def model_failure(call: Call, kind: str, detail: Any, *, is_final: bool) -> Reply:
    """Raise or give a model's failure. If it `is_final`, an HTTP error tells the SDK not to retry."""
    if kind in ("timeout", "cut"):
        raise (ToolTimeout("the model timed out") if kind == "timeout" else ToolError("the connection was cut"))
    status = 500 if kind == "error" else int(kind)
    reply = error_reply(status, str(detail or "injected fault"), call.crossing.endpoint)
    # The SDK retries as often as it would, and need not sleep first.
    return reply if is_final else replace(reply, headers=[*reply.headers[:-1], ("retry-after-ms", "1")])


def error_reply(status: int, message: str, endpoint: Endpoint | None = None) -> Reply:
    """An HTTP error, in the shape that the endpoint's SDKs read. Its last header asks for no retry."""
    body, own = (endpoint.error if endpoint else plain_error)(status, message)
    headers = [("content-type", "application/json"), *own.items(), ("x-should-retry", "false")]
    return Reply(status, headers, sse.write_json(body))


def cuts_a_stream(kind: str, call: Call) -> bool:
    """Whether this fault cuts a stream. Any other cut is a broken connection, and the model need not be asked."""
    endpoint = call.crossing.endpoint
    return kind == "cut" and endpoint is not None and endpoint.asks_to_stream(call.args)


def cut(call: Call, reply: Reply) -> Reply:
    """A reply whose stream ends cleanly half-way, which most SDKs take for a whole answer."""
    pieces: Any = reply.stream
    if pieces is None or call.crossing.endpoint is None:
        return reply
    framing = call.crossing.endpoint.framing(reply.content_type)
    events = framing.splitter().add(b"".join(pieces))
    headers = [field for field in reply.headers if field[0].lower() != "content-length"]
    return replace(reply, headers=headers, stream=list(map(framing.to_bytes, events[: len(events) // 2])))


async def cut_async(call: Call, reply: Reply) -> Reply:
    pieces: Any = reply.stream
    if hasattr(pieces, "__aiter__"):
        reply = replace(reply, stream=[piece async for piece in pieces])
    return cut(call, reply)
