"""Exceptions as event fields."""

import functools
import traceback
from typing import Any

from tracestore.errors import LimitError, ToolError, ToolTimeout
from tracestore.events import Error
from tracestore.values import Plain, encode, printable


def exception_fields(error: BaseException) -> dict[str, Any]:
    """`error`, a line for people, and `exception`, its type and fields. Describing a failure never fails."""
    try:
        message = printable(error)
    except Exception:
        message = "<unprintable>"
    try:
        is_timeout = type(error) is ToolTimeout
        exception = _encode_remembered(is_timeout, message) if _is_only_text(error, message) else encode(error)
    except LimitError:
        exception = None
    name = type(error).__name__
    return {"error": f"{name}: {message}" if message else name, "exception": exception}


def _is_only_text(error: BaseException, message: str) -> bool:
    return type(error) in (ToolError, ToolTimeout) and error.args == (message,) and not vars(error)


@functools.lru_cache(256)
def _encode_remembered(is_timeout: bool, message: str) -> Plain:
    """The plain form of an error. It is cached, since a campaign injects the same few again and again."""
    return encode((ToolTimeout if is_timeout else ToolError)(message))


def error_event(error: BaseException) -> Error:
    return Error(**exception_fields(error), traceback=printable("".join(traceback.format_exception(error))))


def terminal_reason(error: BaseException | None) -> str:
    if error is None or (isinstance(error, SystemExit) and not error.code):
        return "completed"
    # What is not an Exception came from outside: Ctrl-C, a cancelled task, or a replay that was stopped.
    return "error" if isinstance(error, Exception | SystemExit) else "aborted"
