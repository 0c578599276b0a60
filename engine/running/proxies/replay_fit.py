"""Fit what a replayed program leaves to chance to the recording: the names it makes up, and the order of results.

A recorded reply may quote such a name, so hiding it would not do. Each new name is paired with the one that the same
call gave in the recording. Requests cross the boundary with the recorded names, and replies reach the program with the
new ones. So the log, the report, a diff and a fork's live model see only the recorded names.
"""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tracestore.dialects import Dialect, Endpoint, Turn, sse
from tracestore.engine.diffs.uncaptured import added_items
from tracestore.engine.running.proxies.renames import Renaming
from tracestore.engine.support.coding_agents import handles_in, opening_call, profiles_in
from tracestore.engine.support.coding_agents.profile import Handle, Profile
from tracestore.traces import Trace
from tracestore.values import to_text


class Fitting:
    """Pairs the names that one replayed program makes up with the recorded ones, and swaps them both ways."""

    def __init__(self, recordings: Iterable[Trace]) -> None:
        """With no recordings, nothing is changed."""
        self._offered: defaultdict[Handle, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        """The recorded names of each kind, by the id of the call that gave them. Some ids are reused."""
        self._parallel: dict[frozenset[str], Any] = {}
        """The recorded items that hold several results, by the ids of their calls."""
        self._openings: list[tuple[Callable[[Any, Any], Any], Any]] = []
        """For each program that lists things by chance, how to put them in order, and its first recorded request."""
        self._profiles = {profile for trace in recordings for profile in self._read(trace)}
        self._new_names: dict[tuple[Handle, str], str] = {}
        self._recorded_names: dict[tuple[Handle, str], str] = {}
        self._lock = threading.Lock()

    def request(self, dialect: Dialect, body: bytes) -> bytes:
        """A request's body with the recorded names and order. It is the same object if nothing needs to change."""
        if not (self._offered or self._parallel or self._openings):
            return body
        try:
            request = sse.read_json(body)
        except ValueError:
            return body
        ordered = request
        for listed, opening in self._openings:
            ordered = listed(ordered, opening)
        made = dialect.items(request)
        items = [self._arranged(dialect, item) for item in made]
        with self._lock:
            for item in items:
                for result in _results(dialect, item):
                    self._pair(result)
            renaming = Renaming(self._recorded_names)
        if items != made or ordered is not request:
            body = sse.write_json(ordered | {dialect.conversation: items})
        return renaming.of_bytes(body) if renaming else body

    def reply(self, endpoint: Endpoint, media_type: str, pieces: Iterable[bytes]) -> Iterable[bytes]:
        with self._lock:
            renaming = Renaming(self._new_names)
        if not renaming:
            return pieces
        if "/json" in media_type:
            return [renaming.of_bytes(b"".join(pieces))]
        return renaming.of_stream(endpoint.dialect, endpoint.framing(media_type), pieces)

    def _read(self, trace: Trace) -> list[Profile]:
        handles, profiles = handles_in(trace), profiles_in(trace)
        self._openings += [(one.listed, opening_call(trace, one).request) for one in profiles if one.listed]
        for dialect, item in _items(trace):
            results = _results(dialect, item)
            if profiles and len(results) > 1:
                self._parallel.setdefault(_ids(results), item)
            for result in results:
                for handle in handles:
                    for name in re.findall(handle.made, result.text):
                        self._offered[handle][to_text(result.answers)].append(name)
        return profiles

    def _arranged(self, dialect: Dialect, item: Any) -> Any:
        if recorded := self._parallel.get(_ids(_results(dialect, item))):
            for profile in self._profiles:
                item = profile.arranged(item, recorded)
        return item

    def _pair(self, result: Turn) -> None:
        for handle, by_call in self._offered.items():
            offered = by_call.get(to_text(result.answers), [])
            for name in re.findall(handle.made, result.text) if offered else ():
                free = [one for one in offered if (handle, one) not in self._new_names]
                if free and (handle, name) not in self._recorded_names:
                    # A long name that both runs have was not made up. A short one may be equal by chance.
                    recorded = name if name in free and not handle.quoted else free[0]
                    self._recorded_names[handle, name], self._new_names[handle, recorded] = recorded, name


def _items(trace: Trace) -> Iterator[tuple[Dialect, Any]]:
    return ((call.dialect, item) for call in trace.model_calls for item in added_items(call))


def _results(dialect: Dialect, item: Any) -> list[Turn]:
    return [turn for turn in dialect.turns(item) if turn.answers is not None]


def _ids(results: list[Turn]) -> frozenset[str]:
    return frozenset(to_text(result.answers) for result in results)
