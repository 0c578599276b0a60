"""Failures, grouped by cause."""

import shlex
from collections import Counter

from tracestore.cli.reports.suggestions import command_line
from tracestore.cli.reports.terminal import say, suggest, table
from tracestore.cli.reports.text import counted, fold, inert, short
from tracestore.engine import CauseGroup, Diagnosis, TriageReport
from tracestore.engine.analysis.diagnosis.causes import UNKNOWN

_SHOWN_MAX = 3


def print_triage(report: TriageReport, *, full: bool) -> None:
    if report.groups:
        rows = [[fold(group.category, 60), f"{len(group.findings):,}", f"{group.cost:,}"] for group in report.groups]
        table(["cause", "failures", "cost"], rows, numeric=[1, 2])
        say()
    for group in report.groups:
        _print_group(group, full)
    for reason, runs in Counter(report.invalid.values()).most_common(None if full else _SHOWN_MAX):
        say((f"{counted(runs, 'run')} could not be judged", "yellow"), f": {fold(reason, 300)}")
    invalid = f", and {len(report.invalid):,} INVALID" * bool(report.invalid)
    style = "bold red" if report.failed else "bold yellow" if report.invalid else "bold green"
    say((f"{report.failed:,} of {counted(report.runs, 'run')} failed{invalid}.", style))
    if report.groups:
        suggest(command_line("show", short(report.groups[0].findings[0].run_id)))


def _print_group(group: CauseGroup, full: bool) -> None:
    say((fold(group.category, 60), "bold yellow" if group.category == UNKNOWN else "bold red"))
    shown = group.findings if full else _examples(group)
    for finding in shown:
        _print_finding(finding)
    if hidden := len(group.findings) - len(shown):
        say((f"  … and {hidden:,} more, which --full lists.", "dim"))
    if fix := shown[0].cause.fix:
        say(("  fix: ", "green"), fold(fix, 300))
    if proposal := shown[0].proposal:
        say((f"  try, in the {fold(str(proposal.target), 80)}: ", "green"), fold(str(proposal.change), 600))
        words = list(map(str, proposal.command))
        line = command_line(*words[1:]) if words[0] == "tracestore" else shlex.join(words)
        say(("  then: ", "green"), (inert(line), "cyan"))
    say()


def _examples(group: CauseGroup) -> list[Diagnosis]:
    """Repeats of one scenario would crowd the others out."""
    firsts: dict[str, Diagnosis] = {}
    for finding in group.findings:
        firsts.setdefault(finding.scenario or finding.run_id, finding)
    return list(firsts.values())[:_SHOWN_MAX]


def _print_finding(finding: Diagnosis) -> None:
    cause = finding.cause
    facts = [f"scenario {fold(finding.scenario, 60)}"] if finding.scenario else []
    facts += [f"event {cause.seq}"] if cause.seq is not None else []
    facts += [f"confidence {cause.confidence:.2f}"] if cause.category != UNKNOWN else []
    facts += [f"also fits {', '.join(fold(one.category, 60) for one in finding.also)}"] if finding.also else []
    say("  ", (short(finding.run_id), "cyan"), "  ", (", ".join(facts), "dim"))
    say(f"    {fold(cause.evidence, 400)}")
