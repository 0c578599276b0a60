"""The kinds of coverage group: named bins, and how to tell which of them a trace hits."""

from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise, product
from typing import Any

from tracestore.errors import InputError
from tracestore.limits import BINS_MAX
from tracestore.traces import Trace

BinPredictor = Callable[[Any], Iterable[str]]
"""A hint for directed search: the bins that a scenario is expected to hit."""

Hits = dict[str, set[str]]


class Group:
    """Named bins, and how to tell which of them a trace hits."""

    name: str
    bins: list[str]
    """The names of its bins, without the ignored ones."""

    def __init__(self, name: str, bins: Iterable[str], ignore: Iterable[Any], project: BinPredictor | None) -> None:
        self.name, self.project, self.declared = name, project, list(dict.fromkeys(bins))
        self.ignored = set(map(str, _listed(name, "ignore", ignore)))
        if not isinstance(name, str) or not self.declared:
            raise InputError(f"the coverage group {name!r} needs a name and at least one bin")
        if unknown := sorted(self.ignored.difference(self.declared)):
            raise InputError(f"{name} cannot ignore {unknown[0]!r}, since it has no such bin")
        self.bins = [one for one in self.declared if one not in self.ignored]

    def hit(self, trace: Trace, earlier: Hits) -> set[str]:
        """The bins that a trace hits, perhaps with names that are no bins. `earlier` has those of the groups before."""
        raise NotImplementedError


class Coverpoint(Group):
    """A group of the values that `extract` finds in a trace. `bins` lists values, or maps names to values or tests."""

    def __init__(
        self,
        name: str,
        extract: Callable[[Trace], Any],
        bins: Iterable[Any] | Mapping[str, Any],
        *,
        ignore: Iterable[Any] = (),
        project: BinPredictor | None = None,
    ) -> None:
        pairs = bins.items() if isinstance(bins, Mapping) else ((one, one) for one in _listed(name, "bins", bins))
        named = {str(label): wanted for label, wanted in pairs}
        super().__init__(name, named, ignore, project)
        self._extract = extract
        self._by_name = {label for label, wanted in named.items() if type(wanted) is str and wanted == label}
        self._tests = [
            (label, wanted if callable(wanted) else _equal_to(wanted))
            for label, wanted in named.items()
            if label not in self._by_name
        ]

    def hit(self, trace: Trace, earlier: Hits) -> set[str]:
        values = self._extract(trace)
        if type(values) is not list:
            values = list(values) if isinstance(values, Iterable) and not isinstance(values, str | dict) else [values]
        try:
            found = self._by_name.intersection(values)
        except TypeError:  # Some cannot be hashed.
            found = self._by_name.intersection(value for value in values if isinstance(value, str))
        for label, accepts in self._tests:
            if any(map(accepts, values)):
                found.add(label)
        return found


class Transition(Group):
    """A group of edges in the sequence that `symbols` finds in a trace. "a->b" is hit when b comes straight after a."""

    def __init__(
        self,
        name: str,
        symbols: Callable[[Trace], Iterable[Any]],
        edges: Iterable[str | tuple[Any, Any]],
        *,
        ignore: Iterable[str] = (),
        project: BinPredictor | None = None,
    ) -> None:
        pairs = [edge.split("->") if isinstance(edge, str) else edge for edge in _listed(name, "edges", edges)]
        if wrong := [pair for pair in pairs if len(pair) != 2]:
            raise InputError(f"an edge of {name} is written a->b, and {'->'.join(map(str, wrong[0]))!r} is not")
        super().__init__(name, (f"{str(a).strip()}->{str(b).strip()}" for a, b in pairs), ignore, project)
        self._symbols = symbols

    def hit(self, trace: Trace, earlier: Hits) -> set[str]:
        return {f"{a}->{b}" for a, b in pairwise(self._symbols(trace))}


class Cross(Group):
    """A group of combinations: "a x b" is hit when one trace hits both. Each of `groups` is a group or its name."""

    def __init__(
        self, name: str, *groups: Group | str, ignore: Iterable[str] = (), project: BinPredictor | None = None
    ) -> None:
        if len(groups) < 2:
            raise InputError(f"the cross {name!r} needs at least two groups")
        self.name, self.project, self._given, self._ignore = name, project, groups, ignore

    def bind(self, earlier: Mapping[str, Group]) -> None:
        if unknown := [one for one in self._given if not isinstance(one, Group) and one not in earlier]:
            raise InputError(f"{self.name} crosses {unknown[0]!r}, and no group before it has that name")
        self._groups = [one if isinstance(one, Group) else earlier[one] for one in self._given]
        self._is_earlier = [earlier.get(group.name) is group for group in self._groups]
        cells = 1
        for group in self._groups:
            if (cells := cells * len(group.bins)) > BINS_MAX:
                raise InputError(f"the cross {self.name!r} has more than {BINS_MAX:,} cells")
        names = map(" x ".join, product(*(group.bins for group in self._groups)))
        super().__init__(self.name, names, self._ignore, self.project)

    def hit(self, trace: Trace, earlier: Hits) -> set[str]:
        sides = (
            earlier[group.name] if is_earlier else group.hit(trace, earlier)
            for group, is_earlier in zip(self._groups, self._is_earlier, strict=True)
        )
        return set(map(" x ".join, product(*sides)))


def _equal_to(wanted: Any) -> Callable[[Any], bool]:
    return lambda value: bool(value == wanted)


def _listed(group: str, what: str, items: Any) -> list[Any]:
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise InputError(f"the {what} of {group!r} must be a list, not {items!r}")
    return sorted(items, key=str) if isinstance(items, set | frozenset) else list(items)
