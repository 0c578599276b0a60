"""Keep our wrappers out of a joined program's tracebacks, which it prints and may show to its model."""

import functools
import sys
import threading
import traceback
from types import TracebackType
from typing import Any

_OWN_PACKAGES = ("tracestore", "tracestore_dormant")


def hide_own_frames() -> None:
    """Do so for all that goes through the `traceback` module, as `logging` does, and for a thread's crash."""
    describe, report = traceback.TracebackException.__init__, threading.excepthook

    @functools.wraps(describe)
    def describe_as_bare(self: Any, exc_type: Any, exc_value: Any, exc_traceback: Any, **options: Any) -> None:
        describe(self, exc_type, exc_value, _without_own_frames(exc_traceback), **options)

    def report_as_bare(crash: threading.ExceptHookArgs) -> None:
        stack = crash.exc_value and drop_own_frames(crash.exc_value)
        report(threading.ExceptHookArgs((crash.exc_type, crash.exc_value, stack, crash.thread)))

    traceback.TracebackException.__init__ = describe_as_bare  # type: ignore[method-assign]
    threading.excepthook = report_as_bare
    for name, module in list(sys.modules.items()):
        if name.startswith(("tracestore.capture.", "tracestore.recording.")):
            vars(module)["__tracebackhide__"] = True  # pytest prints its own, and looks for this.


def drop_own_frames(error: BaseException) -> TracebackType | None:
    """Change an exception, and those that it is printed with. Returns its new traceback."""
    waiting: list[BaseException | None] = [error]
    seen = set()
    while waiting:
        if (one := waiting.pop()) is not None and id(one) not in seen:
            seen.add(id(one))
            BaseException.with_traceback(one, _without_own_frames(one.__traceback__))
            waiting += [
                one.__cause__,
                one.__context__,
                *(one.exceptions if isinstance(one, BaseExceptionGroup) else ()),
            ]
    return error.__traceback__


def _without_own_frames(stack: Any) -> Any:
    """A copy. An error that we raised ourselves keeps them all, since it may be our fault."""
    entries, rest = [], stack
    while isinstance(rest, TracebackType):
        entries.append(rest)
        rest = rest.tb_next
    kept = [entry for entry in entries if not _is_own(entry)]
    if len(kept) == len(entries) or _is_own(entries[-1]):
        return stack
    copy = None
    for entry in reversed(kept):
        copy = TracebackType(copy, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return copy


def _is_own(entry: TracebackType) -> bool:
    return str(entry.tb_frame.f_globals.get("__name__")).partition(".")[0] in _OWN_PACKAGES
