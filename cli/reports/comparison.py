"""Two campaigns side by side, in the terminal."""

from rich.text import Text

from tracestore.cli.reports import comparison_words as words
from tracestore.cli.reports.suggestions import command_line
from tracestore.cli.reports.terminal import Part, say, say_lines, suggest, table
from tracestore.cli.reports.text import counted, fold, short
from tracestore.engine.analysis.comparison.results import CompareReport, ScenarioChange

_ROWS_MAX = 30
_DIVERGENCES_MAX = 3
_STYLES = {"regressed": "bold red", "worse": "red", "invalid": "yellow", "missing": "yellow", "improved": "green"}


def print_comparison(report: CompareReport, judging: list[str], *, full: bool, is_one_store: bool) -> None:
    say(("baseline   ", "bold"), words.side_text(report.base, fold))
    say(("candidate  ", "bold"), words.side_text(report.candidate, fold))
    _print_scenarios(report.scenarios if full else words.changed(report), full)
    diverging = [(one, one.diff) for one in report.scenarios if one.diff and (full or not report.ok)]
    for one, found in diverging if full else diverging[:_DIVERGENCES_MAX]:
        say("\nScenario ", (fold(one.name, 100), "bold"))
        say_lines(Text.assemble("  ", line) for line in words.divergence_lines(one, found))
    if not full and len(diverging) > _DIVERGENCES_MAX:
        say((f"\n… and {counted(len(diverging) - _DIVERGENCES_MAX, 'more divergence')}, which --full shows.", "dim"))
    if report.paired:
        say()
        table(words.MEASURE_HEADER, words.measure_rows(report), numeric=range(1, len(words.MEASURE_HEADER)))
        say(words.coverage_text(report, fold))
    say()
    for note in words.notes(report, fold):
        say((note, "yellow"))
    say((words.headline(report), "bold red" if report.regression else "bold green" if report.ok else "bold yellow"))
    for _, found in diverging[:1]:
        both = ["diff", short(found.a), short(found.b)]
        suggest(command_line(*both, *judging) if is_one_store else command_line("show", short(found.b)))


def _print_scenarios(scenarios: list[ScenarioChange], full: bool) -> None:
    if not scenarios:
        return
    rows: list[list[Part]] = []
    for one in scenarios if full else scenarios[:_ROWS_MAX]:
        name, change, *rest = words.scenario_row(one, fold)
        rows.append([name, (change, _STYLES.get(change, "")), *rest])
    say()
    table(words.SCENARIO_HEADER, rows, numeric=[4, 5])
    if len(scenarios) > len(rows):
        say((f"… and {len(scenarios) - len(rows):,} more, which --full shows.", "dim"))
