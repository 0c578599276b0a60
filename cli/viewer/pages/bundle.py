"""A test bundle's replay: coverage over time."""

from markupsafe import Markup

from tracestore import engine
from tracestore.cli.reports.chart import Line, band_chart
from tracestore.cli.reports.text import short
from tracestore.cli.viewer.site import Page, Site

_CHART_STEPS, _TABLE_STEPS = 200, 20


def page(site: Site, run_id: str) -> Page:
    measured = engine.read_measurement(site.store, run_id)
    step_s, interval_s = (max(measured.budget_s / steps, 0.05) for steps in (_CHART_STEPS, _TABLE_STEPS))
    line = Line("covered", [[point.covered for point in measured.timeline(step_s) if point.t_s]])
    chart = band_chart("Coverage over time", "seconds", "branches", measured.branch_total, [line], x_step=step_s)
    points = measured.timeline(interval_s)
    facts = {"run_id": run_id, "branch_total": measured.branch_total, "branch_covered": measured.branch_covered}
    facts |= {"status_counts": dict(measured.status_counts), "timeline": [point._asdict() for point in points]}
    facts["warnings"] = measured.warnings
    subject = f"{measured.tool['name']} on {measured.program}, {measured.track} track, repeat {measured.repeat}"
    command = site.command("bundle", "timeline", run_id, interval=str(interval_s))
    data = {"measured": measured, "subject": subject, "chart": Markup(chart), "points": points}
    return Page("bundle", f"Bundle replay {short(run_id)}", command, data, lambda: facts)
