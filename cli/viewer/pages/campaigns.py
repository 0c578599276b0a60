"""Every campaign, with the pass rates of the newest."""

from tracestore.cli.reports.overview import failure_count, pass_rate
from tracestore.cli.viewer.site import Asked, Page, Site
from tracestore.engine.analysis.overview import CAMPAIGNS, newest_tallies
from tracestore.engine.exchange.export.rows import row_objects
from tracestore.index.catalog import DEFAULT_ORIGINS

_ROWS_PER_PAGE = 100


def page(site: Site, asked: Asked) -> Page:
    rows = sorted(row_objects(site.store.sql(CAMPAIGNS)), key=lambda row: row["origin"] not in DEFAULT_ORIGINS)
    paging = site.paging(asked, len(rows), _ROWS_PER_PAGE)
    data = {
        "rows": paging.of(rows),
        "paging": paging,
        "tallies": newest_tallies(site.store, site.rules),
        "usual": DEFAULT_ORIGINS,
        "pass_rate": pass_rate,
        "failure_count": failure_count,
    }
    commands = [site.command("summary", by="campaign", judges=True), site.command("sql", CAMPAIGNS)]
    return Page("campaigns", "Campaigns", "\n".join(commands), data, is_live=True)
