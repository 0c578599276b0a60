"""What the commands on processes share: their options, and saving a process."""

from pathlib import Path
from typing import Any

import click

from tracestore.cli.options.common import Command, prints_aside
from tracestore.cli.reports.data import print_file
from tracestore.limits import SEARCH_STATES_MAX, TERM_STATES_MAX

OPERANDS = """\b
A process is one of:
  FILE.aut, FILE.csp, FILE.csp:NAME or FILE.py:NAME
  'lookup before refund', or CSP such as 'lookup -> refund -> STOP'
  stored runs: CAMPAIGN, campaign:NAME, agent:NAME, run:RUN or where:SQL
  learned:CAMPAIGN, the model that `learn` infers from it"""

states_option = click.option(
    "--max-states",
    metavar="N",
    type=click.IntRange(1),
    help=f"Stop with unknown after this many. Default: {SEARCH_STATES_MAX:,}, and {TERM_STATES_MAX:,} of CSP.",
)
length_option = click.option(
    "--max-trace-length", metavar="N", type=click.IntRange(0), help="Stop with unknown past traces this long."
)
_FORMATS = click.Choice(["csp", "aut", "dot", "mermaid"])


def _projection(ctx: click.Context, parameter: click.Parameter, source: str | None) -> Any:
    from tracestore.engine.verdicts.protocols.operands import projection_named

    with prints_aside():
        return projection_named(source)


def projection_options(command: Command) -> Command:
    per = click.option("--per", metavar="ARGUMENT", help="A sequence of events for each value of this tool argument.")
    ignore = click.option("--ignore", metavar="GLOB", multiple=True, help="Leave out these tools or events.")
    events = click.option(
        "--events", metavar="FILE.py:NAME", callback=_projection, help="Your own function from a trace to its events."
    )
    return per(ignore(events(command)))


def saving_options(command: Command) -> Command:
    out = click.option("-o", "--out", metavar="FILE", help="Write it to a .csp, .aut, .dot or .mmd file.")
    form = click.option("--format", "form", type=_FORMATS, help="Default: by the ending of --out.")
    force = click.option("--force", is_flag=True, help="Replace the file if it exists.")
    return out(form(force(command)))


def save(text: str, out: str | None, force: bool) -> None:
    if out and out != "-":
        from tracestore.files.writing import write_file

        def write(draft: Path) -> None:
            draft.write_bytes(text.encode(errors="backslashreplace"))

        write_file(out, write, overwrite=force)
    else:
        print_file(text)
