"""What a check of runs against invariants found."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tracestore.cli.reports.document import (
    BLANK,
    Conclusion,
    Document,
    Doubts,
    Inline,
    Next,
    Notice,
    Quoted,
    RunLink,
    Table,
)
from tracestore.cli.reports.suggestions import command_line
from tracestore.cli.reports.text import counted, short

if TYPE_CHECKING:
    from tracestore.engine import CheckReport

_VIOLATIONS_MAX = 20
_REASONS_MAX = 10


def check_document(report: "CheckReport", judging: Sequence[str]) -> Document:
    """The report of `check`. `judging` are the options that make a suggested command judge alike."""
    yield _invariants(report)
    yield from every_violation(report)
    yield BLANK
    yield from unjudged_invariants(report)
    if report.violations:
        runs, first = len({violation.run_id for violation in report.violations}), short(report.violations[0].run_id)
        found = f"{counted(len(report.violations), 'violation')} in {runs:,} of {counted(report.runs, 'run')}."
        yield Conclusion(found, tone="failed")
        yield Next([command_line("show", first), command_line("diff", first, *judging)])
    elif report.ok:
        yield Conclusion(f"No violations in {counted(report.runs, 'run')}.", tone="passed")
    else:
        yield Conclusion("No violations were found, but this is not a pass: not everything could be judged.")


def _invariants(report: "CheckReport") -> Table:
    broken = Counter(violation.invariant for violation in report.violations)
    unjudged = Counter(unknown.invariant for unknown in report.unknown)
    rows: list[list[Inline]] = [
        [
            Quoted(name, 60),
            f"{report.runs - report.spared.get(name, 0) - broken[name] - unjudged[name]:,}",
            (f"{broken[name]:,}", "red" if broken[name] else "dim"),
            (f"{unjudged[name]:,}", "yellow" if unjudged[name] else "dim"),
        ]
        for name in report.invariants
    ]
    return Table(["invariant", "held", "violated", "unknown"], rows, numeric=[1, 2, 3])


def every_violation(report: "CheckReport") -> Document:
    if report.violations:
        rows: Iterable[list[Inline]] = (
            [RunLink(one.run_id, one.seq), str(one.seq), Quoted(one.invariant, 60), Quoted(one.detail, 160)]
            for one in report.violations
        )
        yield BLANK
        yield Table(["run", "seq", "invariant", "detail"], rows, [1], title="Every violation", rows_max=_VIOLATIONS_MAX)


def unjudged_invariants(report: "CheckReport") -> Document:
    """Why invariants could not judge runs, commonest first. Those with the same reason and runs share a notice."""
    runs = defaultdict(list)
    for one in report.unknown:
        runs[one.invariant, one.reason].append(one.run_id)
    names = defaultdict(list)
    for (name, reason), run_ids in sorted(runs.items(), key=lambda pair: -len(pair[1])):
        names[reason, *run_ids].append(Quoted(name, 60))
    notices = []
    for (reason, *run_ids), (first, *others) in names.items():
        rest: list[Inline] = [[", ", name] for name in others]
        lead: Inline = [first, rest, f" could not judge {counted(len(run_ids), 'run')}"]
        notices.append(Notice(lead, [", such as ", RunLink(run_ids[0]), ": ", Quoted(reason, 300)]))
    yield Doubts(notices, _REASONS_MAX)


def every_unjudged_run(report: "CheckReport") -> Document:
    if report.unknown:
        rows: Iterable[list[Inline]] = (
            [RunLink(one.run_id), Quoted(one.invariant), Quoted(one.reason)] for one in report.unknown
        )
        yield Table(["run", "not judged by", "because"], rows, title="Every run that an invariant could not judge")
