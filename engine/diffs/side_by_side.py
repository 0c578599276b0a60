"""A diff as rows, each with the events of both runs that were aligned and the edits between them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tracestore.engine.diffs.compare import Diff, StepPlace
from tracestore.engine.diffs.edits import Edit
from tracestore.traces import Trace


class AlignedRow(NamedTuple):
    a_seqs: list[int]
    b_seqs: list[int]
    edits: list[Edit]
    is_lone: bool
    """Only one of the runs has a step here."""


def side_by_side(diff: Diff, a: Trace, b: Trace) -> list[AlignedRow]:
    a_steps, b_steps = [pair[0] for pair in diff.aligned], [pair[1] for pair in diff.aligned]
    a_seqs, b_seqs = _events_by_row(a, a_steps), _events_by_row(b, b_steps)
    a_rows, b_rows = _row_of_each_step(a_steps), _row_of_each_step(b_steps)
    edits = defaultdict(list)
    for edit in diff.edits:
        edits[b_rows.get(edit.b_seq, 0) if edit.kind == "only_b" else a_rows.get(edit.a_seq, 0)].append(edit)
    return [AlignedRow(a_seqs[row], b_seqs[row], edits[row], None in pair) for row, pair in enumerate(diff.aligned)]


def _row_of_each_step(steps: Sequence[StepPlace | None]) -> dict[int, int]:
    return {step.seq: row for row, step in reversed(list(enumerate(steps))) if step}


def _events_by_row(trace: Trace, steps: Sequence[StepPlace | None]) -> dict[int, list[int]]:
    """The events of each row. One that is no step's own, such as a fault or an output, goes with the next that is."""
    rows = {step.ends: row for row, step in enumerate(steps) if step} | {0: 0}
    rows |= {step.starts: row for row, step in reversed(list(enumerate(steps))) if step}
    seqs, row = defaultdict[int, list[int]](list), len(steps) - 1
    for seq in reversed(range(len(trace.events) - len(trace.spans))):
        row = rows.get(seq, row)
        seqs[row].insert(0, seq)
    return seqs
