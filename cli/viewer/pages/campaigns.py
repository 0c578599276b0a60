"""Every campaign. Only the newest are judged, so that the first page is quick on any store."""

from collections import Counter

from tracestore.cli.viewer.site import Asked, Page, Site
from tracestore.engine.exchange.export.rows import row_objects
from tracestore.engine.verdicts.outcomes import outcomes
from tracestore.index.catalog import DEFAULT_ORIGINS

_JUDGED_EVENTS_MAX = 50_000

_NEWEST = f"""
    SELECT campaign, origin, list(run_id) FROM runs WHERE origin IN {DEFAULT_ORIGINS}
    GROUP BY 1, 2 HAVING sum(n_events) <= {_JUDGED_EVENTS_MAX}
    QUALIFY sum(sum(n_events)) OVER (ORDER BY max(logged_at) DESC, campaign, origin) <= {_JUDGED_EVENTS_MAX}"""

_QUERY = (
    "SELECT campaign, origin, string_agg(DISTINCT agent, ', ' ORDER BY agent) AS agents, count(*) AS runs, "
    "count(*) FILTER (terminal_reason <> 'completed') AS not_completed, sum(n_tool_calls) AS tool_calls, "
    "sum(input_tokens + output_tokens) AS tokens, strftime(max(logged_at), '%Y-%m-%d %H:%M') AS latest "
    "FROM runs GROUP BY 1, 2 ORDER BY max(logged_at) DESC, 1, 2"
)


def page(site: Site, asked: Asked) -> Page:
    rows = sorted(row_objects(site.store.sql(_QUERY)), key=lambda row: row["origin"] not in DEFAULT_ORIGINS)
    paging = site.paging(asked, len(rows), 100)
    newest = site.store.sql(_NEWEST).fetchall()
    judged = outcomes(site.store, [run for *_, runs in newest for run in runs], site.spec.invariants)
    tallies = {(name, origin): Counter(judged[run].passed for run in runs) for name, origin, runs in newest}
    data = {"rows": paging.of(rows), "paging": paging, "tallies": tallies, "usual": DEFAULT_ORIGINS}
    commands = [site.command("summary", by="campaign", judges=True), site.command("sql", _QUERY)]
    return Page("campaigns", "Campaigns", "\n".join(commands), data, is_live=True)
