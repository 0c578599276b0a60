"""Lines and tables for people. Nothing printed here is ever read as markup."""

import shutil
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console, JustifyMethod
from rich.text import Text

from tracestore.cli.reports.text import inert

Part = str | tuple[str, str] | Text
"""Text that has been made inert, alone or with its style."""

_SHORT_CELL_MAX = 24
_SQUEEZE_MAX = 1.4


def console() -> Console:
    # A pipe has no width, and its reader wants each row on one line.
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
    return _Console(markup=False, highlight=False, emoji=False, width=width)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError(32, "Broken pipe")  # Rich itself would exit 1.


def say(*parts: Part) -> None:
    console().print(Text.assemble(*parts), soft_wrap=True)


def say_lines(lines: Iterable[Text]) -> None:
    console().print(Text("\n").join(lines), soft_wrap=True)


def suggest(*commands: str) -> None:
    say()
    for command in commands:
        say(("next: ", "dim"), (inert(command), "cyan"))


def table(header: Sequence[str], rows: Iterable[Sequence[Part]], numeric: Iterable[int] = ()) -> None:
    """Long cells wrap before short ones do. A table that is far too wide is printed a record at a time."""
    from rich.table import Table

    out, right = console(), set(numeric)
    names = [Text(inert(name)) for name in header]
    cells = [[Text.assemble(cell) for cell in row] for row in rows]
    widths = [max(text.cell_len for text in column) for column in zip(names, *cells, strict=True)]
    needed = sum(min(width, _SHORT_CELL_MAX) + 2 for width in widths) - 2
    if cells and needed > _SQUEEZE_MAX * out.width:
        records = ([(Text(), Text()), *zip(names, row, strict=True)] for row in cells)
        names, *cells = (list(pair) for record in records for pair in record)
        widths, needed, right = [0, out.width], 0, set()
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for place, (name, width) in enumerate(zip(names, widths, strict=True)):
        justify: JustifyMethod = "right" if place in right else "left"
        whole = width <= _SHORT_CELL_MAX and (needed <= out.width or place == 0)
        grid.add_column(name, justify=justify, overflow="fold", no_wrap=whole)
    for row in cells:
        grid.add_row(*row)
    rendered = out.render_lines(grid, pad=False)
    lines = [Text.assemble(*((piece.text, piece.style or "") for piece in line)) for line in rendered]
    for line in lines:
        line.rstrip()
    say_lines(lines)
