import click

from tracestore import Selection, Store
from tracestore.cli.options.common import (
    csv_option,
    json_option,
    one_format,
    prints_aside,
)
from tracestore.cli.options.rules import Named, rule_options
from tracestore.cli.options.selection import Filters, selects_runs
from tracestore.cli.reports.data import print_rows_csv, print_rows_json
from tracestore.cli.reports.text import inert
from tracestore.cli.status import Status, verdict
from tracestore.engine.analysis.listings import newest, overview, run_rows
from tracestore.engine.analysis.run_list import in_order
from tracestore.engine.verdicts.criteria import criteria
from tracestore.engine.verdicts.judgement import Judgement
from tracestore.traces.stream import BUNDLE

_TABLE_ROWS = 40


def _select(filters: Filters, store: Store) -> Selection:
    """A plain list has test bundles' runs too. They are left out of other commands because they have no agent."""
    if not (filters.runs or filters.uses_rules):
        filters = filters._replace(origins=(*filters.origins, BUNDLE))
    return filters.select(store)


@click.command("runs")
@selects_runs(_select)
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(min=1),
    help=f"List only the newest N runs, or the first N of --sort. Default: {_TABLE_ROWS} in a table, or else all",
)
@click.option(
    "--sort",
    metavar="COLUMN",
    help="Sort by a column, such as cost, tokens, took or verdict. -cost puts the largest first.",
)
@rule_options
@json_option
@csv_option
def command(
    store: Store, selection: Selection, limit: int | None, sort: str | None, named: Named, as_json: bool, as_csv: bool
) -> Status:
    """List runs and their verdicts, oldest first.

    \b
    Examples:
      tracestore runs
      tracestore runs --campaign nightly --outcome failed
      tracestore runs --sort -cost --limit 10
      tracestore runs --where "terminal_reason <> 'completed'"
    """
    one_format(as_json, as_csv)
    is_table = not (as_json or as_csv)
    with prints_aside():
        rules = named.load(selection)
        if sort:
            count_max = limit or (_TABLE_ROWS if is_table else None)
            shown = store.selected(in_order(store, selection, rules, sort)[:count_max])
        elif is_table:
            shown = newest(store, selection, limit or _TABLE_ROWS, every_sub_agent=limit is not None)
        else:
            shown = selection.last(limit) if limit else selection
        judgement = Judgement(store, shown, rules)
        if is_table:
            rows = overview(judgement, has_rules=bool(named.words), is_sorted=bool(sort))
        else:
            rows = run_rows(judgement, is_sorted=bool(sort))
    if not is_table:
        (print_rows_json if as_json else print_rows_csv)(rows)
        return verdict(unknown=not selection)
    if selection:
        from tracestore.cli.reports.criteria import criteria_text
        from tracestore.cli.reports.document import plain
        from tracestore.cli.reports.listings import runs_table
        from tracestore.cli.reports.terminal import print_document

        print_document([runs_table(rows)])
        if shown.sql("SELECT 1 FROM duplicate_calls LIMIT 1").fetchone():
            click.echo("A model call that several runs hold has its tokens and cost in one of them.", err=True)
        if passed_by := criteria(one for one in judgement.verdicts.values() if one.passed):
            click.echo(inert(f"Passes are by {plain(criteria_text(passed_by))}."), err=True)
        if len(shown) < len(selection):
            which = "first" if sort else "newest"
            click.echo(
                f"These are the {which} {len(shown):,} of {len(selection):,} runs. --limit shows more.", err=True
            )
    return verdict(unknown=not selection)
