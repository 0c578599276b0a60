"""The viewer's pages as one file."""

from tracestore.cli.viewer.html import render
from tracestore.cli.viewer.markdown import markdown
from tracestore.cli.viewer.pages import campaign, compare, coverage, run
from tracestore.cli.viewer.site import Page, Site
from tracestore.engine.exchange.export.rows import json_text
from tracestore.index.rows import CHOSEN, to_json

_EXAMPLES_MAX, _EXAMPLE_EVENTS_MAX = 5, 500


def of_run(site: Site, run_id: str) -> list[Page]:
    return [run.page(site, {"id": run_id})]


def of_campaign(site: Site, name: str | None, base: str | None = None) -> list[Page]:
    if name and base:
        return [compare.page(site, {"base": base, "candidate": name})]
    asked = {"campaign": name} if name else {}
    return [campaign.page(site, asked), coverage.page(site, asked)]


def written(site: Site, pages: list[Page], form: str) -> str:
    if form == "json":
        return json_text({name: value for page in pages for name, value in page.facts().items()}) + "\n"
    return markdown(pages) if form == "markdown" else render(site, pages + _examples(site, pages[0]))


def _examples(site: Site, page: Page) -> list[Page]:
    """A few of a campaign's failed runs, for a reader who does not have the store."""
    if page.template != "campaign":
        return []
    run_ids = [one.run_id for one, _ in page.data["broken"]] + [one.failing_run for one, _ in page.data["partings"]]
    run_ids += [run_id for one in page.data["grid"] for run_id, outcome in one.runs.items() if outcome.passed is False]
    query = f"SELECT run_id FROM runs WHERE {CHOSEN} AND n_events <= {_EXAMPLE_EVENTS_MAX}"
    short = {run_id for (run_id,) in site.store.sql(query, [to_json(run_ids)])}
    chosen = [run_id for run_id in dict.fromkeys(run_ids) if run_id in short]
    return [run.page(site, {"id": run_id}) for run_id in chosen[:_EXAMPLES_MAX]]
