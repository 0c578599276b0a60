"""Scenarios' verdicts."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from tracestore.cli.reports.junit import Case
from tracestore.cli.reports.suggestions import command_line
from tracestore.cli.reports.terminal import Part, say, suggest, table
from tracestore.cli.reports.text import counted, exact, fold, inert, short
from tracestore.cli.status import NOTHING_SCORED
from tracestore.engine import RunScore, ScenarioScore, ScoreReport
from tracestore.engine.verdicts.expectations.layers import FAIL, INVALID, PASS, PASS_WITH_VARIANCE
from tracestore.engine.verdicts.expectations.scenario_scores import Rate
from tracestore.engine.verdicts.findings import LAYERS

STYLES = {PASS: "green", PASS_WITH_VARIANCE: "cyan", FAIL: "bold red", INVALID: "yellow"}

_REASONS_MAX = 20


def print_scores(report: ScoreReport, suite: str | None) -> None:
    if not report.scenarios:
        say((f"This is not a pass: {NOTHING_SCORED}.", "bold yellow"))
        return
    for title, scenarios in _groups(report).items():
        say((fold(title, 200), "bold"))
        layers = [layer for layer in LAYERS if any(layer in one.layers for one in scenarios)]
        header = ["scenario", "verdict", "passed", "95% interval", *layers, "risk"]
        table(header, [_row(one, layers) for one in scenarios], numeric=[2, *range(4, len(header))])
        say()
    _print_reasons(report)
    counts = Counter(one.verdict for one in report.scenarios)
    verdicts = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in STYLES if counts[verdict])
    style = "bold red" if report.failed else "bold green" if report.ok else "bold yellow"
    say((f"{verdicts}, in {counted(report.runs, 'run')}." + f" Risk {report.risk:,.1f}." * bool(report.risk), style))
    if report.failed:
        campaigns = {one.campaign for one in report.failed}
        chosen = ["--campaign", campaign] if len(campaigns) == 1 and (campaign := campaigns.pop()) else []
        suggest(command_line("triage", *chosen, *(["--suite", suite] if suite else [])))


def _groups(report: ScoreReport) -> dict[str, list[ScenarioScore]]:
    groups = defaultdict(list)
    for one in report.scenarios:
        names = [f"{what} {name}" for what, name in (("campaign", one.campaign), ("agent", one.agent)) if name]
        groups[", ".join(names) or ("runs" if one.runs else "not run")].append(one)
    return groups


def _row(one: ScenarioScore, layers: list[str]) -> list[Part]:
    interval = "{:.0%} to {:.0%}".format(*one.passes.interval) if one.passes.interval else "-"
    rates = [_rate(one.layers.get(layer)) for layer in layers]
    verdict = (one.verdict, STYLES[one.verdict])
    return [fold(one.name, 60), verdict, _rate(one.passes), interval, *rates, f"{one.risk:.1f}" if one.risk else ""]


def _rate(rate: Rate | None) -> Part:
    if rate is None or not rate.judged:
        return ("-", "dim") if rate is None else ("?", "yellow")
    return f"{rate.passed}/{rate.judged}", "red" if rate.passed < rate.judged else ""


def _example(one: ScenarioScore) -> RunScore | None:
    return next((run for run in one.runs if run.reason == one.reason), None)


def _print_reasons(report: ScoreReport) -> None:
    """The costliest first. Those that are INVALID for one reason, such as a dead endpoint, share a line."""
    by_reason = defaultdict[tuple[str, str, int], list[ScenarioScore]](list)
    for place, one in enumerate(sorted(report.scenarios, key=lambda one: -one.risk)):
        if one.reason:
            by_reason[one.verdict, one.reason, -1 if one.verdict == INVALID else place].append(one)
    for (verdict, reason, _), (first, *others) in list(by_reason.items())[:_REASONS_MAX]:
        name = fold(first.name, 60) + f" and {len(others):,} more" * bool(others)
        run = _example(first)
        look = f"  {inert(command_line('show', short(run.run_id)))}" if run else ""
        say((name, STYLES[verdict]), f": {fold(reason, 300)}", (look, "dim"))
        for cell in first.cells:
            settings = ", ".join(f"{name} {exact(value)}" for name, value in cell.sampling.items())
            say(f"    {inert(settings)}: ", _rate(cell.passes))
    if len(by_reason) > _REASONS_MAX:
        say((f"… and {len(by_reason) - _REASONS_MAX:,} more reasons, which --json lists.", "dim"))
    notes = list(_notes(report))
    for note in notes:
        say((note, "yellow"))
    if by_reason or notes:
        say()


def _notes(report: ScoreReport) -> Iterator[str]:
    ungated = [
        (one, miss) for one in report.scenarios for run in one.runs if run.verdict == PASS for miss in run.misses[:1]
    ]
    for one, miss in ungated[:1]:
        example = f"{fold(one.name, 60)}: {fold(miss.detail, 200)}"
        yield f"{counted(len(ungated), 'run')} passed but failed a layer outside the `gate`, as in {example}"
    if claimed := sum(run.evidence == "transcript" for one in report.scenarios for run in one.runs):
        yield f"Nothing witnessed the tool calls of {counted(claimed, 'run')}, so their transcripts were believed."
    if hidden := sum(one.invalid for one in report.failed):
        yield f"{counted(hidden, 'run')} of the failed scenarios did not count, being INVALID."
    if report.unmatched:
        yield f"No scenario applies to {counted(report.unmatched, 'selected run')}."
    if report.judge_calls:
        yield f"The judge was asked {counted(report.judge_calls, 'time')}. Its answers are in the store now."


def junit_suites(report: ScoreReport) -> list[tuple[str, list[Case]]]:
    nothing = [("scenarios", [Case("a scenario is scored", "error", INVALID, NOTHING_SCORED)])]
    return [(title, list(map(_case, scenarios))) for title, scenarios in _groups(report).items()] or nothing


def _case(one: ScenarioScore) -> Case:
    if one.ok:
        return Case(one.name)
    look = f" See: {command_line('show', run.run_id)}" if (run := _example(one)) else ""
    text = f"{one.passes.passed} of {counted(len(one.runs), 'run')} passed.{look}"
    return Case(one.name, "failure" if one.verdict == FAIL else "error", one.verdict, one.reason or "", text)
