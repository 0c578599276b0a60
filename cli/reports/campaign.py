"""A campaign's report, on one screen for each agent."""

from collections.abc import Iterator
from itertools import islice

from tracestore.cli.reports.coverage import headline, print_holes, some
from tracestore.cli.reports.junit import Case
from tracestore.cli.reports.scenarios import print_shrunk
from tracestore.cli.reports.suggestions import command_line
from tracestore.cli.reports.terminal import say, suggest
from tracestore.cli.reports.text import counted, fold, inert, short
from tracestore.engine import AgentReport, CampaignReport, Shrunk
from tracestore.engine.campaigns.jobs import Outcome
from tracestore.engine.verdicts.invariants.failure_key import OVER_BUDGET, leading

_CAUSES_MAX = 6
_FLAKY_MAX = 3


def print_campaign(report: CampaignReport, shrunk: list[Shrunk], spec: str) -> None:
    say(("campaign ", "dim"), (inert(report.campaign), "bold"))
    for agent in report.agents:
        _print_agent(agent)
    for one in shrunk:
        say()
        print_shrunk(one)
    failures = [failure for agent in report.agents for failure in agent.failures]
    worst = sorted(failures, key=lambda failure: failure.invariant == OVER_BUDGET)[: not shrunk]
    shrinks = [command_line("shrink", short(failure.run_id)) for failure in worst]
    suggest(*shrinks, command_line("coverage", "--campaign", report.campaign, spec=spec))


def _print_agent(agent: AgentReport) -> None:
    outcome = (f"{agent.failed:,} failed", "bold red") if agent.failed else ("none failed", "bold green")
    resumed = f" {agent.resumed:,} were in the log already, and were not run again." if agent.resumed else ""
    runs = f"{counted(agent.runs, 'run')} of {counted(agent.scenarios, 'scenario')}"
    say("\n", (fold(agent.agent, 60), "bold"), f": {runs}, ", outcome, ".", (resumed, "yellow"))
    say(
        headline(agent.coverage),
        f", closed after {counted(agent.closed_after, 'scenario')}." if agent.closed_after else ".",
    )
    print_holes(agent.coverage)
    if names := [f"{group}:{name}" for group, bins in agent.unreachable.items() for name in bins]:
        say("  These look unreachable: ", some(names))
    for failure in agent.failures[:_CAUSES_MAX]:
        say((f"{failure.runs:>5,} ", "bold"), (fold(failure.invariant, 60), "red"), f"  {fold(failure.detail, 100)}")
        seed = "" if failure.seed is None else f"  # seed {failure.seed}"
        say("      ", (inert(command_line("replay", short(failure.run_id))), "cyan"), (seed, "dim"))
    if len(agent.failures) > _CAUSES_MAX:
        say((f"      … and {len(agent.failures) - _CAUSES_MAX:,} more causes, which --json lists.", "dim"))
    _print_reliability(agent)
    _print_doubts(agent)


def _print_reliability(agent: AgentReport) -> None:
    ks = dict.fromkeys([*list(agent.pass_hat_k)[:1], *list(agent.pass_hat_k)[-1:]])
    figures = [
        "pass^{} {:.2f} ({:.2f} to {:.2f})".format(k, agent.pass_hat_k[k], *agent.pass_hat_k_interval[k]) for k in ks
    ]
    say(", ".join(figures + [counted(agent.flaky_scenarios, "flaky scenario")] * (len(ks) > 1)))
    for flaky in agent.flaky[:_FLAKY_MAX]:
        name = f"scenario {flaky.scenario_id}" if flaky.seed is None else f"seed {flaky.seed}"
        compare = command_line("diff", short(flaky.passing_run), short(flaky.failing_run))
        say(f"      {name} passed {flaky.successes}/{flaky.trials}  ", (inert(compare), "cyan"))


def _print_doubts(agent: AgentReport) -> None:
    if unfired := sum(agent.faults_unfired.values()):
        kinds = some([f"{name} ({count:,})" for name, count in agent.faults_unfired.items()], 50)
        text = f"{unfired:,} of {counted(unfired + agent.faults_fired, 'planned fault')} never fired: {kinds}"
        say((text, "yellow" if agent.is_untouched else "dim"))
    if agent.is_untouched:
        say(("So this is not a pass. Are the agent's tools captured, and named as in the space?", "bold yellow"))
    if agent.unmocked:
        advice = "Mark them with @tracestore.tool to have them mocked."
        say((f"This is not a pass: these tools really ran: {some(agent.unmocked)}. {advice}", "bold yellow"))
    for unknown in agent.unknown[:_CAUSES_MAX]:
        label = f"{fold(unknown.invariant, 60)} could not judge {short(unknown.run_id)}"
        say((label, "yellow"), f": {fold(unknown.reason, 200)}")
    if agent.unjudged:
        say((f"{counted(agent.unjudged, 'run')} could not be judged in full.", "bold yellow"))


def junit_suites(report: CampaignReport) -> Iterator[tuple[str, list[Case]]]:
    """A suite for each agent, and a test for each scenario."""
    scenarios = report.scenarios()
    for agent in report.agents:
        untouched = [Case("faults fire", "error", "unknown", "no planned fault fired")] * agent.is_untouched
        yield agent.agent, [*map(_case, islice(scenarios, agent.scenarios)), *untouched]


def _case(trials: list[Outcome]) -> Case:
    first, seconds = trials[0], sum(outcome.duration_ms or 0 for outcome in trials) / 1000
    name = f"scenario {first.ordinal}" + ("" if first.seed is None else f" (seed {first.seed})")
    if failed := [outcome for outcome in trials if outcome.violations]:
        violation = leading(failed[0].violations)
        advice = f"{len(failed)} of {len(trials)} failed. Replay with: {command_line('replay', violation.run_id)}"
        return Case(name, "failure", violation.invariant, violation.detail, advice, seconds)
    for one in (one for outcome in trials for one in outcome.unknown):
        return Case(name, "error", one.invariant, one.reason, f"run {one.run_id} could not be judged", seconds)
    return Case(name, seconds=seconds)
