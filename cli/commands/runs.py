import click

from tracestore import Selection, Store
from tracestore.cli.options.common import (
    csv_option,
    json_option,
    one_format,
)
from tracestore.cli.options.selection import selects_runs
from tracestore.cli.reports.data import print_rows_csv, print_rows_json
from tracestore.cli.reports.text import fold, short
from tracestore.cli.status import Status, verdict
from tracestore.engine.analysis.listings import overview, run_rows

_TABLE_ROWS = 40


@click.command("runs")
@selects_runs()
@click.option(
    "--limit", type=click.IntRange(min=1), help=f"Only the newest so many. Default: {_TABLE_ROWS} in a table, else all."
)
@json_option
@csv_option
def command(store: Store, selection: Selection, limit: int | None, as_json: bool, as_csv: bool) -> Status:
    """List runs, oldest first. RUN is an id, a unique prefix of one, or `last`.

    \b
    Examples:
      tracestore runs --where "terminal_reason <> 'completed'"
      tracestore runs --campaign nightly --outcome failed
    """
    one_format(as_json, as_csv)
    if as_json or as_csv:
        rows = run_rows(selection.last(limit) if limit else selection)
        (print_rows_json if as_json else print_rows_csv)(rows)
    elif selection:
        shown = selection.last(limit or _TABLE_ROWS)
        _print_table(shown)
        if len(shown) < len(selection):
            click.echo(f"These are the newest {len(shown):,} of {len(selection):,} runs. --limit shows more.", err=True)
    return verdict(unknown=not selection)


def _print_table(selection: Selection) -> None:
    from tracestore.cli.reports.terminal import table

    result = overview(selection)
    columns = dict(zip(result.columns, zip(*result, strict=True), strict=True))
    columns["run"] = tuple(map(short, columns["run"]))
    filled = {name: cells for name, cells in columns.items() if any(cell is not None for cell in cells)}
    rows = [
        [
            "-" if cell is None else fold(str(cell), None if name == "scores" else 30)
            for name, cell in zip(filled, row, strict=True)
        ]
        for row in zip(*filled.values(), strict=True)
    ]
    table(
        list(filled),
        rows,
        numeric=[place for place, name in enumerate(filled) if name in ("trial", "tools", "model", "tokens")],
    )
