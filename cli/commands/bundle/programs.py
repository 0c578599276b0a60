import json

import click

from tracestore.cli.options.common import json_option
from tracestore.cli.reports.bundles import programs_table
from tracestore.cli.reports.data import print_json
from tracestore.cli.reports.terminal import print_document
from tracestore.cli.status import Status
from tracestore.engine.bundles.programs.definition import known_programs, named_definition


@click.command("programs")
@click.argument("name", metavar="[ID]", required=False)
@json_option
def command(name: str | None, as_json: bool) -> Status:
    """List the programs whose definitions ship with tracestore, or print the program.json of one.

    \b
    Example:
      tracestore bundle programs libyaml
    """
    if name is not None:
        members = named_definition(name).program.to_json()
        click.echo(json.dumps(members, indent=None if as_json else 2))
    elif as_json:
        print_json([program.to_json() for program in known_programs()])
    else:
        print_document([programs_table(known_programs())])
    return Status.FINE
