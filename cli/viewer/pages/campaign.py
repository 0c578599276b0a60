"""One campaign, or all runs: the figures, the rules and the scenarios. Whatever costs more to show has its own tab."""

from functools import partial

from tracestore.cli.reports.criteria import criteria_text
from tracestore.cli.reports.data import summary_members
from tracestore.cli.reports.overview import interval_text, overview_document, pass_hat_k_chart, verdicts
from tracestore.cli.reports.summary import pass_hat_k_table
from tracestore.cli.reports.violations import every_violation
from tracestore.cli.viewer import annex
from tracestore.cli.viewer.site import Asked, Page, Site
from tracestore.engine.analysis.overview import GridRow, Overview
from tracestore.engine.verdicts.criteria import criteria
from tracestore.engine.verdicts.verdict import Verdict

_SCENARIOS_PER_PAGE, _SQUARES_MAX = 120, 60


def page(site: Site, asked: Asked) -> Page:
    name, agent = asked.get("campaign"), asked.get("agent")
    overview = Overview(site.store, site.select(asked), site.rules)
    checked, scores, estimates = overview.checked, overview.scores, overview.pass_hat_k
    commands = [site.command("summary", judges=True, campaign=name, agent=agent)]
    if checked.violations:
        commands.append(site.check_command(campaign=name, agent=agent))
    if scores:
        commands.append(site.command("score", suite=site.named.suite, campaign=name, agent=agent))
    data = {
        "campaign": name,
        "overview": overview,
        "interval_text": interval_text,
        "passed_by": criteria_text(criteria(one for one in overview.judgement.verdicts.values() if one.passed)),
        "reliability": [pass_hat_k_chart(estimates), pass_hat_k_table(estimates)] if len(estimates) > 1 else [],
        "verdicts": verdicts(overview, name, agent),
        "paging": site.paging(asked, len(overview.grid), _SCENARIOS_PER_PAGE),
        "squares_of": partial(_squares, count_max=None if site.is_report else _SQUARES_MAX),
        "violations": every_violation(checked),
        "limits": annex.LIMITS,
    }
    return Page(
        "campaign",
        name or "All runs",
        "\n".join(commands),
        data,
        members=lambda: {
            "campaign": name,
            "summary": summary_members(overview.summary),
            "scenarios": scores.scenarios if scores else [],
            "violations": checked.violations,
            "unknown": checked.unknown,
        },
        document=lambda: overview_document(overview, name),
        annex=lambda: annex.of_campaign(site, asked, overview),
        is_live=True,
    )


def _squares(row: GridRow, count_max: int | None) -> list[Verdict]:
    """Its trials in order. If they are too many, the failed and the unknown go before the rest."""
    trials = list(row.outcomes.values())
    if count_max is None or len(trials) <= count_max:
        return trials
    return sorted(trials, key=lambda one: (False, None, True).index(one.passed))[:count_max]
