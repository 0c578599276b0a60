"""What the commands that run a bundle, or read its runs, share."""

from typing import TYPE_CHECKING

import click

from tracestore import Store, engine
from tracestore.cli.options.common import Command
from tracestore.cli.options.selection import Filters, selects_runs
from tracestore.cli.reports.text import inert
from tracestore.engine.bundles.format.profiles import CLOCKS
from tracestore.engine.bundles.runner.config import MEMORY_MB, PROCESSES
from tracestore.traces.stream import BUNDLE

if TYPE_CHECKING:
    from tracestore import Selection

run_argument = click.argument("run", default="last")
out_option = click.option("-o", "--out", metavar="DIR", required=True, help="A new or empty folder.")


def with_options(command: Command, *options: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def build_options(command: Command) -> Command:
    """Where the build is, and how its cases are isolated."""
    count = click.IntRange(1, 10**9)
    return with_options(
        command,
        click.option("--build", metavar="DIR", help="The build. Default: the toolchain image's"),
        click.option("--compile-root", metavar="DIR", help="Where the build was compiled, if it has been moved."),
        click.option("--work", metavar="DIR", help="Where cases' files are made. Default: in memory"),
        click.option("--no-sandbox", "sandbox", flag_value=False, default=True, help="Run cases with no isolation."),
        click.option(
            "--memory",
            "memory_mb",
            metavar="MB",
            type=count,
            default=MEMORY_MB,
            help=f"A case's cap. Default: {MEMORY_MB}",
        ),
        click.option(
            "--processes",
            metavar="N",
            type=count,
            default=PROCESSES,
            help=f"A case's cap, with threads. Default: {PROCESSES}",
        ),
    )


def pass_options(command: Command) -> Command:
    """How a bundle is taken through a build."""
    return with_options(
        command,
        click.option("--program", metavar="FILE", help="The program's definition. Default: found from tool.json"),
        click.option("-o", "--out", metavar="DIR", help="Write the output files in this new or empty folder."),
        click.option("--workers", metavar="N", type=click.IntRange(1, 1024), help="Shards. Default: one per core"),
        click.option("--shard-mode", type=click.Choice(["process", "thread"]), help="Default: processes, if several"),
        click.option("--scheduler", metavar="ADDRESS", help="Use a Dask cluster whose workers have the same build."),
        click.option("--clock", type=click.Choice(CLOCKS), default="wall", help="For timeouts. Default: wall"),
        click.option("--strict", is_flag=True, help="Refuse a bundle with a case past its budget."),
        click.option("--campaign", metavar="NAME", help="A name to select the run by."),
        click.option("--fresh", "resume", flag_value=False, default=True, help="Do not resume an interrupted run."),
    )


def _select_replays(filters: Filters, store: Store) -> "Selection":
    if others := [origin for origin in filters.origins if origin not in (BUNDLE, "all")]:
        raise click.UsageError(f"Only replays of bundles are compared, so --origin {inert(others[0])} adds no run.")
    return filters.select(store, store.selected(engine.select_replays(store, *filters.runs)))


selects_replays = selects_runs(_select_replays, if_none="No completed replay of a bundle was selected.")
