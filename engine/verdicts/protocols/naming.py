"""The names in a protocol, set against those that a run has."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache

from tracestore.dialects.neutral import dig
from tracestore.engine.verdicts.invariants.inquiry import unnoted
from tracestore.engine.verdicts.known_tools import KnownTools, Misspelling
from tracestore.engine.verdicts.protocols.projection import Projection, matches, tool_of
from tracestore.traces import Trace


class Naming:
    """Finds the misspelt tools and the misspelt `per` of one protocol."""

    def __init__(self, tools: Collection[str], watch: Iterable[str], view: Projection, *, is_pattern: bool) -> None:
        self._view, self._tools, self._watch = view, tools, tuple(watch)
        skipped = (*view.ignore, *view.exact)
        self._unsure = sorted(name for name in {*tools, *watch} - {"*"} if not matches(name, skipped))
        self._key = tuple(view.per.split(".")) if view.per and view.per not in view.exact else ()
        # A process that names a tool refuses it wherever it says the look-alike, so that slip hides nothing.
        self._told_apart = () if is_pattern else tools

    def misspellings(self, trace: Trace) -> list[Misspelling]:
        """The names that are near misses of the run's. With `events`, its events stand for its tools."""
        if self._view.events:
            return self.misspelt_tools(tool_of(one.event) for one in self._view.events_in(trace))
        lacks_key = self._lacks_key(trace)
        if not lacks_key and {call.tool for call in trace.tool_calls}.issuperset(self._unsure):
            return []
        known = KnownTools.of(unnoted(trace))
        key = known.parameter_misspelling(self._key, self._watched(known), known) if lacks_key else None
        return [*self.misspelt_tools(known), *filter(None, [key])]

    def doubt(self, trace: Trace) -> str | None:
        """Why the protocol's names may not fit the run, so that it could not be broken."""
        if misspelt := self.misspellings(trace):
            return misspelt[0].in_rule("the protocol")
        if not self._view.events and self._lacks_key(trace) and self._has_other_key(KnownTools.of(unnoted(trace))):
            return f"no call that the protocol watches has the argument {self._view.per}"
        return None

    def misspelt_tools(self, tools: Iterable[str]) -> list[Misspelling]:
        return _misspelt_tools(self, frozenset(tools))

    def absent(self, tools: Collection[str]) -> list[str]:
        return [name for name in self._unsure if not any(matches(tool, [name]) for tool in tools)]

    def _lacks_key(self, trace: Trace) -> bool:
        return bool(self._key) and all(dig(call.args, *self._key) is None for call in trace.tool_calls)

    def _watched(self, known: KnownTools) -> list[str]:
        watched = (tool for tool in known if tool in self._tools or matches(tool, self._watch))
        return [tool for tool in watched if not matches(tool, self._view.ignore)]

    def _has_other_key(self, known: KnownTools) -> bool:
        """Whether watched tools share an argument that `per` may have been meant for, while none has that one.

        A run that lacks one of the named tools may just lack the one that has it, so then the names must overlap.
        """
        uses = Counter(name for tool in self._watched(known) for (name,) in known.parameters([tool]))
        shared, key = [name.casefold() for name, count in uses.items() if count > 1], self._key[-1].casefold()
        if not all(tool in known for tool in self._tools):
            shared = [name for name in shared if name in key or key in name]
        return bool(shared) and self._key not in known.parameters(known, len(self._key))

    def _among(self, tools: frozenset[str]) -> list[Misspelling]:
        known = KnownTools(tools)
        found = [one for name in self._unsure for one in known.tool_misspellings(name)]
        for name in () if self._view.events else self._unsure:
            if "*" not in name and name not in tools and "." in name and (tool := name.rpartition(".")[0]) in tools:
                found.append(Misspelling(name, tool))  # Such as `refund.error`, which is no outcome.
        return [one for one in found if one.meant not in self._told_apart and not matches(one.meant, self._view.ignore)]


_misspelt_tools = lru_cache(4096)(Naming._among)
"""Most runs of one agent have the same tools."""
