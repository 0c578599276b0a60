"""Runs that generators hold open across a `yield`.

Generators share their caller's context, so the scope there is that of whichever opened its run last. The stack says
which of them is running.
"""

import sys
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tracestore.recording.run import Run
    from tracestore.recording.scope import Scope

_GENERATOR_FLAGS = 0x20 | 0x200  # CO_GENERATOR and CO_ASYNC_GENERATOR. `inspect` is slow to load.

_held: dict[FrameType, list["Scope"]] = {}
_holders: dict["Run", FrameType] = {}


def hold(scope: "Scope") -> "Scope":
    """Note the scope of a run that is being entered, if a generator's own `with` is doing so. Returns the scope."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and _module(frame).startswith("tracestore.") and frame.f_code.co_name.endswith("enter__"):
        frame = frame.f_back
    if frame is not None and frame.f_code.co_flags & _GENERATOR_FLAGS and not _is_context_manager(frame):
        scope.is_held, _holders[scope.run] = True, frame
        _held.setdefault(frame, []).append(scope)
    return scope


def release(run: "Run") -> None:
    if (frame := _holders.pop(run, None)) is not None:
        _held[frame].pop()
        if not _held[frame]:
            del _held[frame]


def running(otherwise: "Scope") -> "Scope":
    """The scope that the innermost running generator holds, if any does."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame not in _held:
        frame = frame.f_back
    return otherwise if frame is None else _held[frame][-1]


def _is_context_manager(frame: FrameType) -> bool:
    """Such a generator yields so that other code may work inside its run."""
    return frame.f_back is not None and _module(frame.f_back) == "contextlib"


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
