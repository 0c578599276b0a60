"""A spec's RENDERERS: the user's own words for states, tool results and held calls."""

import contextlib
import copy
import io
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from tracestore.errors import InputError
from tracestore.events import State, ToolCalled, ToolReturned
from tracestore.traces.calls import ToolCall, join_tool_calls
from tracestore.traces.updates import Update

Renderer = Callable[[State | None, State | None, Any], str | None]
"""Takes the state before, the state after and the step. If it returns None, the usual line is shown."""

_KINDS = ("state", "tool", "hold")


def checked_renderers(written: Any) -> dict[str, Renderer]:
    if not isinstance(written, Mapping):
        raise InputError(f"RENDERERS must be a dict, not {type(written).__name__}")
    for key, renderer in written.items():
        if not isinstance(key, str) or key.partition(":")[0] not in _KINDS:
            raise InputError(f"RENDERERS has the key {key!r}: write state:LABEL, tool:NAME or hold:NAME")
        if not callable(renderer):
            raise InputError(f"the renderer for {key!r} must be a function, not {type(renderer).__name__}")
    return dict(written)


class Renderers:
    """Calls the user's renderers, so that one which fails or prints cannot spoil the screen."""

    def __init__(self, renderers: Mapping[str, Renderer], report: Callable[[str], None]) -> None:
        """`report` gets each renderer's first failure, and whatever one prints."""
        self._renderers = renderers
        self._report = report
        self._failed: set[str] = set()

    def text(self, update: Update) -> str | None:
        """Return what the user's renderer makes of an update in stored form. Control characters are not yet escaped."""
        if (key := next((key for key in _keys(update) if key in self._renderers), None)) is None:
            return None
        update = copy.deepcopy(update).decoded()  # A renderer that changes a value must not change what is shown.
        printed = io.StringIO()
        try:
            with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
                text = self._renderers[key](update.before, update.after, _step(update))
            if text is not None and not isinstance(text, str):
                raise TypeError(f"it must return text or None, not {type(text).__name__}")
        except (Exception, SystemExit) as error:
            text = None
            if key not in self._failed:
                self._failed.add(key)
                self._report(f"the renderer for {key} failed, so the usual line is shown: {self._cause(key, error)}")
        if printed.getvalue():
            self._report(printed.getvalue().rstrip())
        return text

    def _cause(self, key: str, error: BaseException) -> str:
        code = getattr(self._renderers[key], "__code__", None)
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if code and frame[0] == code.co_filename]
        place = (frames[-1].filename, frames[-1].lineno) if frames else ()
        return str(InputError(f"{type(error).__name__}: {error}", *place))


def _keys(update: Update) -> tuple[str, ...]:
    if isinstance(update.event, State):
        return f"state:{update.event.label}", "state"
    if isinstance(update.call, ToolCalled) and (update.waits or isinstance(update.event, ToolReturned)):
        kind = "hold" if update.waits else "tool"
        return f"{kind}:{update.call.tool}", kind
    return ()


def _step(update: Update) -> ToolCall | None:
    """Return the call itself, or for a state the latest call that returned before it."""
    steps = update.last_step if isinstance(update.event, State) else (update.call, update.event)
    return next(iter(join_tool_calls([event for event in steps if event])), None)
