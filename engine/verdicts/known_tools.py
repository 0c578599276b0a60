"""The tools and parameters that a run is known to have, by which a rule's misspelt names are found.

A rule about a tool that the run never had holds. But one that says `refnud`, in a run that has `refund`, could never
be broken, and so gives no pass.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, NamedTuple

from tracestore.dialects.neutral import dig, object_at, objects
from tracestore.dialects.parts import TOOL_FIELDS, function_schemas
from tracestore.engine.support.spelling import is_near_miss, misses_tool
from tracestore.events import ModelCalled, Reading, ScenarioGiven

if TYPE_CHECKING:
    from tracestore.traces import Trace

MCP_TOOL_LIST = "mcp.tools/list"

Path = tuple[str, ...]


class Misspelling(NamedTuple):
    """A name in a rule, and the tool or parameter that it probably stands for."""

    written: str
    meant: str
    kind: str = "tool"

    def in_rule(self, rule: str, subject: str = "the run") -> str:
        return f"{rule} names the {self.kind} {self.written}, which {subject} does not have. Did you mean {self.meant}?"


class _Schema(NamedTuple):
    """A JSON Schema of a tool's parameters, as opposed to the arguments of a call."""

    body: Any


class KnownTools:
    """The tools that were called or offered."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._parameters: defaultdict[str, list[Any]] = defaultdict(list, {name: [] for name in names})
        self.has_offers = False
        """Whether a model or an MCP client was given a list of tools."""

    @classmethod
    def of(cls, *traces: "Trace") -> "KnownTools":
        known = cls()
        for trace in traces:
            for call in trace.tool_calls:
                known.add_call(call.tool, call.args)
            for event in trace.events:
                if type(event) in _OFFERING:
                    known._add_offers_in(event)
        return known

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._parameters))  # A copy, since under a policy other threads add to it.

    def __contains__(self, tool: str) -> bool:
        return tool in self._parameters

    def add_call(self, tool: str, args: Any) -> None:
        self._parameters[tool].append(args)

    def add_offers(self, definitions: Any) -> None:
        """Add the tools of a request, in any dialect, or of an MCP server's list."""
        for schema in filter(None, function_schemas(definitions)):
            self.add_offer(schema["function"]["name"], schema["function"].get("parameters"))
            self.has_offers = True

    def add_offer(self, tool: str, schema: Any) -> None:
        self._parameters[tool].append(_Schema(schema))

    def _add_offers_in(self, event: Any) -> None:
        if type(event) is ModelCalled:
            # A request is stored without what an earlier one holds, so each definition is read once.
            for field in TOOL_FIELDS if isinstance(event.request, dict) else ():
                if (stored := event.request.get(field)) and field in (event.spliced or ()):
                    stored = [one for piece in stored for one in piece.get("items", ())]
                if stored:
                    self.add_offers(stored)
        elif type(event) is ScenarioGiven:
            for mock in objects(dig(event.scenario, "mocks")) + objects(dig(event.scenario, "spare")):
                self.add_offer(str(mock.get("tool")), mock.get("parameters"))
        elif event.name == MCP_TOOL_LIST:
            self.add_offers(dig(event.value, "result", "tools"))

    def tool_misspellings(self, written: str) -> list[Misspelling]:
        """The tools that this name or glob is a near miss of. There are none if it fits a tool as it is."""
        if written in self._parameters:
            return []
        alike = sorted(tool for tool in self if misses_tool(written, tool))
        if alike and "*" in written and any(fnmatchcase(tool, written) for tool in self):
            return []
        return [Misspelling(written, tool) for tool in alike]

    def parameters(self, tools: Iterable[str], depth: int = 1) -> set[Path]:
        """The paths, `depth` names long, to the arguments that these tools take or were given."""
        return {path for tool in tools for one in self._parameters.get(tool, ()) for path in paths_in(one, depth)}

    def parameter_misspelling(self, written: Path, tools: Iterable[str], among: Iterable[str]) -> Misspelling | None:
        """The parameter of one of `tools` that this path is a near miss of, unless one of `among` has it as it is."""
        for path in sorted(self.parameters(tools, len(written))):
            if all(one == other or is_near_miss(one, other) for one, other in zip(written, path, strict=True)):
                is_known = written in self.parameters(among, len(written))
                return None if is_known else Misspelling(".".join(written), ".".join(path), "parameter")
        return None


_OFFERING = frozenset({ModelCalled, ScenarioGiven, Reading})


def paths_in(value: Any, depth: int) -> list[Path]:
    """The paths, `depth` names long, into some arguments. A list stands for its items."""
    if depth == 1:
        return [(str(name),) for name, _ in _fields(value)]
    found: list[tuple[Path, Any]] = [((), value)]
    for _ in range(depth):
        found = [((*path, str(name)), inner) for path, one in found for name, inner in _fields(one)]
    return [path for path, _ in found]


def _fields(value: Any) -> Iterable[tuple[Any, Any]]:
    if type(value) is dict:
        return value.items()
    if isinstance(value, _Schema):
        named = object_at(value.body, "properties") or object_at(value.body, "items", "properties")
        return [(name, _Schema(inner)) for name, inner in named.items()]
    items = value if isinstance(value, list | tuple) else [value]
    named_items = (one if isinstance(one, Mapping) else getattr(one, "__dict__", {}) for one in items)
    return [field for one in named_items for field in one.items()]
