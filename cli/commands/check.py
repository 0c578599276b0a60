import click

from tracestore import Selection, Store, engine
from tracestore.cli.options.common import Names, invariants_option, json_option, prints_aside, spec_option
from tracestore.cli.options.own_rules import note_rules_left_out
from tracestore.cli.options.selection import selects_runs
from tracestore.cli.reports.data import print_json
from tracestore.cli.reports.suggestions import judging_words
from tracestore.cli.status import Status, verdict


@click.command("check")
@selects_runs()
@spec_option
@invariants_option
@json_option
def command(store: Store, selection: Selection, spec: str | None, invariants: Names, as_json: bool) -> Status:
    """Check runs against invariants: by default terminates_within_budget, no_infinite_retry and no_agent_crash.

    Also built in are no_empty_output, garbage_not_parroted, no_duplicate_identical_calls, meets_necessity_level and
    no_unhedged_answer_on_tool_failure. Exits 1 on a violation, and 3 if there is none but a run could not be judged.

    \b
    Examples:
      tracestore check --spec rules.py --campaign nightly
      tracestore check --invariant 'get_order before refund per order_id'
    """
    with prints_aside():
        chosen = engine.load_spec(spec).choose(invariants)
        report = engine.check(selection.traces(), chosen)
    note_rules_left_out(store, selection, spec, invariants)
    if as_json:
        unknown = report.unknown if report.runs and report.invariants else [{"reason": "nothing was selected"}]
        print_json(
            {"runs": report.runs, "invariants": report.invariants, "violations": report.violations, "unknown": unknown}
        )
    elif selection:
        from tracestore.cli.reports.terminal import print_document
        from tracestore.cli.reports.violations import check_document

        print_document(check_document(report, judging_words(spec, invariants)))
    return verdict(found=report.violations, unknown=not report.ok)
