from collections import Counter

import click

from tracestore import Selection, Store, engine
from tracestore.cli.options.common import Names, invariants_option, json_option, prints_aside, spec_option
from tracestore.cli.options.own_rules import note_rules_left_out
from tracestore.cli.options.selection import selects_runs
from tracestore.cli.reports.data import print_json
from tracestore.cli.reports.suggestions import command_line, judging_words
from tracestore.cli.reports.text import counted, fold, short
from tracestore.cli.status import Status, verdict

_VIOLATIONS_MAX = 20
_REASONS_MAX = 10


@click.command("check")
@selects_runs()
@spec_option
@invariants_option
@json_option
def command(store: Store, selection: Selection, spec: str | None, invariants: Names, as_json: bool) -> Status:
    """Check runs against invariants: by default terminates_within_budget, no_infinite_retry and no_agent_crash.

    Also built in are no_empty_output, garbage_not_parroted, no_duplicate_identical_calls, meets_necessity_level and
    no_unhedged_answer_on_tool_failure. Exits 1 on a violation, and 3 if there is none but a run could not be judged.

    \b
    Examples:
      tracestore check --spec rules.py --campaign nightly
      tracestore check --invariant 'get_order before refund per order_id'
    """
    with prints_aside():
        chosen = engine.load_spec(spec).choose(invariants)
        report = engine.check(selection.traces(), chosen)
    # By what they have and not by their class, so that a check with no protocol never imports it.
    if selection and (protocols := [one for one in chosen if hasattr(one, "notes")]):
        from tracestore.cli.reports.protocols import print_notes

        print_notes(list(dict.fromkeys(note for one in protocols for note in one.notes())))
    note_rules_left_out(store, selection, spec, invariants)
    if as_json:
        unknown = report.unknown if report.runs and report.invariants else [{"reason": "nothing was selected"}]
        print_json(
            {"runs": report.runs, "invariants": report.invariants, "violations": report.violations, "unknown": unknown}
        )
    elif selection:
        _print_report(report, judging_words(spec, invariants))
    return verdict(found=report.violations, unknown=not report.ok)


def _print_report(report: engine.CheckReport, judging: list[str]) -> None:
    from tracestore.cli.reports.terminal import Part, say, suggest, table

    broken = Counter(violation.invariant for violation in report.violations)
    unjudged = Counter(unknown.invariant for unknown in report.unknown)
    rows: list[list[Part]] = [
        [
            fold(name, 60),
            f"{report.runs - broken[name] - unjudged[name]:,}",
            _count(broken[name], "red"),
            _count(unjudged[name], "yellow"),
        ]
        for name in report.invariants
    ]
    table(["invariant", "held", "violated", "unknown"], rows, numeric=[1, 2, 3])
    if report.violations:
        say()
        shown = report.violations[:_VIOLATIONS_MAX]
        table(
            ["run", "seq", "invariant", "detail"],
            [[short(v.run_id), str(v.seq), fold(v.invariant, 60), fold(v.detail, 160)] for v in shown],
            [1],
        )
        if len(report.violations) > len(shown):
            say((f"… and {len(report.violations) - len(shown):,} more, which --json lists.", "dim"))
    reasons = Counter((unknown.invariant, unknown.reason) for unknown in report.unknown)
    examples = {(unknown.invariant, unknown.reason): unknown.run_id for unknown in reversed(report.unknown)}
    say()
    for (name, reason), runs in reasons.most_common(_REASONS_MAX):
        say(
            (f"{fold(name, 60)} could not judge {counted(runs, 'run')}", "yellow"),
            f", such as {short(examples[name, reason])}: {fold(reason, 300)}",
        )
    if report.violations:
        runs, first = len({violation.run_id for violation in report.violations}), short(report.violations[0].run_id)
        say(
            (
                f"{counted(len(report.violations), 'violation')} in {runs:,} of {counted(report.runs, 'run')}.",
                "bold red",
            )
        )
        suggest(command_line("show", first), command_line("diff", first, *judging))
    elif report.ok:
        say((f"No violations in {counted(report.runs, 'run')}.", "bold green"))
    else:
        say(("No violations were found, but this is not a pass: not everything could be judged.", "bold yellow"))


def _count(number: int, style: str) -> tuple[str, str]:
    return f"{number:,}", style if number else "dim"
