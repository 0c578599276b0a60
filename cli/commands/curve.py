from functools import partial
from typing import Any

import click
import msgspec

from tracestore import engine
from tracestore.cli.options import campaigns
from tracestore.cli.options.campaigns import progress_bar
from tracestore.cli.options.common import json_option, open_store, store_option
from tracestore.cli.options.rules import rule_option
from tracestore.cli.reports.data import print_json
from tracestore.cli.reports.experiments import curve_chart, curve_document
from tracestore.cli.reports.outputs import output_file
from tracestore.cli.reports.resuming import earlier_runs
from tracestore.cli.reports.terminal import print_document
from tracestore.cli.status import Status

_count = click.IntRange(1)


@click.command("curve")
@click.argument("target")
@campaigns.command_argument
@click.option("-o", "--out", metavar="FILE", default="curve.svg", show_default=True, help="Where to draw it.")
@click.option("--agent", metavar="NAME", help="Which of the target's agents.")
@click.option("--seeds", metavar="N", type=_count, default=10, show_default=True, help="Campaigns of each kind.")
@click.option("--scenarios", metavar="N", type=_count, default=100, show_default=True, help="The most in each.")
@click.option("--seed", metavar="S", type=click.IntRange(0), default=0, help="The first base seed. Default: 0")
@click.option("--round-size", metavar="N", type=_count, default=1, help="Scenarios planned at a time. Default: 1")
@click.option("--campaign", metavar="NAME", help="What the campaigns' names start with.")
@campaigns.resume_option
@rule_option("--spec", help="A Python file whose names replace the target's.")
@campaigns.deadline_option
@campaigns.proxy_option
@json_option
@store_option
def command(target: str, words: tuple[str, ...], out: str, as_json: bool, **options: Any) -> Status:
    """Plot coverage against scenarios for directed and for random search, with a band over seeds.

    \b
    Example:
      tracestore curve target.py --seeds 10 --out curve.svg
    """
    campaigns.check_resume(options["campaign"], resume=options["resume"])
    with progress_bar() as show:
        curve = engine.curve(open_store(create=True), target, words, progress=partial(show, "seeds"), **options)
    with output_file(out) as file:
        file.write(curve_chart(curve))
    if as_json:
        print_json(msgspec.structs.asdict(curve) | {"out": out})
    else:
        print_document(curve_document(curve, options["scenarios"], out))
        print_document(earlier_runs(curve.runs, curve.resumed, 0))
    return Status.FINE
