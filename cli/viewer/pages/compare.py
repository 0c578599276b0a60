"""Two campaigns, scenario by scenario."""

from tracestore import InputError, engine
from tracestore.cli.reports import comparison_words as words
from tracestore.cli.viewer.site import Asked, Page, Site


def page(site: Site, asked: Asked) -> Page:
    data = {"campaigns": site.campaigns(), "report": None, "error": None}
    if not asked.keys() >= {"base", "candidate"}:
        return Page("compare", "Compare", site.command("compare", "--help"), data)
    names, agent, base_agent = (asked["base"], asked["candidate"]), asked.get("agent"), asked.get("base_agent")
    command = site.command("compare", *names, agent=agent, base_agent=base_agent, suite=site.suite, judges=True)
    try:
        report = engine.compare(
            site.store, *names, agent=agent, base_agent=base_agent, suite=site.suite, spec=site.spec
        )
    except InputError as error:
        if site.is_report:
            raise
        return Page("compare", "Compare", command, data | {"error": str(error)})
    found = {"report": report, "words": words, "whole": lambda text, chars_max: text}
    return Page("compare", f"{names[1]} against {names[0]}", command, data | found, report.to_json)
