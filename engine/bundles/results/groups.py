"""Sort replays into those that may be set side by side, and within those by system."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tracestore.engine.bundles.results.measurement import Measurement
from tracestore.errors import short_id
from tracestore.store import Store
from tracestore.traces.stream import BUNDLE

_IDENTITY = ("name", "version", "model", "config_sha256")


class Conditions(NamedTuple):
    """Replays that differ in any of these are never mixed."""

    program: str
    program_version: str
    source_sha256: str
    track: str
    profile: str
    clock: str
    branch_total: int


class Lineup(NamedTuple):
    conditions: Conditions
    systems: dict[str, list[Measurement]]
    """By label, in alphabetical order. Each has one replay for each independent campaign."""
    left_out: dict[str, str]
    """Each other run, and why."""

    @property
    def common_universe(self) -> set[str]:
        return set.intersection(*(set(one.branches) for replays in self.systems.values() for one in replays))

    def unions(self) -> dict[str, set[str]]:
        common = self.common_universe
        return {
            label: common & {branch for one in replays for branch in one.covered()}
            for label, replays in self.systems.items()
        }


def select_replays(store: Store, *runs: str, campaign: str | None = None, where: str | None = None) -> list[str]:
    """The runs that are named, or else every completed replay, that meet the conditions."""
    ours = f"origin = '{BUNDLE}' AND NOT private AND terminal_reason = 'completed'" if not runs else "true"
    named = [Measurement.find(store, run) for run in runs]
    return store.select(*named, campaign=campaign, where=f"{ours} AND (\n{where or 'true'}\n)", origins=[BUNDLE])


def lineups(store: Store, run_ids: Iterable[str]) -> list[Lineup]:
    groups: defaultdict[Conditions, defaultdict[tuple[str, ...], list[Measurement]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for one in (Measurement.read(store, run_id) for run_id in run_ids):
        given = one.given
        source = (one.program, given.program["version"], given.tool["program"]["source_sha256"])
        conditions = Conditions(*source, one.track, one.profile, given.setting["clock"], one.branch_total)
        groups[conditions][*(one.tool.get(name) or "" for name in _IDENTITY), f"{one.budget_s} s"].append(one)
    return [_lineup(conditions, groups[conditions]) for conditions in sorted(groups)]


def _lineup(conditions: Conditions, systems: dict[tuple[str, ...], list[Measurement]]) -> Lineup:
    left_out: dict[str, str] = {}
    labelled = {
        _label(identity, list(systems)): _independent(replays, left_out) for identity, replays in systems.items()
    }
    return Lineup(conditions, dict(sorted(labelled.items(), key=lambda item: (item[0].casefold(), item[0]))), left_out)


def _label(identity: tuple[str, ...], identities: list[tuple[str, ...]]) -> str:
    """The tool's name, and whatever tells it from its namesakes."""
    namesakes = [other for other in identities if other[0] == identity[0]]
    telling = [place for place in range(1, len(identity)) if len({other[place] for other in namesakes}) > 1]
    short = Counter(digest[:8] for digest in {other[3] for other in namesakes})
    parts = [identity[place][: 8 if place == 3 and short[identity[3][:8]] == 1 else None] or "-" for place in telling]
    return f"{identity[0]} ({', '.join(parts)})" if parts else identity[0]


def _independent(replays: list[Measurement], left_out: dict[str, str]) -> list[Measurement]:
    """A second replay of a bundle, or one of a part of it, is no second campaign. The largest and newest stands."""
    kept: list[Measurement] = []
    for one in sorted(replays, key=lambda one: (one.given.cases, one.clock), reverse=True):
        cases = one.given.digests["cases_jsonl_sha256"]
        if twin := next((other for other in kept if other.repeat == one.repeat), None):
            left_out[one.run_id] = f"repeat {one.repeat} is counted already, by {short_id(twin.run_id)}"
        elif one.given.cases and (
            twin := next((o for o in kept if o.given.digests["cases_jsonl_sha256"] == cases), None)
        ):
            left_out[one.run_id] = f"it has the very cases and times of {short_id(twin.run_id)}"
        else:
            kept.append(one)
    return sorted(kept, key=lambda one: one.repeat)
