"""Write a document to the terminal. Nothing printed here is ever read as markup or as a control sequence."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import assert_never

from rich.console import Console, JustifyMethod
from rich.text import Text

from tracestore.cli.reports import document as doc
from tracestore.cli.reports.text import cut, inert

Stretch = tuple[str, str]
"""Text that has been made inert, and its style."""

_COLOURS = {"passed": "green", "failed": "red", "unknown": "yellow"}
_BATCH_LINES = 500
_GAUGE_CHARS = 12

_SHORT_CELL_MAX = 24
_SQUEEZE_MAX = 1.4

_LABEL_WIDTH = 10
_ENTRY_LINES_MAX = 6
_INDENTS_MAX = 20
_WRAPPED_CHARS_MAX = 5000  # Wrapping a longer line is slow.


def console() -> Console:
    # A pipe has no width, and its reader wants each row on one line.
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
    return _Console(markup=False, highlight=False, emoji=False, width=width)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError(32, "Broken pipe")  # Rich itself would exit 1.


def print_document(document: doc.Document) -> None:
    """Print blocks as they come, in batches, so that a long document is never held whole."""
    out = console()
    width = out.width  # Rich asks the system again each time.
    lines = (line for block in document for line in _lines(block, width))
    while batch := list(islice(lines, _BATCH_LINES)):
        out.print(Text("\n").join(batch), soft_wrap=True)


def say(*parts: doc.Inline) -> None:
    """Print one paragraph, such as a remark while a command works."""
    print_document([doc.Paragraph(*parts)])


def styled(text: doc.Inline) -> Text:
    """Inline text, inert and with its styles."""
    return Text.assemble(*_stretches(text))


def _stretches(text: doc.Inline) -> Iterator[Stretch]:
    for piece, style in doc.pieces(text):
        if isinstance(piece, str):
            yield inert(piece), style
        elif isinstance(piece, doc.Quoted):
            yield inert(cut(piece.text, piece.chars_max), lines=piece.keeps_lines), style
        else:
            filled = _GAUGE_CHARS * piece.part // piece.whole
            yield "█" * filled, "green"
            yield "░" * (_GAUGE_CHARS - filled), "dim"


def _lines(block: doc.Block, width: int) -> Iterable[Text]:
    match block:
        case doc.Paragraph():
            return [styled(block.text)]
        case doc.Heading():
            return [styled((block.text, "bold"))]
        case doc.Conclusion():
            return [styled([(block.lead, f"bold {_COLOURS[block.tone]}"), block.rest])]
        case doc.Notice():
            return [styled([(block.lead, _COLOURS[block.tone]), block.rest])]
        case doc.Doubts():
            return (line for inner in block.shortened() for line in _lines(inner, width))
        case doc.Facts():
            return _facts(block)
        case doc.Table():
            return _table(block)
        case doc.Code():
            return map(styled, block.lines)
        case doc.Excerpt():
            return [Text(), styled(block.caption), *(styled(["  ", line]) for line in block.lines)]
        case doc.Details():
            return (line for inner in block.blocks for line in _lines(inner, width))
        case doc.Entry():
            return entry_lines(block, (f"{block.seq:>4} ", "dim"), width)
        case doc.Next():
            return [Text(), *(styled([("next: ", "dim"), (command, "cyan")]) for command in block.commands)]
        case _:
            assert_never(block)


def _facts(facts: doc.Facts) -> Iterator[Text]:
    width = max(map(len, facts.values), default=0) + 2
    for name, value in facts.values.items():
        if value is not None:
            label = styled((" " * facts.indent + name.ljust(width), facts.name_style))
            yield label + Text("\n" + " " * len(label)).join(styled(value).split(allow_blank=True))


def entry_lines(entry: doc.Entry, gutter: doc.Inline, width: int | None) -> Iterator[Text]:
    """An entry beside its gutter, wrapped to the width. With no width it is one line, with its line breaks escaped."""
    start, indent = list(_stretches(gutter)), "  " * min(entry.depth, _INDENTS_MAX)
    margin = sum(len(text) for text, _ in start) + _LABEL_WIDTH
    if width is None:
        text = inert(cut(entry.text, entry.chars_max))
    else:
        text = inert(cut(entry.text, entry.chars_max, _ENTRY_LINES_MAX), lines=True)
        text = _wrapped(text, margin + len(indent), width)
    label = inert(cut(entry.label, 40)).ljust(_LABEL_WIDTH - 1) + " "
    note = f"  {entry.note}" if entry.text and entry.note else entry.note
    yield Text.assemble(*start, (indent + label, entry.label_style), (text, entry.style), (inert(note), "dim"))
    for line in entry.patch:
        yield styled([" " * margin, line])


def _wrapped(text: str, margin: int, width: int) -> str:
    room, lines = max(width - margin, 20), []
    for line in text.split("\n"):
        lines += textwrap.wrap(line, room) if room < len(line) < _WRAPPED_CHARS_MAX else [line]
    return ("\n" + " " * margin).join(lines)


def _table(table: doc.Table) -> Iterator[Text]:
    rows = iter(table.rows)
    cells = [list(map(styled, row)) for row in islice(rows, table.rows_max)]
    yield from _grid(list(map(styled, table.header)), cells, set(table.numeric))
    if rest := sum(1 for _ in rows):
        yield styled(doc.left_out(rest, table.rest).text)


def _grid(names: Sequence[Text], cells: list[list[Text]], right: set[int]) -> Iterator[Text]:
    """Aligned columns. Long cells wrap before short ones do, and a table that is far too wide becomes records."""
    from rich import table

    out = console()
    widths = [max(text.cell_len for text in column) for column in zip(names, *cells, strict=True)]
    needed = sum(min(width, _SHORT_CELL_MAX) + 2 for width in widths) - 2
    if cells and needed > _SQUEEZE_MAX * out.width:
        records = ([(Text(), Text()), *zip(names, row, strict=True)] for row in cells)
        names, *cells = (list(pair) for record in records for pair in record)
        widths, needed, right = [0, out.width], 0, set()
    grid = table.Table(box=None, pad_edge=False, header_style="bold")
    for place, (name, width) in enumerate(zip(names, widths, strict=True)):
        justify: JustifyMethod = "right" if place in right else "left"
        whole = width <= _SHORT_CELL_MAX and (needed <= out.width or place == 0)
        grid.add_column(name, justify=justify, overflow="fold", no_wrap=whole)
    for row in cells:
        grid.add_row(*row)
    for rendered in out.render_lines(grid, pad=False):
        line = Text.assemble(*((piece.text, piece.style or "") for piece in rendered))
        line.rstrip()
        yield line
