import click

from tracestore.cli.options.common import json_option, open_store, store_option
from tracestore.cli.reports.data import print_json
from tracestore.cli.reports.text import short
from tracestore.cli.status import Status


@click.command("label")
@click.argument("run")
@click.argument("verdict", type=click.Choice(["pass", "fail"]))
@click.option("--by", metavar="NAME", help="Who judged it.")
@click.option("--note", metavar="TEXT", help="Why.")
@json_option
@store_option
def command(run: str, verdict: str, by: str | None, note: str | None, as_json: bool) -> Status:
    """Mark a run as passed or failed. The latest label outranks its scores and invariants in `summary` and `diff`.

    \b
    Example:
      tracestore label last fail --note "refunded the wrong order"
    """
    run_id = open_store().label(run, verdict == "pass", by=by, note=note)
    if as_json:
        print_json({"run_id": run_id, "label": verdict})
    else:
        click.echo(f"Labelled {short(run_id)} as {verdict}.")
    return Status.FINE
