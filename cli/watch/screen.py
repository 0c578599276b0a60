"""Where `watch` prints: lines that scroll, above one line of prompt."""

import shutil
import sys
from collections.abc import Iterable, Mapping

import click
from rich.text import Text

from tracestore import Update
from tracestore.cli.reports.document import Inline
from tracestore.cli.reports.terminal import console, entry_lines, styled
from tracestore.cli.reports.text import inert
from tracestore.cli.watch.updates import gutter, raw_entries, update_entries
from tracestore.cli.watch.views import VIEWS
from tracestore.engine.exchange.export.rows import json_text
from tracestore.engine.support.renderers import Renderer, Renderers
from tracestore.traces.files import shown_body

_ERASE_LINE = "\r\x1b[K"


class LiveScreen:
    """Prints updates in one view, as lines or as JSON."""

    def __init__(self, view: str, renderers: Mapping[str, Renderer], *, full: bool, jsonl: bool) -> None:
        self._view, self._full, self._jsonl = view, full, jsonl
        self._renderers = Renderers(renderers, self.remark)
        self._console = console()
        self._is_terminal = sys.stdout.isatty()
        self._prompt = Text()

    def show(self, update: Update) -> None:
        if not VIEWS[self._view](update):
            return
        if self._jsonl:
            sys.stdout.buffer.write(json_text(_as_json(update)).encode() + b"\n")
            return
        width = shutil.get_terminal_size().columns if self._is_terminal else None
        if self._view == "debug":
            entries = raw_entries(update, full=self._full)
        else:
            entries = update_entries(update, self._renderers.text(update), full=self._full)
        self._print(line for entry in entries for line in entry_lines(entry, gutter(update), width))

    def say(self, *lines: Inline) -> None:
        self._print(map(styled, lines))

    def _print(self, lines: Iterable[Text]) -> None:
        self.clear_prompt()
        for line in lines:
            if self._is_terminal:
                self._console.print(line, soft_wrap=True)
            else:  # Many times quicker, which a campaign needs.
                sys.stdout.write(line.plain + "\n")

    def remark(self, text: str) -> None:
        self.clear_prompt()
        sys.stdout.flush()
        click.echo(f"tracestore: {inert(text, lines=True)}", err=True)

    def clear_prompt(self) -> None:
        if self._prompt:
            self.prompt("")

    def prompt(self, text: Inline) -> None:
        """Show a line until something else is printed. It is cut to the width, since only one line can be erased."""
        prompt = styled(text)
        if prompt.plain != self._prompt.plain:
            sys.stdout.write(_ERASE_LINE if self._prompt else "")
            self._prompt, cut = prompt, prompt.copy()
            cut.truncate(shutil.get_terminal_size().columns - 1, overflow="ellipsis")
            self._console.print(cut, end="", soft_wrap=True)


def _as_json(update: Update) -> dict[str, object]:
    event, lost = update.event, {"lost": update.lost} if update.lost else {}
    return {"run_id": update.run_id, "seq": event.seq, "ts": event.ts, "type": event.type, **shown_body(event), **lost}
