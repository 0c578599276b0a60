"""How fast directed and random search close coverage, over several base seeds."""

from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

import msgspec

from tracestore.arguments import StrPath
from tracestore.engine.campaigns.campaign import new_name, run_campaign
from tracestore.engine.campaigns.target import Target
from tracestore.errors import InputError
from tracestore.store import Store

# Random campaigns on adjacent base seeds would share nearly all their scenarios.
SEED_SPACING = 10_000


class Series(msgspec.Struct):
    """How one kind of search did, with a campaign for each base seed."""

    campaigns: list[str] = []
    hits: list[list[int]] = []
    """For each seed, the bins hit after each scenario. It ends at closure."""
    closed_after: list[int | None] = []
    median_to_close: float | None = None
    """None when half the seeds or more never closed."""


class Curve(msgspec.Struct):
    agent: str
    total: int
    directed: Series
    random: Series
    runs: int = 0
    resumed: int = 0
    """How many of the runs were reused from the log."""


def curve(
    store: Store,
    target: StrPath,
    command: Sequence[str] = (),
    *,
    agent: str | None = None,
    seeds: int = 10,
    scenarios: int = 100,
    seed: int = 0,
    campaign: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    **options: Any,
) -> Curve:
    """Run two campaigns for each base seed, until closure or `scenarios`. `options` are those of `run_campaign`."""
    if not (agent or command) and len(names := list(Target(str(target), options.get("spec")).agents())) > 1:
        raise InputError(f"choose an agent with --agent: {', '.join(names)}")
    if seeds < 1:
        raise InputError("a curve needs at least one seed")
    found, name = Curve("", 0, Series(), Series()), campaign or new_name(target)
    spacing = SEED_SPACING * -(-scenarios // SEED_SPACING)
    for number in range(seeds):
        progress(number, seeds)
        for label, series in (("directed", found.directed), ("random", found.random)):
            base = seed + number * spacing
            report = run_campaign(
                store,
                target,
                command,
                agents=[agent] if agent else (),
                scenarios=scenarios,
                seed=base,
                coverage_directed=label == "directed",
                until_closed=True,
                campaign=f"{name}-{label}-{base}",
                **options,
            )
            found.runs, found.resumed = found.runs + report.runs, found.resumed + report.resumed
            hit: set[int] = set()
            series.campaigns.append(report.campaign)
            series.closed_after.append(report.agents[0].closed_after)
            series.hits.append([])
            for trials in report.scenarios():
                hit.update(*(assessment.bins for assessment in trials))
                series.hits[-1].append(len(hit))
            found.agent, found.total = report.agents[0].agent, report.agents[0].coverage.total
    for series in (found.directed, found.random):
        middle = median(count or float("inf") for count in series.closed_after)
        series.median_to_close = middle if middle <= scenarios else None
    return found
