"""How the test of a command's files went."""

from tracestore.cli.reports.document import Code, Document, Quoted, remark
from tracestore.events import Gap, Score

_LINES_MAX = 8


def outcome_document(tested: Score | Gap | None) -> Document:
    if isinstance(tested, Gap):
        yield remark((Quoted(tested.detail, 400), "yellow"))
    elif tested:
        status, *output = (tested.note or "").split("\n")
        command = Quoted(tested.by or "", 200)
        if tested.value:
            yield remark(("the test passed", "green"), ": ", command)
        else:
            yield remark((["the test failed, with ", Quoted(status, 40)], "red"), ": ", command)
        # Of a pass, the last line tells how many tests were skipped.
        if shown := output[-1 if tested.value else -_LINES_MAX :]:
            yield Code(["    ", Quoted(line, 200)] for line in shown)
