"""How two runs of test bundles differ."""

from collections.abc import Iterator, Sequence

from tracestore.cli.reports.document import Inline
from tracestore.cli.reports.text import counted, cut
from tracestore.engine import Diff
from tracestore.engine.diffs.cases import ChangedCase

_LISTED_MAX = 10


def case_difference_lines(diff: Diff, *, full: bool) -> Iterator[Inline]:
    if not (diff.cases and diff.branches and diff.differs):
        return
    cases, branches = diff.cases, diff.branches
    counts = f"{len(cases.changed):,} changed, {len(cases.only_a):,} only in A, {len(cases.only_b):,} only in B"
    yield [("Cases: ", "bold"), f"{cases.same:,} the same, {counts}"]
    yield from _listed("changed", "yellow", list(map(_change, cases.changed)), full)
    yield from _listed("only A", "red", cases.only_a, full)
    yield from _listed("only B", "green", cases.only_b, full)
    if branches.shared or branches.only_a or branches.only_b or not branches.same_universe:
        counts = f"{len(branches.only_a):,} only by A, {len(branches.only_b):,} only by B"
        yield ""
        yield [("Branches: ", "bold"), f"{branches.shared:,} covered by both, {counts}"]
        yield from _listed("only A", "red", branches.only_a, full)
        yield from _listed("only B", "green", branches.only_b, full)
    if not branches.same_universe:
        yield "The two builds do not have the same branches, so one name may stand for different code.", "yellow"


def _listed(label: str, style: str, items: Sequence[str], full: bool) -> Iterator[Inline]:
    for item in items if full else items[:_LISTED_MAX]:
        yield [(f"  {label:<9}", style), cut(item, 300)]
    if not full and len(items) > _LISTED_MAX:
        yield f"  … and {len(items) - _LISTED_MAX:,} more. --full shows all.", "dim"


def _change(case: ChangedCase) -> str:
    parts = [f"{name} {a} / {b}" for name, (a, b) in case.fields.items()]
    covered = {"A": case.branches_only_a, "B": case.branches_only_b}
    parts += [f"{counted(count, 'branch')} only in {side}" for side, count in covered.items() if count]
    return f"{case.a if case.a == case.b else f'{case.a} / {case.b}'}: {', '.join(parts)}"
