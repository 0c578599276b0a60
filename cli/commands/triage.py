import click
from msgspec.structs import asdict

from tracestore import Selection, Store, engine
from tracestore.cli.options.common import Names, invariants_option, json_option, prints_aside
from tracestore.cli.options.own_rules import note_rules_left_out
from tracestore.cli.options.scores import suite_option
from tracestore.cli.options.selection import selects_runs
from tracestore.cli.reports.data import print_json
from tracestore.cli.status import Status, verdict


@click.command("triage")
@selects_runs()
@suite_option
@click.option("--spec", metavar="FILE", help="A Python file with CLASSIFIERS, an OPTIMISER or INVARIANTS of your own.")
@invariants_option
@click.option("--full", is_flag=True, help="List every failed run, not the first few of each cause.")
@json_option
def command(
    store: Store,
    selection: Selection,
    suite: str | None,
    spec: str | None,
    invariants: Names,
    full: bool,
    as_json: bool,
) -> Status:
    """Group failed runs by cause, each with its evidence and a change to try. No model is asked.

    Exits 1 if a run failed, and 3 if none did but one is INVALID or none was selected.

    \b
    Example:
      tracestore triage --campaign candidate
    """
    with prints_aside():
        report = engine.triage(store, suite, selection, spec=spec, invariants=invariants)
    note_rules_left_out(store, selection, spec, invariants)
    if as_json:
        unknown = [{"run_id": run_id, "reason": reason} for run_id, reason in report.invalid.items()]
        unknown += [] if selection else [{"reason": "nothing was selected"}]
        print_json(asdict(report) | {"invalid": len(report.invalid), "unknown": unknown})
    elif selection:
        from tracestore.cli.reports.terminal import print_document
        from tracestore.cli.reports.triage import triage_document

        print_document(triage_document(report, full=full))
    return verdict(found=report.failed, unknown=report.invalid or not selection)
