"""Write a document as HTML, for a page of the viewer to embed. The classes are those of the viewer's style sheet."""

from collections.abc import Callable, Iterable, Sequence
from typing import assert_never

import msgspec
from markupsafe import Markup, escape

from tracestore.cli.reports import document as doc
from tracestore.cli.reports.text import counted, inert, short, visible

_PROSE_LABELS = ("task", "system", "user", "assistant", "output")
_DEPTH_MAX = 6
_OPEN_PATCH_LINES_MAX = 40
_NARROW_CELL_CHARS_MAX = 40
_UNFOLDED_CHARS_MAX = 100  # Folding less than this away would save no room.


def _element(name: str, *content: str, classes: str = "", is_open: bool = False, **attributes: str) -> Markup:
    """An element. All of its content and attributes that is not yet `Markup` is made inert and escaped."""
    given = {"class": classes, **attributes}
    words = [name, *(f'{key.replace("_", "-")}="{_escaped(value)}"' for key, value in given.items() if value)]
    if is_open:
        words.append("open")
    return Markup(f"<{' '.join(words)}>{_joined(content)}</{name}>")


def _escaped(text: str) -> Markup:
    return text if isinstance(text, Markup) else escape(visible(text))


def _joined(parts: Iterable[str]) -> Markup:
    return Markup("".join(map(_escaped, parts)))


class HtmlWriter:
    """`address` gives where a link leads, or None if it leads nowhere. Entries mark the text that is `sought`."""

    def __init__(self, address: Callable[[doc.RunLink | doc.PageLink], str | None], sought: str | None = None) -> None:
        self._address, self._sought = address, sought

    def document(self, document: doc.Document) -> Markup:
        return _joined(map(self._block, document))

    def _block(self, block: doc.Block) -> Markup:
        match block:
            case doc.Paragraph():
                return _element("p", self.inline(block.text)) if block.text else Markup()
            case doc.Heading():
                return _element("h1" if block.is_title else "h2", self.inline(block.text))
            case doc.Notice():
                classes = f"notice bold {block.tone}" if isinstance(block, doc.Conclusion) else f"notice {block.tone}"
                return _element("p", self.inline([block.lead, block.rest]), classes=classes)
            case doc.Doubts():
                return self._doubts(block)
            case doc.Facts():
                return self._facts(block)
            case doc.Table():
                return self._table(block)
            case doc.Code():
                return self.lines(block.lines)
            case doc.Excerpt():
                classes = "card padded diffed"
                parts = _element("summary", self.inline(block.caption), classes="heads"), self.lines(block.lines)
                return _element("details", *parts, classes=classes, is_open=not block.is_folded, data_row="true")
            case doc.Details():
                return _element("h2", block.title) + self.document(block.blocks)
            case doc.Entry():
                return self._entry(block)
            case doc.Next():
                return self.lines(block.commands)
            case _:
                assert_never(block)

    def inline(self, text: doc.Inline) -> Markup:
        match text:
            case str():
                return escape(inert(text))
            case doc.Quoted():
                return escape(visible(text.text) if text.keeps_lines else inert(text.text))
            case doc.Gauge():
                filled = _element("rect", width=f"{text.part / text.whole:.1%}", height="8")
                return _element("svg", filled, classes="rate wide", width="80", height="8", aria_hidden="true")
            case doc.RunLink(text=None):
                return self._link(text, short(text.run_id), classes="id")
            case doc.RunLink() | doc.PageLink():
                return self._link(text, self.inline(text.text or ""))
            case tuple((inner, str(style))):
                return _element("span", self.inline(inner), classes=style)
            case _:
                return _joined(map(self.inline, text))

    def _link(self, link: doc.RunLink | doc.PageLink, text: str, classes: str = "", title: str = "") -> Markup:
        if address := self._address(link):
            return _element("a", text, href=address, classes=classes, title=title)
        return Markup() if isinstance(link, doc.PageButton) else _element("span", text, classes=classes)

    def lines(self, lines: Iterable[doc.Inline]) -> Markup:
        return _element("pre", *(self.inline(line) + "\n" for line in lines), classes="lines")

    def _doubts(self, doubts: doc.Doubts) -> Markup:
        shown = self.document(doubts.notices[: doubts.count_max])
        if rest := doubts.notices[doubts.count_max :]:
            shown += _element("details", _element("summary", counted(len(rest), "more reason")), self.document(rest))
        return shown

    def _facts(self, facts: doc.Facts) -> Markup:
        known = [[(name, "dim"), " ", value] for name, value in facts.values.items() if value is not None]
        return _element("div", *(_element("div", self.inline(fact)) for fact in known), classes="facts")

    def _table(self, table: doc.Table) -> Markup:
        rows = list(table.rows)
        wrapping = (at for row in rows for at, cell in enumerate(row) if len(doc.plain(cell)) > _NARROW_CELL_CHARS_MAX)
        classes = dict.fromkeys(wrapping, "why") | dict.fromkeys(table.numeric, "n")

        def cells(name: str, row: Sequence[doc.Inline]) -> Iterable[Markup]:
            return (_element(name, self.inline(cell), classes=classes.get(at, "")) for at, cell in enumerate(row))

        head = _element("thead", _element("tr", *cells("th", table.header)))
        body = _element("tbody", *(_element("tr", *cells("td", row), data_row="true") for row in rows))
        title = _element("h2", table.title) if table.title else Markup()
        return title + _element("div", _element("table", head, body), classes="card scroll")

    def _entry(self, entry: doc.Entry) -> Markup:
        is_data = entry.label not in _PROSE_LABELS
        said = [self.long_text(entry.text, entry.style, is_data=is_data)] if entry.text else []
        if entry.note:
            said.append(_element("span", entry.note, classes="note"))
        if entry.patch:
            is_open = len(entry.patch) <= _OPEN_PATCH_LINES_MAX or bool(self._sought and entry.shows(self._sought))
            size = _element("summary", counted(len(entry.patch), "line"), classes="note")
            said.append(_element("details", size, self.lines(entry.patch), classes="patch", is_open=is_open))
        event = doc.PageLink("", "event", {"id": entry.run_id, "seq": entry.seq})
        return _element(
            "div",
            self._link(event, str(entry.seq), classes="seq", title="All its fields"),
            _element("span", entry.label.lower(), classes=f"label {entry.label_style}"),
            _element("div", *said, classes="said"),
            classes=f"entry depth{min(entry.depth, _DEPTH_MAX)} {'data' if is_data else 'prose'}",
        )

    def long_text(self, text: str, style: str = "", *, is_data: bool = True) -> Markup:
        """Text that is folded if it is long, but whole. Data is folded sooner, and unfolds indented."""
        chars_max, lines_max = (240, 5) if is_data else (600, 8)
        head = "\n".join(text[:chars_max].split("\n")[:lines_max])
        if len(text) - len(head) <= _UNFOLDED_CHARS_MAX:
            return _element("div", self.marked(text), classes=f"text {style}")
        is_found = bool(self._sought and self._sought in text)
        size = _element("span", counted(len(text), "character"), classes="more")
        summary = _element("summary", _element("span", f"{head}…", classes="text"), size)
        whole = _element("div", self.marked(_indented(text) if is_data and not is_found else text), classes="text")
        return _element("details", summary, whole, classes=f"long {style}", is_open=is_found)

    def marked(self, text: str) -> Markup:
        """The text with each match of what is sought marked."""
        if not self._sought:
            return _escaped(text)
        return _element("mark", self._sought).join(map(_escaped, text.split(self._sought)))


def _indented(text: str) -> str:
    """JSON with a member to a line. Only the space between tokens changes, so a number keeps its every digit."""
    try:
        return msgspec.json.format(text, indent=2)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return text
