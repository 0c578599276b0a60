import click

from tracestore import Selection, Store
from tracestore.cli.options.common import (
    json_option,
    prints_aside,
)
from tracestore.cli.options.rules import Named, rule_options
from tracestore.cli.options.selection import select_with_inner_runs, selects_runs
from tracestore.cli.reports.data import print_json, summary_members
from tracestore.cli.reports.suggestions import command_line
from tracestore.cli.reports.text import short
from tracestore.cli.status import Status, verdict
from tracestore.engine.analysis.summary.figures import summaries_by, summary_of
from tracestore.engine.support.statistics import K_MAX
from tracestore.engine.verdicts.judgement import Judgement

_BY_COST = ("model", "day", "project")


@click.command("summary")
@selects_runs(select_with_inner_runs)
@click.option(
    "--by",
    metavar="GROUP",
    help="Also compare groups: campaign, agent, source, tag or tag:NAME. Or list all costs by model, day or project.",
)
@click.option("--max-k", "max_k", type=click.IntRange(min=1), default=K_MAX, show_default=True, help="The largest k.")
@rule_options
@json_option
def command(
    store: Store,
    selection: Selection,
    by: str | None,
    max_k: int,
    named: Named,
    as_json: bool,
) -> Status:
    """Success rate, pass^k with an interval, flaky scenarios, tool error rates, tokens, dollars and latency.

    A label decides a run. Otherwise it must meet the rules that it was run under, those that you name, and its
    source's score. A RUN brings the runs that were opened inside it. Exits 3 if a run could not be judged.

    \b
    Example:
      tracestore summary --by campaign
    """
    is_by_cost = by in _BY_COST
    with prints_aside():
        judgement = Judgement(store, selection, named.load(selection))
        groups = summaries_by(judgement, by, max_k) if by and not is_by_cost else {}
        summary = summary_of(judgement, max_k)
    if as_json:
        grouped = [{"group": name, **summary_members(group)} for name, group in groups.items()]
        listed = summary.cost_by[by] if by in _BY_COST else grouped
        print_json(summary_members(summary) | ({"by": by, "groups": listed} if by else {}))
    elif selection:
        from tracestore.cli.reports.document import Next
        from tracestore.cli.reports.summary import groups_document, summary_document
        from tracestore.cli.reports.terminal import print_document

        print_document(summary_document(summary, by if is_by_cost else None))
        if by and not is_by_cost:
            print_document(groups_document(by, groups))
        if summary.flaky:
            failing = short(summary.flaky[0].failing_run)
            print_document([Next([command_line("diff", failing, *named.words)])])
    return verdict(unknown=summary.unknown or not selection)
