"""What the commands that run a bundle, or read its runs, share."""

import functools
from typing import Any

import click

from tracestore import engine
from tracestore.cli.options.common import Command, open_store, store_option
from tracestore.engine.bundles.format.profiles import CLOCKS
from tracestore.engine.bundles.runner.config import MEMORY_MB, PROCESSES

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


def selects_replays(command: Command) -> Command:
    """Give a command RUN... and the selecting options. It gets the open `store` and the chosen `run_ids`."""

    @click.argument("runs", nargs=-1, metavar="[RUN]...")
    @click.option("--campaign", metavar="NAME", help="Only this campaign's replays.")
    @click.option("--where", metavar="SQL", help="Only replays that meet this condition on the `runs` view.")
    @store_option
    @functools.wraps(command)
    def selecting(runs: tuple[str, ...], campaign: str | None, where: str | None, **rest: Any) -> Any:
        store = open_store()
        if not (run_ids := engine.select_replays(store, *runs, campaign=campaign, where=where)):
            click.echo("No completed replay of a bundle was selected.", err=True)
        return command(store, run_ids, **rest)

    return selecting
