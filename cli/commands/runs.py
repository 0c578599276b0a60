import click

from tracestore import Store
from tracestore.cli.options.common import (
    Names,
    chosen_spec,
    csv_option,
    invariants_option,
    json_option,
    one_format,
    prints_aside,
    selects_runs,
    spec_option,
)
from tracestore.cli.options.filters import OUTCOMES, holding, with_outcome
from tracestore.cli.options.own_rules import note_rules_left_out
from tracestore.cli.reports.data import print_rows_csv, print_rows_json
from tracestore.cli.reports.text import fold, short
from tracestore.cli.status import Status, verdict
from tracestore.index.catalog import DEFAULT_ORIGINS
from tracestore.index.rows import CHOSEN, to_json

_TABLE_ROWS = 40

_TABLE = f"""
    SELECT run_id AS run, strftime(started_at, '%m-%d %H:%M') AS "started UTC", campaign,
        CASE WHEN bool_or(origin NOT IN {DEFAULT_ORIGINS}) OVER () THEN origin END AS origin,
        coalesce(agent, source) AS agent, scenario_id AS scenario, trial, terminal_reason AS ending,
        nullif(lost_events, 0) AS "lost events", n_tool_calls AS tools, n_model_calls AS model,
        input_tokens + output_tokens AS tokens,
        (SELECT string_agg(name || '=' || regexp_replace(value::TEXT, '[.]0$', ''), ' ' ORDER BY name)
            FROM scores WHERE run_id = runs.run_id) AS scores
    FROM runs WHERE {CHOSEN} ORDER BY logged_at, run_id"""


@click.command("runs")
@selects_runs
@click.option(
    "--limit", type=click.IntRange(min=1), help=f"Only the newest so many. Default: {_TABLE_ROWS} in a table, else all."
)
@click.option("--containing", "text", metavar="TEXT", help="Only runs that hold exactly this text, anywhere.")
@click.option("--outcome", type=click.Choice(list(OUTCOMES)), help="Only runs that `summary` counts so.")
@spec_option
@invariants_option
@json_option
@csv_option
def command(
    store: Store,
    run_ids: list[str],
    limit: int | None,
    text: str | None,
    outcome: str | None,
    spec: str | None,
    invariants: Names,
    as_json: bool,
    as_csv: bool,
) -> Status:
    """List runs, oldest first. RUN is an id, a unique prefix of one, or `last`.

    \b
    Example:
      tracestore runs --where "terminal_reason <> 'completed'"
    """
    one_format(as_json, as_csv)
    if invariants and not outcome:
        raise click.UsageError("--invariant decides an outcome. To list the runs that break it, add --outcome failed.")
    run_ids = holding(store, run_ids, text) if text else run_ids
    if outcome:
        note_rules_left_out(store, run_ids, spec, invariants)
        with prints_aside():
            run_ids = with_outcome(store, run_ids, outcome, chosen_spec(spec, invariants))
    shown = run_ids[-(limit or (0 if as_json or as_csv else _TABLE_ROWS)) :]
    if as_json or as_csv:
        rows = store.sql(f"FROM runs WHERE {CHOSEN} ORDER BY logged_at, run_id", [to_json(shown)])
        (print_rows_json if as_json else print_rows_csv)(rows)
    elif shown:
        _print_table(store, shown)
        if len(shown) < len(run_ids):
            click.echo(f"These are the newest {len(shown):,} of {len(run_ids):,} runs. --limit shows more.", err=True)
    return verdict(unknown=not run_ids)


def _print_table(store: Store, run_ids: list[str]) -> None:
    from tracestore.cli.reports.terminal import table

    result = store.sql(_TABLE, [to_json(run_ids)])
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
