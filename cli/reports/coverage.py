"""Coverage: its bins, its holes, and the model that defines them."""

from collections.abc import Iterator

from tracestore.cli.reports.document import (
    BLANK,
    Document,
    Gauge,
    Inline,
    Notice,
    Paragraph,
    Quoted,
    RunLink,
    Table,
    joined,
    some_names,
)
from tracestore.cli.reports.text import counted, cut
from tracestore.engine import Coverage, CoverageModel

_NAMES_CHARS_MAX = 70
_GROUP_CHARS_MAX = 30
_BINS_MAX = 40


def coverage_document(coverage: Coverage, *, full: bool = False) -> Document:
    """Every bin with its runs. Unless `full`, a large group shows only its rarest."""
    yield Table(["group", "bin", "runs", "such as"], _bin_rows(coverage, full), numeric=[2], title="Coverage")
    yield BLANK
    yield Paragraph(coverage_headline(coverage), f", in {counted(coverage.runs, 'run')}.")
    yield from holes(coverage)


def _bin_rows(coverage: Coverage, full: bool) -> Iterator[list[Inline]]:
    for group, bins in coverage.bins.items():
        names = list(bins) if full or len(bins) <= _BINS_MAX else sorted(bins, key=bins.__getitem__)[:_BINS_MAX]
        for place, name in enumerate(names):
            runs: Inline = f"{bins[name]:,}" if bins[name] else ("hole", "yellow")
            examples = joined(" ", map(RunLink, coverage.examples[group][name]))
            yield ["" if place else Quoted(group, 40), Quoted(name, 60), runs, (examples, "dim")]
        if len(bins) > len(names):
            yield ["", (f"… and {len(bins) - len(names):,} more, which --json lists", "dim"), "", ""]


def coverage_headline(coverage: Coverage) -> Inline:
    share = 100 * coverage.hit // coverage.total  # Rounded down, so that 100% means every bin.
    text = f"Coverage {share}%: {coverage.hit:,} of {counted(coverage.total, 'bin')}"
    return text, "bold green" if coverage.hit == coverage.total else "bold"


def names_that_fit(names: list[str], chars_max: int = _NAMES_CHARS_MAX) -> list[Inline]:
    """As many names as fit, but at least one, and how many more there are."""
    shown = [cut(name, chars_max) for name in names[:chars_max]]
    while len(shown) > 1 and len(", ".join(shown)) > chars_max:
        shown.pop()
    return some_names(names, len(shown), chars_max)


def holes(coverage: Coverage) -> Document:
    """A line for each group that has holes, and for each that could not measure some runs."""
    width = min(max(map(len, coverage.holes), default=0), _GROUP_CHARS_MAX)
    for group, missed in coverage.holes.items():
        total = len(coverage.bins[group])
        hit = total - len(missed)
        name: Inline = ["  ", Quoted(group, _GROUP_CHARS_MAX), " " * (width - len(group)), " "]
        yield Paragraph(name, Gauge(hit, total), f" {hit:>3}/{total:<3} holes: ", (names_that_fit(missed), "yellow"))
    yield from unmeasured(coverage)


def unmeasured(coverage: Coverage) -> Document:
    for one in coverage.unknown:
        lead: Inline = [Quoted(one.group, 60), f" could not measure {counted(one.runs, 'run')}"]
        yield Notice(lead, [", such as ", RunLink(one.run_id), ": ", Quoted(one.reason, 300)])


def model_document(model: CoverageModel) -> Document:
    header = ["group", "bins", "names"]
    rows: list[list[Inline]] = [
        [Quoted(name, 40), f"{len(group.bins):,}", names_that_fit(group.bins, 2000)]
        for name, group in model.groups.items()
    ]
    if any(group.ignored for group in model.groups.values()):
        header.append("ignored")
        for row, group in zip(rows, model.groups.values(), strict=True):
            row.append(names_that_fit(sorted(group.ignored)))
    yield Table(header, rows, numeric=[1])
    yield BLANK
    yield Paragraph((f"{counted(len(model.bins), 'bin')} in {counted(len(model.groups), 'group')}.", "bold"))
