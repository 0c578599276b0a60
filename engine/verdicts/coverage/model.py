"""`CoverageModel`: the groups of bins that a set of runs should hit."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tracestore.engine.verdicts.coverage.builtin import BuiltinGroup
from tracestore.engine.verdicts.coverage.groups import Cross, Group
from tracestore.errors import InputError
from tracestore.limits import BINS_MAX


class CoverageModel:
    """The bins to count. Each part is a group, or a dict from the names of built-in groups to their bins."""

    def __init__(self, *parts: Group | Mapping[str, Sequence[Any]]) -> None:
        self.groups: dict[str, Group] = {}
        for part in parts:
            if not isinstance(part, Group | Mapping):
                raise InputError(f"a coverage model holds groups and dicts, not {part!r}")
            for group in [part] if isinstance(part, Group) else [BuiltinGroup(*item) for item in part.items()]:
                if isinstance(group, Cross):
                    group.bind(self.groups)
                if self.groups.setdefault(group.name, group) is not group:
                    raise InputError(f"two coverage groups are named {group.name!r}")
        self.bins = [(name, one) for name, group in self.groups.items() for one in group.bins]
        """Each with its group. Elsewhere a bin is known by its place in this list."""
        if not 0 < len(self.bins) <= BINS_MAX:
            raise InputError(f"a coverage model has 1 to {BINS_MAX:,} bins, and this one has {len(self.bins):,}")
        self.places: dict[str, dict[str, int]] = {name: {} for name in self.groups}
        for place, (name, one) in enumerate(self.bins):
            self.places[name][one] = place


def model_for_faults(kinds: Iterable[str]) -> CoverageModel:
    """The model for runs that can meet these kinds of fault, and no others."""
    return CoverageModel(
        {
            "n_tool_calls": ["0", "1", "2-3", "4-8", "9+"],
            "terminal_reason": ["completed", "budget_steps", "budget_cost", "timeout", "error"],
            "fault_seen": [*kinds, "none"],
        }
    )


DEFAULT_MODEL = model_for_faults(["error", "timeout", "latency", "garbage"])
