"""A campaign's runs as a whole. The viewer's page embeds the parts, and a report in Markdown is all of them."""

from collections.abc import Iterator

from tracestore.cli.reports.differences import parting_lines
from tracestore.cli.reports.document import (
    Document,
    Excerpt,
    Gauge,
    Heading,
    Inline,
    PageButton,
    PageLink,
    Quoted,
    RunLink,
    Table,
)
from tracestore.cli.reports.summary import summary_document
from tracestore.cli.reports.text import counted, percent
from tracestore.cli.reports.violations import every_unjudged_run, every_violation, unjudged_invariants
from tracestore.engine.analysis.overview import Overview, Tally


def overview_document(overview: Overview, campaign: str | None) -> Document:
    yield Heading(["Campaign ", Quoted(campaign)] if campaign else "All runs", is_title=True)
    yield from summary_document(overview.summary)
    yield from verdicts(overview, campaign)
    rows: list[list[Inline]] = [
        [Quoted(row.scenario or "-"), Quoted(row.agent or "-"), f"{row.passed:,}", f"{len(row.outcomes):,}"]
        for row in overview.grid
    ]
    yield Table(["scenario", "agent", "passed", "runs"], rows, numeric=[2, 3], title="Scenarios")
    yield from partings(overview)
    yield from every_violation(overview.checked)
    yield from every_unjudged_run(overview.checked)


def verdicts(overview: Overview, campaign: str | None, agent: str | None = None) -> Document:
    """How each agent, invariant and written scenario fared. Links keep to the `campaign` and the `agent`."""
    if len(overview.agents) > 1:
        yield Table(["agent", "passed", "failed", "runs"], _agent_rows(overview, campaign), numeric=[2, 3])
    if overview.broken:
        yield Table(["violated", "runs", "such as"], _broken_rows(overview, campaign, agent), numeric=[1])
    yield from unjudged_invariants(overview.checked)
    if overview.scores:
        from tracestore.cli.reports.scores import verdict_tables  # It imports pydantic.

        yield from verdict_tables(overview.scores, on_page=True)


def _agent_rows(overview: Overview, campaign: str | None) -> Iterator[list[Inline]]:
    for agent, tally in overview.agents.items():
        own = {"campaign": campaign, "agent": agent}
        failed_runs = own | {"where": None if agent else "agent IS NULL", "outcome": "failed"}
        name = PageLink(Quoted(agent), "campaign", own) if agent else "No agent"
        yield [name, pass_rate(tally), failure_count(tally, failed_runs), f"{tally.total():,}"]


def pass_rate(tally: Tally) -> Inline:
    """The share of the judged runs that passed, and how many could not be judged."""
    judged = tally[True] + tally[False]
    rate: Inline = [Gauge(tally[True], judged), percent(tally[True] / judged), " "] if judged else ""
    return [rate, (f"{tally[None]:,} unknown", "yellow") if tally[None] else ""]


def failure_count(tally: Tally, failed_runs: dict[str, str | None]) -> Inline:
    """How many runs failed, as a link to the list of runs with these filters."""
    return PageLink((f"{tally[False]:,}", "red"), "runs", failed_runs) if tally[False] else "0"


def _broken_rows(overview: Overview, campaign: str | None, agent: str | None) -> Iterator[list[Inline]]:
    for one, runs in overview.broken:
        filters = {"campaign": campaign, "agent": agent, "invariant": one.invariant}
        name = PageLink((Quoted(one.invariant, 60), "bold red"), "runs", filters)
        yield [name, f"{runs:,}", [RunLink(one.run_id, one.seq), " ", Quoted(one.detail, 160)]]


def partings(overview: Overview) -> Document:
    if overview.partings:
        share = f"{len(overview.partings)} of {counted(len(overview.summary.flaky), 'flaky scenario')}"
        yield Heading(["Where a pass and a failure part: ", (share, "dim")])
    for flaky, found in overview.partings:
        caption: Inline = [
            [(Quoted(flaky.scenario_id or flaky.task or "", 100), "bold"), ": "],
            [("A", "bold red"), " ", RunLink(flaky.passing_run), " passed, "],
            [("B", "bold green"), " ", RunLink(flaky.failing_run), " failed "],
            PageButton("Side by side", "diff", {"a": flaky.passing_run, "b": flaky.failing_run}),
        ]
        yield Excerpt(caption, list(parting_lines(found)))
