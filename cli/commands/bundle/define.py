from typing import Any

import click

from tracestore import engine
from tracestore.cli.options.campaigns import remark
from tracestore.cli.options.common import json_option
from tracestore.cli.reports.data import print_json
from tracestore.cli.reports.terminal import say
from tracestore.cli.status import Status


@click.command("define")
@click.argument("argv", nargs=-1, metavar="[-- ARGUMENT...]")
@click.option("--build", metavar="DIR", required=True, help="Compiled with -g -O0 --coverage.")
@click.option("--binary", metavar="FILE", required=True, help="The program, inside the build.")
@click.option("--id", metavar="ID", help="Default: the binary's name")
@click.option("--version", metavar="TEXT", default="unversioned", help="The program's.")
@click.option("--source", metavar="ARCHIVE", help="Tie bundles to this file's digest. Default: the source files'")
@click.option("--stdin", is_flag=True, help="The fixed track's input is standard input.")
@click.option("--compile-root", metavar="DIR", help="Where the build was compiled, if it has been moved.")
@click.option("--no-markers", "markers", flag_value=False, default=True, help="Ignore LCOV_EXCL markers.")
@click.option("-o", "--out", metavar="FILE", help="Default: program.json in the build, where a replay finds it")
@click.option("--force", "overwrite", is_flag=True, help="Write over an earlier definition.")
@json_option
def command(as_json: bool, **options: Any) -> Status:
    """Count the branches of a coverage build of your own, and write its definition.

    Arguments with {input} for the input file, or --stdin, give it a fixed track.

    \b
    Example:
      tracestore bundle define --build build --binary parser -- --check {input}
    """
    program, path, notice = engine.define_program(**options)
    if notice:
        remark(notice)
    if as_json:
        print_json({"out": str(path), "program": program.to_json()})
    else:
        tracks = "both tracks" if program.fixed_track else "the open track only"
        say(f"{program.id} has {program.branch_total:,} branches, and {tracks}. Its definition is {path}.")
    return Status.FINE
