"""Two runs side by side, as `diff` aligned them."""

from collections import defaultdict
from collections.abc import Sequence

from tracestore import Trace, engine
from tracestore.cli.reports.differences import edit_lines, leads_with_action
from tracestore.cli.reports.files import file_difference_lines
from tracestore.cli.reports.text import short
from tracestore.cli.viewer import pins
from tracestore.cli.viewer.entries import Entries, Entry
from tracestore.cli.viewer.site import Asked, Page, Site
from tracestore.engine.analysis.diagnosis.highlights import failings
from tracestore.engine.diffs.compare import Place
from tracestore.engine.verdicts.findings import Finding
from tracestore.engine.verdicts.outcomes import outcome_of


class _Side:
    def __init__(self, site: Site, trace: Trace, steps: Sequence[Place | None]) -> None:
        checked = engine.check(trace, site.spec.invariants)
        self.outcome = outcome_of(site.store, trace, checked)
        self._entries, self._seqs = Entries(trace), _events_by_row(trace, steps)
        self._pinned = pins.by_seq(failings(site.store, trace, checked.violations, site.suite))

    def at(self, row: int) -> tuple[list[Entry], list[Finding]]:
        seqs = self._seqs[row]
        return self._entries.at(seqs), [pin for seq in seqs for pin in self._pinned.get(seq, ())]


def page(site: Site, asked: Asked) -> Page:
    store, spec = site.store, site.spec
    b = store.trace(asked.get("b", "last"))
    if "a" in asked:
        a = store.trace(asked["a"])
    else:
        a = engine.nearest_passing(store, b, invariants=spec.invariants, volatile=spec.volatile)
    found = engine.diff(a, b, volatile=spec.volatile)
    found = found.actions_only() if "actions" in asked else found
    places = [pair[0] for pair in found.aligned], [pair[1] for pair in found.aligned]
    a_rows, b_rows = ({step.seq: row for row, step in reversed(list(enumerate(side))) if step} for side in places)
    edits = defaultdict(list)
    for edit in found.edits:
        edits[b_rows.get(edit.b_seq, 0) if edit.kind == "only_b" else a_rows.get(edit.a_seq, 0)].append(edit)
    by_action = leads_with_action(found)
    first = min((row for row in edits if not by_action or any(edit.is_action for edit in edits[row])), default=0)
    paging = site.paging(asked, len(found.aligned), 100, first)
    sides = [_Side(site, trace, steps) for trace, steps in zip((a, b), places, strict=True)]
    headings = {id(edit): "First difference in action" for edit in [one for one in found.edits if one.is_action][:1]}
    headings |= {id(edit): "First difference" for edit in found.edits[:1]}
    rows = [
        {
            "sides": [side.at(row) for side in sides],
            "edits": [list(edit_lines(headings.get(id(edit), "Edit"), edit, True)) for edit in edits.get(row, ())],
            "is_lone": None in found.aligned[row],
            "is_first": bool(edits) and row == first,
        }
        for row in range(paging.start, paging.stop)
    ]
    command = site.command("diff", a.id, b.id, *["--actions"] * ("actions" in asked), judges=True)
    data = {"a": a.stored, "b": b.stored, "found": found, "rows": rows, "paging": paging}
    data["outcomes"] = [side.outcome for side in sides]
    data["in_files"] = list(file_difference_lines(found, full=True))
    return Page("diff", f"{short(a.id)} against {short(b.id)}", command, data)


def _events_by_row(trace: Trace, steps: Sequence[Place | None]) -> dict[int, list[int]]:
    """An event that is no step's own, such as a fault or an output, goes with the next one that is."""
    rows = {step.ends: row for row, step in enumerate(steps) if step} | {0: 0}
    rows |= {step.starts: row for row, step in reversed(list(enumerate(steps))) if step}
    seqs, row = defaultdict[int, list[int]](list), len(steps) - 1
    for seq in reversed(range(len(trace.events) - len(trace.spans))):
        seqs[row := rows.get(seq, row)].insert(0, seq)
    return seqs
