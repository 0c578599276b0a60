from typing import Any

import click

from tracestore import Unknown, engine
from tracestore.cli.options.campaigns import remark
from tracestore.cli.options.common import open_store, prints_aside
from tracestore.cli.options.reruns import announce, print_report, reruns
from tracestore.cli.status import Status, verdict


@click.command("replay")
@reruns
@click.option("--live-model", is_flag=True, help="Keep the tools frozen, and ask the model again.")
@click.option("--until", metavar="SEQ", type=int, help="Stop at the first call after this event.")
@click.option("--stdout", is_flag=True, help="Count a difference in standard output as a divergence.")
def command(run: str, words: tuple[str, ...], full: bool, spec: engine.Spec, **options: Any) -> Status:
    """Run an agent against its recording, without the model and without its tools. Exits 1 if it departs from it.

    The recorded command, or the one after --, runs in a sandbox: on a copy of the folder with the run's own changes
    undone, and with no network. --model implies --live-model. Exits 3 if a gap may hide calls.

    \b
    Examples:
      tracestore replay last
      tracestore replay last --mode compare -- python fixed_agent.py
    """
    try:
        report = engine.replay_command(store := open_store(), run, words, announce=announce, **options)
    except Unknown as reason:
        remark(str(reason))
        return Status.UNKNOWN
    with prints_aside():
        print_report(store, report, spec, full=full)
    if report.interrupted:
        return Status.INTERRUPTED
    is_finding = report.divergences and (report.mode != "compare" or report.stopped)
    return verdict(found=is_finding, unknown=report.unknown)
