"""The names in a protocol, set against those that a run has."""

from collections import Counter
from collections.abc import Collection, Iterable

from tracestore.dialects.neutral import dig
from tracestore.engine.verdicts.known_tools import KnownTools, Misspelling
from tracestore.engine.verdicts.protocols.projection import Projection, matches
from tracestore.traces import Trace


class Naming:
    """Finds the misspelt tools and the misspelt `per` of one protocol."""

    def __init__(self, tools: Collection[str], watch: Iterable[str], view: Projection, *, is_pattern: bool) -> None:
        self._view = view
        skipped = (*view.ignore, *view.exact)
        self._unsure = sorted(name for name in {*tools, *watch} - {"*"} if not matches(name, skipped))
        self._dotted = [] if view.events else [name for name in self._unsure if "." in name and "*" not in name]
        self._key = tuple(view.per.split(".")) if view.per and view.per not in view.exact else ()
        # A process that names a tool refuses it wherever it says the look-alike, so that slip hides nothing.
        self._told_apart = () if is_pattern else tools

    def is_all_in(self, trace: Trace) -> bool:
        """Whether the run's calls have every name, which spares a look at what it was offered."""
        if self._view.events:
            return False
        calls = trace.tool_calls
        has_key = not self._key or any(dig(call.args, *self._key) is not None for call in calls)
        return has_key and {call.tool for call in calls}.issuperset(self._unsure)

    def misspelt_tools(self, known: KnownTools) -> list[Misspelling]:
        found = [one for name in self._unsure for one in known.tool_misspellings(name)]
        for name in self._dotted:
            if (tool := name.rpartition(".")[0]) in known and name not in known:
                found.append(Misspelling(name, tool))  # Such as `refund.error`, which is no outcome.
        return [one for one in found if one.meant not in self._told_apart and not matches(one.meant, self._view.ignore)]

    def absent(self, known: KnownTools) -> list[str]:
        return [name for name in self._unsure if not any(matches(tool, [name]) for tool in known)]

    def misspelt_key(self, known: KnownTools, watched: Collection[str]) -> Misspelling | None:
        return known.parameter_misspelling(self._key, watched, known) if self._key else None

    def is_key_missing(self, known: KnownTools, watched: Collection[str]) -> bool:
        """Whether no tool has the `per` argument, though two watched ones share another, which may tie their calls."""
        if not self._key or len(watched) < 2:
            return False
        shared = Counter(path for tool in watched for path in known.parameters([tool]))
        return max(shared.values(), default=0) > 1 and self._key not in known.parameters(known, len(self._key))
