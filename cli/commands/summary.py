import click

from tracestore import Selection, Store
from tracestore.cli.options.common import (
    Names,
    chosen_spec,
    invariants_option,
    json_option,
    prints_aside,
    spec_option,
)
from tracestore.cli.options.own_rules import note_rules_left_out, note_rules_outranked
from tracestore.cli.options.selection import selects_runs
from tracestore.cli.reports.data import print_json, summary_members
from tracestore.cli.reports.suggestions import command_line, judging_words
from tracestore.cli.reports.text import short
from tracestore.cli.status import Status, verdict
from tracestore.engine.analysis.summary.figures import summaries_by, summary_of
from tracestore.engine.support.statistics import K_MAX
from tracestore.engine.verdicts.outcomes import Judgement


@click.command("summary")
@selects_runs()
@click.option("--by", metavar="GROUP", help="Also compare groups: campaign, agent, source, tag or tag:NAME.")
@click.option("--score", metavar="NAME", help="Take this score, at 1 or more, as success.")
@click.option("--max-k", "max_k", type=click.IntRange(min=1), default=K_MAX, show_default=True, help="The largest k.")
@spec_option
@invariants_option
@json_option
def command(
    store: Store,
    selection: Selection,
    by: str | None,
    score: str | None,
    max_k: int,
    spec: str | None,
    invariants: Names,
    as_json: bool,
) -> Status:
    """Success rate, pass^k with an interval, flaky scenarios, tool error rates, tokens and latency.

    Success is a person's label, else a scored scenario's verdict, else the source's score, else no violation.
    Exits 3 if a run could not be judged.

    \b
    Example:
      tracestore summary --by campaign
    """
    with prints_aside():
        judgement = Judgement(store, selection, chosen_spec(spec, invariants).invariants, score)
        groups = summaries_by(judgement, by, max_k) if by else {}
        summary = summary_of(judgement, max_k)
    note_rules_left_out(store, selection, spec, invariants)
    note_rules_outranked(judgement, spec, invariants)
    if as_json:
        grouped = [{"group": name, **summary_members(group)} for name, group in groups.items()]
        print_json(summary_members(summary) | ({"by": by, "groups": grouped} if by else {}))
    elif selection:
        from tracestore.cli.reports.document import Next
        from tracestore.cli.reports.summary import groups_document, summary_document
        from tracestore.cli.reports.terminal import print_document

        print_document(summary_document(summary))
        if by:
            print_document(groups_document(by, groups))
        if summary.flaky:
            failing = short(summary.flaky[0].failing_run)
            print_document([Next([command_line("diff", failing, *judging_words(spec, invariants))])])
    return verdict(unknown=summary.unknown or not selection)
