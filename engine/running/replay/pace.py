"""Give the model's replies no sooner than the recording did, while a command may be running in the background.

A replay has no latency, so work that had ended when the recorded agent looked at it would still be going on.
"""

import math
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from tracestore.dialects.neutral import dig
from tracestore.engine.diffs.uncaptured import added_items, uncaptured_calls
from tracestore.engine.running.session import STOPPED, Session
from tracestore.engine.support.coding_agents import handles_in
from tracestore.traces import ModelCall, ToolCall, Trace
from tracestore.values import to_text

_DETACHED = re.compile(r"(?m)(?<![&|<>\\])& *(?:$|\)|(?:sleep|echo|disown)\b)")
# Nothing tells when a command that a shell has detached ends. Most are servers, which only need time to start.
_DETACHED_S = 30.0
# Beyond the model's own latency. The rest of a long pause was a person's.
_CATCHING_UP_S_MAX = 10.0
_POLL_S = 0.05


@dataclass
class _Background:
    """Work that a tool call left running."""

    call: ToolCall
    until_s: float
    """When it was known to have ended, by the recording's clock."""
    offset_s: float = -math.inf
    """What to add to a recorded time to get the one at which this work is as far along in the replay."""


class Pace:
    """Delays the replies of one recorded run, for as long as its background work needs."""

    def __init__(self, session: Session, trace: Trace | None) -> None:
        self._session, self._trace = session, trace

    def wait_for(self, call: ModelCall) -> None:
        """Return when the reply to this recorded call is due."""
        if call.end_seq is None or not self._backgrounds:
            return
        now, asked_s, answered_s = time.monotonic(), self._time_of(call.seq), self._time_of(call.end_seq)
        due = now
        for work in self._backgrounds:
            # The work started between the reply that asked for it and the request that told of it.
            if work.call.end_seq == call.seq:
                work.offset_s = max(work.offset_s, now - asked_s)
            if asked_s < work.until_s:
                due = max(due, answered_s + work.offset_s)
        due = min(due, now + answered_s - asked_s + _CATCHING_UP_S_MAX)
        while (left_s := due - time.monotonic()) > 0 and not self._session.has(STOPPED):
            time.sleep(min(left_s, _POLL_S))
        for work in self._backgrounds:
            if work.call.seq == call.end_seq:
                work.offset_s = time.monotonic() - answered_s

    @cached_property
    def _backgrounds(self) -> list[_Background]:
        if self._trace is None or not (calls := uncaptured_calls(self._trace)):
            return []
        found = [_Background(call, self._time_of(call.seq) + _DETACHED_S) for call in calls if _detaches(call)]
        for handle in handles_in(self._trace):
            started: dict[str, ToolCall] = {}
            for call in calls if handle.ended else ():
                for name in re.findall(handle.made, _text(call)):
                    started.setdefault(name, call)
            for name, call in started.items():
                ended = re.compile(str(handle.ended).replace("NAME", re.escape(name)))
                ends = (seq for seq, text in self._told if seq > call.seq and name in text and ended.search(text))
                found.append(_Background(call, min(map(self._time_of, ends), default=math.inf)))
        return found

    @cached_property
    def _told(self) -> list[tuple[int, str]]:
        """Each text that the model was told, with the request that carried it."""
        assert self._trace is not None
        calls = self._trace.tool_calls
        results = [(call.end_seq, f"{to_text(call.args)}\n{_text(call)}") for call in calls if call.end_seq]
        return [*results, *((call.seq, text) for call in self._trace.model_calls for text in _notices(call))]

    def _time_of(self, seq: int) -> float:
        assert self._trace is not None
        return self._trace.events[seq].clock / 1e6


def _detaches(call: ToolCall) -> bool:
    return bool(_DETACHED.search(to_text(dig(call.args, "command") or dig(call.args, "cmd") or "")))


def _text(call: ToolCall) -> str:
    """The text of a call's result. One with images is a list that starts with its text."""
    return to_text(call.result[0] if isinstance(call.result, list) and call.result else call.result)


def _notices(call: ModelCall) -> Iterator[str]:
    for item in added_items(call):
        yield from (turn.text for turn in call.dialect.turns(item) if turn.role in ("user", "system"))
