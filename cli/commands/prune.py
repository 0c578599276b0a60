import sys
import time

import click
from msgspec.structs import asdict

from tracestore import Pruned, Store
from tracestore.cli.options import common
from tracestore.cli.options.common import json_option, selects_runs
from tracestore.cli.reports.data import print_json, reasons
from tracestore.cli.reports.terminal import say, table
from tracestore.cli.reports.text import counted, fold, short
from tracestore.cli.status import NOTHING_SELECTED, Status, verdict

_RUNS_SHOWN_MAX = 20


@click.command("prune")
@selects_runs
@click.option(
    "--older-than", "age_s", metavar="AGE", callback=common.age_s, help="Only runs logged before, such as 30d."
)
@click.option("--containing", metavar="TEXT", help="Only runs that hold this. With -, it is read from standard input.")
@click.option("--derived", is_flag=True, help="Also their replays, forks and shrunk runs.")
@click.option("--dry-run", is_flag=True, help="List the runs, and remove nothing.")
@json_option
def command(
    store: Store,
    run_ids: list[str],
    age_s: int | None,
    containing: str | None,
    derived: bool,
    dry_run: bool,
    as_json: bool,
) -> Status:
    """Remove whole runs from the log and the index, for good. Exits 3 if some of their bytes have to stay for now.

    \b
    Examples:
      tracestore prune --older-than 30d --dry-run
      tracestore prune --containing "$LEAKED_KEY"
    """
    given = click.get_current_context().params
    is_narrowed = any(given[name] for name in ("runs", "campaign", "agent", "where"))
    if not is_narrowed and age_s is None and containing is None:
        raise click.UsageError("Say which runs: RUN, --campaign, --agent, --where, --older-than or --containing.")
    if containing is not None:
        holding = store.containing(_typed() if containing == "-" else containing)
        run_ids = sorted(set(holding) & set(run_ids)) if is_narrowed else holding  # A secret is sought in every origin.
    if age_s is not None:
        old = store.select(where=f"epoch(logged_at) < {time.time() - age_s}", origins=["all"])
        run_ids = sorted(set(run_ids) & set(old))
    report = store.prune(run_ids, derived=derived, dry_run=dry_run)
    unknown = [f"{counted(len(report.unerased), 'run')} cannot be erased yet"] if report.unerased else []
    unknown += [] if report.runs else ["nothing was selected"]
    if as_json:
        print_json(asdict(report) | {"unknown": reasons(unknown)})
    elif report.runs:
        _print_report(store, report)
    elif age_s is not None or containing is not None:
        click.echo(NOTHING_SELECTED, err=True)
    return verdict(unknown=unknown)


def _typed() -> str:
    encoding = "utf-8" if sys.stdin.encoding == "ascii" else sys.stdin.encoding
    return sys.stdin.buffer.readline().decode(encoding, "surrogateescape").rstrip("\r\n")


def _print_report(store: Store, report: Pruned) -> None:
    if report.dry_run:
        query = """
            SELECT run_id, date_trunc('second', logged_at), origin, campaign, agent FROM runs
            WHERE list_contains(?, run_id) ORDER BY logged_at, run_id"""
        rows = store.sql(query, [report.run_ids[:_RUNS_SHOWN_MAX]]).fetchall()
        cells = [[short(run_id), *(fold(str(cell or "-"), 40) for cell in rest)] for run_id, *rest in rows]
        table(["run", "logged", "origin", "campaign", "agent"], cells)
        if report.runs > len(rows):
            say((f"… and {report.runs - len(rows):,} more, which --json lists.", "dim"))
    say((f"{'Would remove' if report.dry_run else 'Removed'} {counted(report.runs, 'run')}.", "bold"))
    if report.derived:
        stay = f"{counted(len(report.derived), 'run')} that were replayed, forked or shrunk from them stay"
        say(f"{stay}, such as {short(report.derived[0])}. --derived removes those too.")
    if report.unerased:
        say((f"The bytes of {counted(len(report.unerased), 'pruned run')} are hidden, but still on disk.", "yellow"))
        for segment, reason in report.left.items():
            say(f"  {fold(segment, 80)}: {reason}")
        say("Run `tracestore compact` once the writer has ended. For a damaged segment, use `tracestore recover`.")
