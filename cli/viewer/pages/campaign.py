"""One campaign: its figures, its scenario grid and its violations."""

from tracestore.cli.reports.data import summary_members
from tracestore.cli.reports.overview import overview_document, partings, verdicts
from tracestore.cli.reports.summary import tool_figures
from tracestore.cli.reports.violations import every_violation
from tracestore.cli.viewer.site import Asked, Page, Site
from tracestore.engine.analysis.overview import Overview

_SCENARIOS_PER_PAGE = 120
_EXAMPLES_MAX, _EXAMPLE_EVENTS_MAX = 5, 500


def page(site: Site, asked: Asked) -> Page:
    name, agent = asked.get("campaign"), asked.get("agent")
    overview = Overview(site.store, site.select(asked), site.rules)
    summary, checked, scores = overview.summary, overview.checked, overview.scores
    commands = [site.command("summary", judges=True, campaign=name, agent=agent)]
    if checked.violations:
        commands.append(site.check_command(campaign=name, agent=agent))
    if scores:
        commands.append(site.command("score", suite=site.named.suite, campaign=name, agent=agent))
    data = {
        "campaign": name,
        "overview": overview,
        "paging": site.paging(asked, len(overview.grid), _SCENARIOS_PER_PAGE),
        "verdicts": verdicts(overview, name, agent),
        "partings": partings(overview),
        "violations": every_violation(checked),
        "tools": tool_figures(summary),
    }
    members = {
        "campaign": name,
        "summary": summary_members(summary),
        "scenarios": scores.scenarios if scores else [],
        "violations": checked.violations,
        "unknown": checked.unknown,
    }
    return Page(
        "campaign",
        name or "All runs",
        "\n".join(commands),
        data,
        members=lambda: members,
        document=lambda: overview_document(overview, name),
        examples=lambda: overview.failed_examples(_EXAMPLE_EVENTS_MAX)[:_EXAMPLES_MAX],
        is_live=True,
    )
