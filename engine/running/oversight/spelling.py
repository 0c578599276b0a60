"""A policy's misspelt names. A call gets the stricter ruling of the policy as it is written and as it was meant."""

import contextlib
import glob
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from tracestore.arguments import as_list
from tracestore.engine.running.oversight.policy import EFFECTS, STRICTNESS, Policy, Proposed, Rule, Ruling, is_among
from tracestore.engine.running.oversight.policy_files import from_plain
from tracestore.engine.support.spelling import misses_tool
from tracestore.engine.verdicts.known_tools import KnownTools, Misspelling, Path, paths_in
from tracestore.errors import InputError
from tracestore.events import Decision
from tracestore.recording.grounds import Grounds

if TYPE_CHECKING:
    from tracestore.engine.scenarios.scenario import Mock
    from tracestore.traces import Trace

SPELLING = "spelling"
"""The authority of a decision that a misspelt name would have changed."""


class Proofreader:
    """Rules on calls by one policy, and sets its names against the tools that are known so far."""

    def __init__(self, policy: Policy, known: KnownTools | None = None) -> None:
        self._policy, self._known = policy, known or KnownTools()
        self._depth = max((len(_path(name)) for rule in policy.rules for name in rule.args), default=1)
        self._seen: set[Any] = set()
        self._readings: dict[str, tuple[Policy, list[str]]] = {}
        self._offered: Any = None
        self._misspelt: set[Misspelling] = set()
        """These stay so, or an agent that is told of one could call the misspelt name, and thereby make it known."""

    def meet_call(self, tool: str, args: dict[str, Any]) -> None:
        outline: tuple[Any, ...] = (tool, *args)
        for depth in range(2, self._depth + 1):
            outline += tuple(paths_in(args, depth))
        if outline not in self._seen:
            self._known.add_call(tool, dict(args))
            self._readings = {}
            self._seen.add(outline)  # Last, so that no other thread rules on a call that is not yet known.

    def meet_mocks(self, mocks: Iterable["Mock"]) -> None:
        for mock in mocks:
            if mock.tool not in self._known:
                self._known.add_offer(mock.tool, mock.parameters)
                self._readings = {}

    def meet_offers(self, definitions: Any) -> None:
        if isinstance(definitions, list | dict) and definitions != self._offered:
            self._offered = definitions.copy()
            self._known.add_offers(definitions)
            self._readings = {}

    def judge(
        self,
        tool: str,
        args: dict[str, Any],
        grounds: Grounds,
        agent: str | None,
        level: int | None,
        *,
        model_used: bool,
    ) -> tuple[Proposed, Ruling]:
        proposed = self._policy.proposed(tool, args, grounds, agent)
        ruling = self._policy.rule_on(proposed, grounds, level, model_used=model_used)
        meant, mistakes = self._reading(tool)
        if not mistakes:
            return proposed, ruling
        as_meant = meant.proposed(tool, args, grounds, agent)
        other = meant.rule_on(as_meant, grounds, level, model_used=model_used)
        if other.then == ruling.then:
            return proposed, ruling
        then = max(ruling.then, other.then, key=STRICTNESS.index)
        return proposed, Ruling(then, mistakes[0], SPELLING, ruling.method)

    def mistakes(self, *tools: str) -> list[str]:
        """A sentence for each name that is a near miss of one of these tools', or else of any known one's."""
        return list(dict.fromkeys(one for tool in tools or self._known for one in self._reading(tool)[1]))

    def _reading(self, tool: str) -> tuple[Policy, list[str]]:
        """The policy as it was probably meant for this tool, and what is misspelt in it."""
        readings = self._readings  # Another thread may replace it meanwhile.
        if tool not in readings:
            policy, found = self._policy, list[Misspelling]()
            rules = [self._rule_as_meant(rule, tool, found) for rule in policy.rules]
            effects = self._effects_as_meant(tool, found)
            meant = replace(policy, rules=rules, effects=effects) if found else policy
            if policy.confidence_arg and (one := self._parameter((policy.confidence_arg,), tool, None)):
                meant = replace(meant, confidence_arg=one.meant)
                found.append(one)
            readings[tool] = meant, [one.in_rule("the policy") for one in found]
        return readings[tool]

    def _rule_as_meant(self, rule: Rule, tool: str, found: list[Misspelling]) -> Rule:
        if not is_among(tool, rule.tool):
            if not (misspelt := self._tools(as_list(rule.tool or ()), tool)):
                return rule
            found += misspelt
            rule = replace(rule, tool=glob.escape(tool))
        args = {}
        for name, wanted in rule.args.items():
            if one := self._parameter(_path(name), tool, rule.tool):
                found.append(one)
            args[_respelt(name, one.meant) if one else name] = wanted
        return replace(rule, args=args)

    def _effects_as_meant(self, tool: str, found: list[Misspelling]) -> dict[str, Any]:
        effects = self._policy.effects
        if tool in effects or not (misspelt := self._tools(effects, tool)):
            return effects
        found += misspelt
        return {tool: max((effects[one.written] for one in misspelt), key=EFFECTS.index)}

    def _tools(self, names: Iterable[str], tool: str) -> list[Misspelling]:
        """Those of the names that are near misses of the tool. Two that both have an effect class are two tools."""
        effects = self._policy.effects
        alike = (name for name in names if misses_tool(name, tool))
        unsure = [Misspelling(name, tool) for name in alike if not (name in effects and tool in effects)]
        self._misspelt.update([one for one in unsure if one in self._known.tool_misspellings(one.written)])
        return [one for one in unsure if one in self._misspelt]

    def _parameter(self, path: Path, tool: str, patterns: Any) -> Misspelling | None:
        among = [one for one in self._known if is_among(one, patterns)]
        return self._known.parameter_misspelling(path, [tool], among)


def _path(name: str) -> Path:
    return tuple(part for part in name.split(".") if not part.isdecimal())


def _respelt(name: str, meant: str) -> str:
    """The path that was meant, with the numbers that pick a list's items back in their places."""
    parts = meant.split(".")
    for place, part in enumerate(name.split(".")):
        if part.isdecimal():
            parts.insert(place, part)
    return ".".join(parts)


def policy_misspellings(*traces: "Trace") -> list[str]:
    """What is misspelt in the policies that these runs were under. They are one run, and those opened inside it."""
    found: list[str] = []
    for trace in traces:
        # An MCP wrapper's own policy leaves only its decisions. Those after a proposal's first are a review's.
        firsts = {decision.proposal_id: decision for decision in reversed(trace.of_type(Decision))}
        found += [one.note for one in firsts.values() if one.authority == SPELLING and one.note]
        if trace.start.policy is not None:
            with contextlib.suppress(InputError):
                found += Proofreader(from_plain(trace.start.policy), KnownTools.of(*traces)).mistakes()
    return list(dict.fromkeys(found))
