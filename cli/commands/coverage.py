from functools import partial

import click
import msgspec

from tracestore import InputError, Store, engine
from tracestore.cli.options.common import json_option, prints_aside, selects_runs
from tracestore.cli.reports.data import print_json
from tracestore.cli.reports.text import counted, inert
from tracestore.cli.status import Status, verdict
from tracestore.engine.verdicts.coverage.measurement import bins_hit


@click.command("coverage")
@partial(selects_runs, unless="lists")
@click.option("--spec", metavar="FILE", help="A Python file with a MODEL. Default: tool calls, endings and faults.")
@click.option("--list", "lists", is_flag=True, help="List the model's bins, and read no runs.")
@click.option("--bin", "wanted", metavar="GROUP:BIN", help="List the runs that hit this bin.")
@click.option("--fail-under", metavar="PERCENT", type=click.FloatRange(0, 100), help="Exit 1 below this coverage.")
@json_option
def command(
    store: Store,
    run_ids: list[str],
    spec: str | None,
    lists: bool,
    wanted: str | None,
    fail_under: float | None,
    as_json: bool,
) -> Status:
    """Apply a coverage model to stored runs, and name the holes.

    \b
    Examples:
      tracestore coverage --spec target.py --campaign nightly
      tracestore coverage --bin fault_seen:timeout
    """
    with prints_aside():
        model = engine.load_spec(spec).model
        if not wanted or lists:
            coverage = engine.measure_coverage([] if lists else store.traces(run_ids), model)
    if wanted and not lists:
        return _runs_in_bin(store, run_ids, model, wanted, as_json)
    if as_json:
        unknown = coverage.unknown if coverage.runs or lists else [{"reason": "nothing was selected"}]
        print_json(msgspec.structs.asdict(coverage) | {"unknown": unknown})
    elif lists or run_ids:
        from tracestore.cli.reports.coverage import print_bins, print_model

        print_model(model) if lists else print_bins(coverage)
    if lists:
        return Status.FINE
    is_short = fail_under is not None and run_ids and not 100 * coverage.hit >= fail_under * coverage.total
    return verdict(found=is_short, unknown=coverage.unknown or not run_ids)


def _runs_in_bin(store: Store, run_ids: list[str], model: engine.CoverageModel, wanted: str, as_json: bool) -> Status:
    if not (places := [place for place, named in enumerate(model.bins) if wanted == ":".join(named)]):
        raise InputError(f"the model has no bin {wanted!r}. Write GROUP:BIN, as --list shows them")
    group, hitting, unknown = model.bins[places[0]][0], [], []
    with prints_aside():
        for trace in store.traces(run_ids):
            hit, unmeasured = bins_hit(model, trace)
            hitting += [trace.id] if places[0] in hit else []
            unknown += [{"run_id": trace.id, "reason": unmeasured[group]}] if group in unmeasured else []
    if as_json:
        print_json({"bin": wanted, "run_ids": hitting, "unknown": unknown})
    else:
        click.echo("".join(f"{inert(run_id)}\n" for run_id in hitting), nl=False)
        doubt = f", and {len(unknown):,} could not be measured" if unknown else ""
        click.echo(f"{len(hitting):,} of {counted(len(run_ids), 'run')} hit it{doubt}.", err=True)
    return verdict(unknown=unknown or not hitting)
