"""Tools side by side on each program. There is no overall ranking or score."""

from collections import Counter
from collections.abc import Iterable
from itertools import combinations
from statistics import median
from typing import Any

import msgspec

from tracestore.engine.bundles.results.groups import Lineup, lineups
from tracestore.engine.bundles.results.logged import SPECIFICATION
from tracestore.engine.bundles.results.measurement import Measurement
from tracestore.engine.bundles.results.ranks import rank_test
from tracestore.store import Store

REPEATS_MIN = 3

_CURVE_STEPS = 300


class Repeat(msgspec.Struct):
    run_id: str
    repeat: int
    covered: int
    flaky: int | None
    """Branches that differed in the flake check, if there was one."""
    cores: int | None
    resources: dict[str, Any] | None
    curve: list[tuple[float, int]]
    """Seconds and branches, at each change."""


class System(msgspec.Struct):
    label: str
    tool: dict[str, Any]
    budget_s: int
    n: int
    complete: bool
    """With too few campaigns it is in no pair."""
    median: float
    min: int
    max: int
    total: int
    median_percent: float
    repeats: list[Repeat]


class Pair(msgspec.Struct):
    a: str
    b: str
    a12: float
    u: float
    p: float
    """Two-sided, and with no correction for the number of pairs."""
    exact: bool
    only_a: int
    only_b: int
    shared: int


class Comparison(msgspec.Struct, kw_only=True):
    """Of one version of one program, on one track."""

    program: str
    program_version: str
    source_sha256: str
    track: str
    profile: str
    clock: str
    branch_total: int
    measure: str = "gcov branches"
    specification: str = SPECIFICATION
    systems: list[System]
    pairs: list[Pair]
    left_out: dict[str, str]
    notes: list[str]


class Exclusive(msgspec.Struct):
    program: str
    track: str
    label: str
    repeats: int
    against: list[str]
    branches: list[str]


def compare_replays(store: Store, run_ids: Iterable[str]) -> list[Comparison]:
    """Set tools against each other, apart for each program and track."""
    return [_comparison(lineup) for lineup in lineups(store, run_ids)]


def exclusive_branches(store: Store, run_ids: Iterable[str], *, by_repeat: bool = False) -> list[Exclusive]:
    """What each tool, over all its repeats, reached and no other did. With `by_repeat`, the same for each campaign."""
    found = []
    for lineup in lineups(store, run_ids):
        if by_repeat:
            each = {f"{label}, repeat {one.repeat}": [one] for label, ones in lineup.systems.items() for one in ones}
            lineup = lineup._replace(systems=each)
        unions, (program, _, _, track, *_) = lineup.unions(), lineup.conditions
        reached_by = Counter(branch for union in unions.values() for branch in union)
        for label, union in unions.items():
            alone = sorted(branch for branch in union if reached_by[branch] == 1)
            others = [other for other in unions if other != label]
            found.append(Exclusive(program, track, label, len(lineup.systems[label]), others, alone))
    return found


def _comparison(lineup: Lineup) -> Comparison:
    systems = [_system(label, replays) for label, replays in lineup.systems.items()]
    complete = [system for system in systems if system.complete]
    pairs = []
    for a, b in combinations(complete, 2):
        test = rank_test(*([repeat.covered for repeat in system.repeats] for system in (a, b)))
        ours, theirs = (
            lineup._replace(systems={one.label: lineup.systems[one.label] for one in (a, b)}).unions().values()
        )
        pairs.append(Pair(a.label, b.label, *test, len(ours - theirs), len(theirs - ours), len(ours & theirs)))
    notes = []
    if len({system.budget_s for system in systems}) > 1:
        notes.append("The budgets differ.")
    if len(lineup.common_universe) != lineup.conditions.branch_total:
        notes.append("The builds differ in some keys. A pair's overlap counts only the branches that both have.")
    if pairs and any(system.n == REPEATS_MIN for system in complete):
        notes.append("Between results of three repeats p is 0.1 at least, so it supports no claim either way.")
    return Comparison(
        **lineup.conditions._asdict(), systems=systems, pairs=pairs, left_out=lineup.left_out, notes=notes
    )


def _system(label: str, replays: list[Measurement]) -> System:
    covered, first = [one.branch_covered for one in replays], replays[0]
    percent = median(100 * one.branch_covered / one.branch_total for one in replays)
    figures = (median(covered), min(covered), max(covered), first.branch_total, round(percent, 2))
    return System(
        label,
        first.tool,
        first.budget_s,
        len(covered),
        len(covered) >= REPEATS_MIN,
        *figures,
        list(map(_repeat, replays)),
    )


def _repeat(one: Measurement) -> Repeat:
    points = one.timeline(one.budget_s / _CURVE_STEPS)
    curve = [
        (point.t_s, point.covered)
        for place, point in enumerate(points)
        if not place or point.covered != points[place - 1].covered
    ]
    flaky, tool = one.flaky, one.given.tool
    differing = None if flaky is None else sum(map(len, flaky))
    return Repeat(
        one.run_id, one.repeat, one.branch_covered, differing, tool["budget"].get("cores"), tool.get("resources"), curve
    )
