"""One campaign: its figures, its scenario grid and its violations."""

from collections import Counter, defaultdict
from typing import NamedTuple

from rich.text import Text

from tracestore import Selection, Violation, engine
from tracestore.cli.reports.data import summary_members
from tracestore.cli.reports.differences import edit_lines
from tracestore.cli.reports.files import file_difference_lines
from tracestore.cli.viewer.site import Asked, Page, Site
from tracestore.engine.analysis.summary.figures import Flaky, summary_of
from tracestore.engine.verdicts.outcomes import BY_EXPECTATIONS, Judgement, Outcome

_PARTINGS_MAX = 3

_TRIALS = """
    SELECT coalesce(any_value(scenario_id), left(any_value(scenario), 10)), agent, min(seed),
        list(run_id ORDER BY trial, logged_at, run_id)
    FROM trials LEFT JOIN (SELECT run_id, seed FROM runs WHERE origin = 'campaign') USING (run_id)
    GROUP BY campaign, agent, copy, scenario
    ORDER BY try_cast(any_value(scenario_id) AS BIGINT), 3, 1, 2, 4"""


class Trials(NamedTuple):
    scenario: str | None
    agent: str | None
    passed: int
    runs: dict[str, Outcome]
    seed: int | None
    """Of a generated scenario, whose id is only a digest."""


def page(site: Site, asked: Asked) -> Page:
    name, judgement = asked.get("campaign"), Judgement(site.store, site.select(asked), site.spec.invariants)
    judged, summary, checked = judgement.outcomes, summary_of(judgement), judgement.checked
    # Scoring reads every run again, so it waits for a sign that there is something to score.
    may_be_scored = site.suite or any(one.passed is None or one.basis == BY_EXPECTATIONS for one in judged.values())
    scored = engine.score(site.store, site.suite, judgement.selection).scenarios if may_be_scored else []
    grid = _grid(judgement.selection, judged)
    paging = site.paging(asked, len(grid), 120)
    agents = defaultdict[str | None, Counter[bool | None]](Counter)
    for one in sorted(grid, key=lambda one: one.agent or ""):
        agents[one.agent].update(outcome.passed for outcome in one.runs.values())
    # A few scenarios with more trials than the rest should not set the headline.
    ks = [k for k, count in summary.pass_hat_k_scenarios.items() if k != "1" and 2 * count >= summary.scenarios]
    data = {
        "k": ks[-1] if ks else None,
        "agents": agents,
        "broken": _broken(checked),
        "partings": [(one, _parting(site, one)) for one in summary.flaky[:_PARTINGS_MAX]],
        "campaign": name,
        "summary": summary,
        "checked": checked,
        "scored": scored,
        "grid": paging.of(grid),
        "paging": paging,
        "has_agents": len(agents) > 1,
    }
    facts: dict[str, object] = {"campaign": name, "summary": summary_members(summary), "scenarios": scored}
    facts |= {"violations": checked.violations, "unknown": checked.unknown}
    selection = {"campaign": name, "agent": asked.get("agent")}
    commands = [site.command("summary", judges=True, **selection)]
    commands += [site.command("check", judges=True, **selection)] * bool(checked.violations)
    commands += [site.command("score", judges=False, suite=site.suite, **selection)] * bool(scored)
    command = "\n".join(commands)
    return Page("campaign", name or "All runs", command, data, lambda: facts, is_live=True)


def _broken(checked: engine.CheckReport) -> list[tuple[Violation, int]]:
    """The first violation of each invariant and how many runs break it, the commonest first."""
    by_name = defaultdict(list)
    for one in checked.violations:
        by_name[one.invariant].append(one)
    broken = [(own[0], len({one.run_id for one in own})) for own in by_name.values()]
    return sorted(broken, key=lambda one: -one[1])


def _parting(site: Site, flaky: Flaky) -> list[Text]:
    """Where a pass and a failure first act differently, or else first speak differently."""
    a, b = site.store.trace(flaky.passing_run), site.store.trace(flaky.failing_run)
    found = engine.diff(a, b, volatile=site.spec.volatile)
    if edit := found.first_action or found.first:
        return list(edit_lines("First difference" + " in action" * edit.is_action, edit, False))
    if found.differs:
        return list(file_difference_lines(found, full=False))
    if found.unknown:
        return [Text(f"No difference was seen, but the log may not show every one. {found.unknown[0]}.")]
    return [Text("The runs are identical, so the difference is in how they were judged.")]


def _grid(selection: Selection, judged: dict[str, Outcome]) -> list[Trials]:
    """The lowest pass rate first."""
    grid = [
        Trials(scenario, agent, sum(bool(judged[run].passed) for run in runs), {run: judged[run] for run in runs}, seed)
        for scenario, agent, seed, runs in selection.sql(_TRIALS)
    ]
    return sorted(grid, key=lambda one: one.passed / len(one.runs))
