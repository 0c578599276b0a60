"""Coverage, for people."""

from rich.text import Text

from tracestore.cli.reports.terminal import Part, say, table
from tracestore.cli.reports.text import counted, fold, short
from tracestore.engine import Coverage, CoverageModel

_BAR_CHARS = 12
_HOLES_CHARS_MAX = 70
_BINS_MAX = 40


def headline(coverage: Coverage) -> Part:
    style = "bold green" if coverage.hit == coverage.total else "bold"
    # Rounded down, so that 100% means every bin.
    return (
        f"Coverage {100 * coverage.hit // coverage.total}%: {coverage.hit:,} of {counted(coverage.total, 'bin')}",
        style,
    )


def some(names: list[str], chars_max: int = _HOLES_CHARS_MAX) -> str:
    shown = [fold(name, chars_max) for name in names[:chars_max]]
    while len(shown) > 1 and len(", ".join(shown)) > chars_max:
        shown.pop()
    return ", ".join(shown) + (f" and {len(names) - len(shown):,} more" if len(shown) < len(names) else "")


def print_holes(coverage: Coverage) -> None:
    """A line for each group that has some."""
    width = min(max(map(len, coverage.holes), default=0), 30)
    for group, holes in coverage.holes.items():
        total = len(coverage.bins[group])
        filled = _BAR_CHARS * (total - len(holes)) // total
        bar = Text.assemble(("█" * filled, "green"), ("░" * (_BAR_CHARS - filled), "dim"))
        say(
            f"  {fold(group, 30):<{width}} ",
            bar,
            f" {total - len(holes):>3}/{total:<3} holes: ",
            (some(holes), "yellow"),
        )
    print_unmeasured(coverage)


def print_unmeasured(coverage: Coverage) -> None:
    for one in coverage.unknown:
        label = f"{fold(one.group, 60)} could not measure {counted(one.runs, 'run')}"
        say((label, "yellow"), f", such as {short(one.run_id)}: {fold(one.reason, 300)}")


def print_bins(coverage: Coverage) -> None:
    rows: list[list[Part]] = []
    for group, bins in coverage.bins.items():
        names = list(bins) if len(bins) <= _BINS_MAX else sorted(bins, key=bins.__getitem__)[:_BINS_MAX]
        for place, name in enumerate(names):
            runs: Part = f"{bins[name]:,}" if bins[name] else ("hole", "yellow")
            examples = " ".join(map(short, coverage.examples[group][name]))
            rows.append(["" if place else fold(group, 40), fold(name, 60), runs, (examples, "dim")])
        if len(bins) > len(names):
            rows.append(["", (f"… and {len(bins) - len(names):,} more, which --json lists", "dim"), "", ""])
    table(["group", "bin", "runs", "such as"], rows, numeric=[2])
    say("\n", headline(coverage), f", in {counted(coverage.runs, 'run')}.")
    print_holes(coverage)


def print_model(model: CoverageModel) -> None:
    rows = [
        [fold(name, 40), f"{len(group.bins):,}", some(group.bins, 2000), some(sorted(group.ignored))]
        for name, group in model.groups.items()
    ]
    width = 4 if any(row[3] for row in rows) else 3
    table(["group", "bins", "names", "ignored"][:width], [row[:width] for row in rows], numeric=[1])
    say("\n", (f"{counted(len(model.bins), 'bin')} in {counted(len(model.groups), 'group')}.", "bold"))
