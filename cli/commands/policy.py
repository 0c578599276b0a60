from collections import defaultdict

import click
from msgspec.structs import asdict

from tracestore import Selection, Store, engine
from tracestore.cli.options.common import json_option, prints_aside
from tracestore.cli.options.selection import selects_runs
from tracestore.cli.reports.data import print_json, reasons
from tracestore.cli.reports.suggestions import command_line
from tracestore.cli.reports.text import counted, fold, short
from tracestore.cli.status import Status, verdict

_WOULD = {"rejected": ("reject", "red"), "pending": ("hold", "yellow"), "approved": ("now allow", "green")}
_ROWS_MAX = 30


@click.command("policy")
@click.argument("file")
@selects_runs()
@json_option
def command(store: Store, selection: Selection, file: str, as_json: bool) -> Status:
    """Try a policy on stored runs. Exits 1 if it would have held or rejected a call.

    \b
    Example:
      tracestore policy stricter.yaml --campaign production
    """
    with prints_aside():
        trial = engine.try_policy(selection.traces(), file)
    trial.unknown += [] if trial.calls else ["the selected runs have no tool call"]
    if as_json:
        print_json(asdict(trial) | {"unknown": reasons(trial.unknown)})
    else:
        _print_trial(trial)
    return verdict(found=trial.runs_affected, unknown=trial.unknown)


def _print_trial(trial: engine.PolicyTrial) -> None:
    from tracestore.cli.reports.terminal import Part, say, suggest, table

    groups = defaultdict(list)
    for one in trial.findings:
        groups[one.verdict, one.tool, one.authority].append(one)
    rows: list[list[Part]] = [
        [
            _WOULD[would],
            fold(tool, 60),
            f"{len(calls):,}",
            f"{short(calls[0].run_id)}:{calls[0].seq}",
            fold(calls[0].why or "", 120),
        ]
        for (would, tool, _), calls in sorted(groups.items(), key=lambda group: -len(group[1]))[:_ROWS_MAX]
    ]
    if rows:
        table(["would", "tool", "calls", "such as", "why"], rows, numeric=[2])
        say()
    counts = f"rejected {trial.verdicts.get('rejected', 0):,} and held {trial.verdicts.get('pending', 0):,}"
    runs = f"{trial.runs_affected:,} of {counted(trial.runs, 'run')}"
    say((f"It would have {counts} of {counted(trial.calls, 'call')}, in {runs}.", "bold"))
    if trial.unused_rules:
        say((f"These decided no call, so check their spelling: {fold(', '.join(trial.unused_rules), 200)}.", "yellow"))
    if trial.unknown:
        say((f"{len(trial.unknown):,} could not be tried in full, such as {fold(trial.unknown[0], 200)}.", "yellow"))
    if trial.findings:
        suggest(command_line("show", short(trial.findings[0].run_id)))
