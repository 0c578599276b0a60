import click

from tracestore import Trace, Unknown, engine
from tracestore.cli.options.common import (
    json_option,
    open_store,
    prints_aside,
    store_option,
    volatile_options,
    volatile_rules,
)
from tracestore.cli.options.rules import Named, rule_options
from tracestore.cli.reports.data import print_json, reasons
from tracestore.cli.reports.text import short
from tracestore.cli.status import Status, verdict
from tracestore.engine.diffs.cases import BundleRun
from tracestore.engine.diffs.compare import diff_bundles
from tracestore.engine.verdicts.judgement import Judgement
from tracestore.traces.stream import BUNDLE


@click.command("diff")
@click.argument("a")
@click.argument("b", required=False)
@click.option(
    "--actions",
    is_flag=True,
    help="Compare only what the agents did: tool calls and their results, faults, files, and how each run ended.",
)
@volatile_options
@click.option("--full", is_flag=True, help="Show every difference, and do not shorten values.")
@rule_options
@json_option
@store_option
def command(
    a: str,
    b: str | None,
    actions: bool,
    fields: tuple[str, ...],
    patterns: tuple[str, ...],
    full: bool,
    named: Named,
    as_json: bool,
) -> Status:
    """Compare two runs, and show where they first differ.

    Given one run, it compares that run (shown as B) with the most similar passing run of the same scenario (shown as
    A). The first difference is where to start looking, and need not be the cause of a failure. Two replays of test
    bundles are compared by their cases and branches.

    Exits 1 if the runs differ.

    \b
    Examples:
      tracestore diff 3fa9c1d2 last
      tracestore diff last --actions --ignore request_id
    """
    store = open_store()
    with prints_aside():
        rules = named.load(store.selection(a, *filter(None, [b])))
        volatile = volatile_rules(rules.spec, fields, patterns)
    if b and all(store.select(run, where=f"origin = '{BUNDLE}'") for run in (a, b)):
        if rules.named or rules.score:
            raise click.UsageError(
                "These are runs of test bundles, which have no agent, so no rule applies to them. Leave out the rules."
            )
        # They are streamed, since a million cases do not fit a trace.
        ours, theirs = (BundleRun(store.stream(store.select(run)[0])) for run in (a, b))
        return _print(
            diff_bundles(ours, theirs, volatile=volatile), ours.outline, theirs.outline, [], as_json, full=full
        )
    first = store.trace(a)
    try:
        with prints_aside():
            pair = (
                (first, store.trace(b))
                if b
                else (engine.nearest_passing(store, first, **rules.keywords, volatile=volatile), first)
            )
            # Two runs that the user chose are judged only if rules are named.
            judged = pair if not b or named.words else ()
            verdicts = [Judgement(store, [trace.id], rules).of(trace) for trace in judged]
    except Unknown as reason:
        advice = "Record more runs of the same task until one passes, or name a second run"
        click.echo(f"There is nothing to compare {short(first.id)} with: {reason}. {advice}.", err=True)
        if as_json:
            nothing = dict.fromkeys(("a", "identical", "first", "first_action", "commits"))
            print_json(
                nothing | {"b": first.id, "edits": [], "files": [], "verdicts": [], "unknown": reasons([reason])}
            )
        return Status.UNKNOWN
    found = engine.diff(*pair, volatile=volatile)
    found = found.actions_only() if actions else found
    return _print(found, *pair, verdicts, as_json, a_is_nearest=b is None, actions_only=actions, full=full)


def _print(
    found: "engine.Diff", a: Trace, b: Trace, verdicts: "list[engine.Verdict]", as_json: bool, **layout: bool
) -> Status:
    if as_json:
        print_json(found.to_json() | {"verdicts": [one.row() for one in verdicts]})
    else:
        from tracestore.cli.reports.differences import diff_document
        from tracestore.cli.reports.terminal import print_document

        print_document(diff_document(found, a, b, verdicts, **layout))
    return verdict(found=found.differs, unknown=found.unknown)
