import click

from tracestore import Trace, Unknown, engine
from tracestore.cli.options.common import (
    Names,
    chosen_spec,
    invariants_option,
    json_option,
    open_store,
    prints_aside,
    spec_option,
    store_option,
    volatile_options,
    volatile_rules,
)
from tracestore.cli.reports.data import print_json, reasons
from tracestore.cli.reports.text import short
from tracestore.cli.status import Status, verdict
from tracestore.engine.diffs.cases import BundleRun
from tracestore.engine.diffs.compare import diff_bundles
from tracestore.traces.stream import BUNDLE


@click.command("diff")
@click.argument("a")
@click.argument("b", required=False)
@click.option("--actions", is_flag=True, help="Only tools, arguments, results, faults, files and the ending.")
@volatile_options
@click.option("--full", is_flag=True, help="Show every edit, with whole values.")
@spec_option
@invariants_option
@json_option
@store_option
def command(
    a: str,
    b: str | None,
    actions: bool,
    fields: tuple[str, ...],
    patterns: tuple[str, ...],
    full: bool,
    spec: str | None,
    invariants: Names,
    as_json: bool,
) -> Status:
    """Find where two runs part. Exits 1 if they differ.

    Given one run, this compares the nearest passing run of its scenario (as A) with it (as B). The first difference
    is where to start looking, and need not be the root cause. Two replays of test bundles are compared by their
    cases and branches.

    \b
    Example:
      tracestore diff last --actions --ignore request_id
    """
    store = open_store()
    with prints_aside():
        rules = chosen_spec(spec, invariants)
        volatile = volatile_rules(rules, fields, patterns)
    if b and all(store.select(run, where=f"origin = '{BUNDLE}'") for run in (a, b)):
        # They are streamed, since a million cases do not fit a trace.
        ours, theirs = (BundleRun(store.stream(store.select(run)[0])) for run in (a, b))
        return _print(diff_bundles(ours, theirs, volatile=volatile), ours.outline, theirs.outline, as_json, full=full)
    first = store.trace(a)
    with prints_aside():
        try:
            pair = (
                (first, store.trace(b))
                if b
                else (engine.nearest_passing(store, first, invariants=rules.invariants, volatile=volatile), first)
            )
        except Unknown as reason:
            click.echo(f"There is nothing to compare {short(first.id)} with: {reason}. Name a second run.", err=True)
            if as_json:
                print_json(
                    {
                        "a": None,
                        "b": first.id,
                        "identical": None,
                        "first": None,
                        "first_action": None,
                        "edits": [],
                        "files": [],
                        "commits": None,
                        "unknown": reasons([reason]),
                    }
                )
            return Status.UNKNOWN
    found = engine.diff(*pair, volatile=volatile)
    found = found.actions_only() if actions else found
    return _print(found, *pair, as_json, a_is_nearest=b is None, actions_only=actions, full=full)


def _print(found: "engine.Diff", a: Trace, b: Trace, as_json: bool, **layout: bool) -> Status:
    if as_json:
        print_json(found.to_json())
    else:
        from tracestore.cli.reports.differences import diff_document
        from tracestore.cli.reports.terminal import print_document

        print_document(diff_document(found, a, b, **layout))
    return verdict(found=found.differs, unknown=found.unknown)
