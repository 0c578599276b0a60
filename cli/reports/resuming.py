"""What a campaign's report says of the runs that its name already had."""

from tracestore.cli.reports.document import Document, Notice
from tracestore.cli.reports.text import counted


def earlier_runs(runs: int, resumed: int, other_runs: int) -> Document:
    if resumed:
        yield Notice(
            f"Resumed: reused {resumed:,} of {counted(runs, 'run')} from the log, and made {runs - resumed:,}."
        )
    if other_runs:
        yield Notice(
            f"This report leaves out {counted(other_runs, 'earlier run')} of the campaign. "
            "Commands that select it with --campaign count them all."
        )
