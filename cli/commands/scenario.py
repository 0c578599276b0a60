import click

from tracestore import engine
from tracestore.cli.options.common import json_option, open_store, store_option
from tracestore.cli.reports.data import print_json
from tracestore.cli.reports.text import short
from tracestore.cli.status import Status


@click.command("scenario")
@click.argument("run")
@json_option
@store_option
def command(run: str, as_json: bool) -> Status:
    """Print a scored scenario in YAML, with a run's turns, its tools' answers, and a guess at what to expect.

    \b
    Example:
      tracestore scenario last > refund.yaml
    """
    from tracestore.engine.support.data_files import to_yaml

    scenario = engine.scenario_from(trace := open_store().trace(run))
    if as_json:
        print_json(scenario)
    else:
        click.echo(f"# From the run {short(trace.id)}. Change what it expects to what a right run must do.")
        click.echo(to_yaml(scenario), nl=False)
    return Status.FINE
