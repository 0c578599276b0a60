import sys
from decimal import Decimal
from typing import Any

import click

from tracestore import Result, Store
from tracestore.cli.options.common import (
    Names,
    chosen_spec,
    csv_option,
    invariants_option,
    json_option,
    one_format,
    open_store,
    prints_aside,
    spec_option,
    store_option,
)
from tracestore.cli.reports.data import print_csv, print_json, print_rows_csv, print_rows_json
from tracestore.cli.reports.text import exact, fold
from tracestore.cli.status import Status
from tracestore.engine.exchange.export.rows import cell_text

_CELL_CHARS_MAX = 100


@click.command("sql")
@click.argument("query", required=False)
@click.option("--views", is_flag=True, help="List the views and their columns.")
@click.option("--limit", type=click.IntRange(min=1), default=200, help="Rows in a table. JSON and CSV have them all.")
@click.option("--allow-files", is_flag=True, help="Let the query read your own files, as in FROM 'prices.csv'.")
@spec_option
@invariants_option
@json_option
@csv_option
@store_option
def command(
    query: str | None,
    views: bool,
    limit: int,
    allow_files: bool,
    spec: str | None,
    invariants: Names,
    as_json: bool,
    as_csv: bool,
) -> Status:
    """Run a read-only DuckDB query. With - for QUERY, it is read from standard input.

    \b
    Example:
      tracestore sql "SELECT tool, avg((NOT ok)::INT) AS error_rate FROM tool_calls GROUP BY 1"
    """
    one_format(as_json, as_csv)
    store = open_store()
    if views or query is None:
        _print_views(store, as_json, as_csv)
        return Status.FINE
    if query == "-":
        query = sys.stdin.read().removeprefix("\ufeff")
    if spec is None and not invariants:
        result = store.sql(query, allow_files=allow_files)
    else:
        from tracestore import engine

        with prints_aside():
            rules = chosen_spec(spec, invariants).invariants
            result = engine.sql(store, query, invariants=rules, allow_files=allow_files)
    if as_json or as_csv:
        (print_rows_json if as_json else print_rows_csv)(result)
    else:
        _print_table(result, limit)
    return Status.FINE


def _cell(value: Any) -> str | tuple[str, str]:
    if value is None:
        return "NULL", "dim"
    return exact(value) if isinstance(value, float) else fold(cell_text(value), _CELL_CHARS_MAX)


def _print_table(result: Result, limit: int) -> None:
    from tracestore.cli.reports.terminal import table

    rows = result.fetchmany(limit + 1)
    if result.columns == ["explain_key", "explain_value"]:
        click.echo(fold(rows[0][1], None))
        return
    numeric = {place for row in rows for place, cell in enumerate(row) if type(cell) in (int, float, Decimal)}
    table(result.columns, [list(map(_cell, row)) for row in rows[:limit]], numeric)
    if len(rows) > limit:
        click.echo(f"These are the first {limit:,} rows. --limit shows more, and --json or --csv all.", err=True)
    elif not rows:
        click.echo("No rows.", err=True)


def _print_views(store: Store, as_json: bool, as_csv: bool) -> None:
    views = store.views()
    rows = [{"view": view, "column": name, "type": kind} for view in views for name, kind in views[view].items()]
    if as_json:
        return print_json(rows)
    if as_csv:
        return print_csv(list(rows[0]), [list(row.values()) for row in rows])
    from tracestore.cli.reports.terminal import table

    return table(
        ["view", "columns"],
        [[(view, "bold"), ", ".join(f"{name} {kind}" for name, kind in views[view].items())] for view in views],
    )
