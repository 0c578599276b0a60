"""A list of runs: searched, filtered and sorted. Only those on the page are judged, unless the address needs more."""

from typing import Any

from tracestore import InputError, QueryError
from tracestore.cli.reports.hits import around
from tracestore.cli.reports.listings import dollars
from tracestore.cli.viewer.run_filter import RunFilter
from tracestore.cli.viewer.site import Asked, Page, Site, list_parameters
from tracestore.engine.analysis import run_list
from tracestore.engine.analysis.listings import size_of
from tracestore.engine.verdicts.judgement import Judgement
from tracestore.engine.verdicts.verdict import WORDS, Verdict
from tracestore.index.catalog import DEFAULT_ORIGINS, ORIGINS
from tracestore.index.search import METADATA

_RUNS_PER_PAGE = 50
_HITS_PER_RUN, _HITS_OF_ONE_RUN = 3, 200
_JUDGED_UNASKED_EVENTS_MAX = 50_000


def page(site: Site, asked: Asked) -> Page:
    filters, wanted, error = list_parameters(asked), RunFilter(site, asked), None
    try:
        if by_reason := _by_reason_instead(site, filters, wanted):
            filters, wanted = by_reason, RunFilter(site, by_reason)
        selection, ordered = wanted.selection, wanted.in_order()
    except InputError as refusal:  # The form stays, so that it can be put right.
        selection, ordered, error = site.store.selected([]), [], refusal
    paging = site.paging(asked, len(ordered), _RUNS_PER_PAGE)
    shown = site.store.selected(paging.of(ordered))
    rows, verdicts = run_list.listed_rows(shown), Judgement(site.store, shown, site.rules).verdicts
    for row in rows:
        row["verdict"] = _telling(row, verdicts[row["run"]], site)
    hits_max = _HITS_OF_ONE_RUN if len(ordered) == 1 else _HITS_PER_RUN
    search = wanted.search and wanted.search.narrowed(wanted.hit_counts.roles) if rows else None
    data = {
        "rows": rows,
        "filled": {name for row in rows for name, cell in row.items() if cell is not None},
        "paging": paging,
        "totals": run_list.totals(selection),
        "hits": run_list.first_hits(shown, search, hits_max) if search else {},
        "hit_counts": {run_id: wanted.hit_counts.by_run[run_id] for run_id in ordered} if search else {},
        "error": error and str(error),
        "filters": filters,
        "suggestions": run_list.suggestions(site.store),
        "outcomes": WORDS.values(),
        "origins": [*ORIGINS[len(DEFAULT_ORIGINS) :], "all"],
        "metadata": METADATA,
        "around": around,
        "dollars": dollars,
    }
    status = 200 if error is None or isinstance(error, QueryError) else 400
    return Page("runs", "Runs", wanted.command(), data, is_live=error is None, status=status, run_list=filters)


def _by_reason_instead(site: Site, filters: dict[str, str], wanted: RunFilter) -> dict[str, str] | None:
    """The filters that find the text in verdicts' reasons, if it is there alone. A large store is not judged for it."""
    if not (search := wanted.search) or not search.metadata or search.regex or "reason" in filters or wanted.selection:
        return None
    others = {name: value for name, value in filters.items() if name != "text"} | {"reason": search.text}
    is_small = size_of(site.store).events <= _JUDGED_UNASKED_EVENTS_MAX
    return others if is_small and RunFilter(site, others).selection else None


def _telling(row: dict[str, Any], verdict: Verdict, site: Site) -> Verdict | None:
    """The verdict, unless it is unknown only because the run has no agent, is under way, or never ends."""
    is_open = row["ending"] == "running" or (row["is_session"] and row["ending"] is None and not site.named.words)
    return None if verdict.passed is None and (is_open or row["origin"] == "bundle") else verdict
