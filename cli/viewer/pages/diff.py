"""Two runs side by side, as `diff` aligned them."""

from tracestore import Trace, engine
from tracestore.cli.reports.case_differences import case_difference_lines
from tracestore.cli.reports.conversation import Entries
from tracestore.cli.reports.differences import edit_lines, leads_with_action, unseen_differences
from tracestore.cli.reports.document import Entry
from tracestore.cli.reports.files import file_difference_lines
from tracestore.cli.reports.text import short
from tracestore.cli.viewer import pins
from tracestore.cli.viewer.site import Asked, Page, Site
from tracestore.engine.analysis.diagnosis.highlights import failings
from tracestore.engine.diffs.side_by_side import AlignedRow, side_by_side
from tracestore.engine.verdicts.findings import Finding

_ROWS_PER_PAGE = 100


class _Column:
    """One of the two runs, with its outcome."""

    def __init__(self, site: Site, trace: Trace) -> None:
        self.outcome, checked = site.judged(trace)
        self._entries = Entries(trace, full=True, names_outer_calls=True)
        self._pinned = pins.by_seq(failings(trace, self.outcome, checked.violations))

    def at(self, seqs: list[int]) -> tuple[list[Entry], list[Finding]]:
        return list(self._entries.at(seqs)), [pin for seq in seqs for pin in self._pinned.get(seq, ())]


def page(site: Site, asked: Asked) -> Page:
    store, spec = site.store, site.rules.spec
    b = store.trace(asked.get("b", "last"))
    a = store.trace(asked["a"]) if "a" in asked else engine.nearest_passing(store, b, **site.rules.keywords)
    found, flags = engine.diff(a, b, volatile=spec.volatile), []
    if "actions" in asked:
        found, flags = found.actions_only(), ["--actions"]
    aligned = [] if found.cases else side_by_side(found, a, b)
    left, right = _Column(site, a), _Column(site, b)
    leading = _leading_row(found, aligned)
    paging = site.paging(asked, len(aligned), _ROWS_PER_PAGE, leading or 0)
    headings = {id(edit): "First difference in action" for edit in [one for one in found.edits if one.is_action][:1]}
    headings |= {id(edit): "First difference" for edit in found.edits[:1]}
    rows = [
        {
            "sides": [left.at(row.a_seqs), right.at(row.b_seqs)],
            "edits": [list(edit_lines(headings.get(id(edit), "Edit"), edit, full=True)) for edit in row.edits],
            "is_lone": row.is_lone,
            "is_first": place == leading,
        }
        for place, row in enumerate(paging.of(aligned), paging.start)
    ]
    data = {
        "a": a.stored,
        "b": b.stored,
        "outcomes": [left.outcome, right.outcome],
        "found": found,
        "unseen": unseen_differences(found),
        "in_files": list(file_difference_lines(found, full=True)),
        "in_cases": list(case_difference_lines(found, full=False)),
        "rows": rows,
        "paging": paging,
    }
    command = site.command("diff", a.id, b.id, *flags, judges=True)
    return Page("diff", f"{short(a.id)} against {short(b.id)}", command, data)


def _leading_row(found: engine.Diff, rows: list[AlignedRow]) -> int | None:
    """The place of the difference that `diff` leads with."""
    by_action = leads_with_action(found)
    leading = (place for place, row in enumerate(rows) for edit in row.edits if edit.is_action or not by_action)
    return next(leading, None)
