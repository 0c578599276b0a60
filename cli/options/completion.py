"""What the shell offers for a value: runs, campaigns and agents from the store, and otherwise files."""

import contextlib
import re
from functools import partial
from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem

import tracestore
from tracestore.cli.reports.text import short
from tracestore.errors import TracestoreError
from tracestore.store import location

if TYPE_CHECKING:
    from tracestore.engine.analysis.listings import NameColumn

_NEWEST_MAX = 50
_COLUMNS: dict[str, "NameColumn"] = {
    **dict.fromkeys(("run", "runs", "a", "b"), "run_id"),
    **dict.fromkeys(("campaign", "base", "candidate", "learn_from"), "campaign"),
    **dict.fromkeys(("agent", "agents", "base_agent"), "agent"),
}


def teach(command: click.Command) -> None:
    """Give each of a command's text parameters its completions."""
    for parameter in command.params:
        if parameter.type in (click.STRING, click.UNPROCESSED):
            complete = partial(_stored, column) if (column := _COLUMNS.get(parameter.name or "")) else _files
            parameter.shell_complete = complete  # type: ignore[method-assign]


def _files(ctx: click.Context, incomplete: str) -> list[CompletionItem]:
    return [CompletionItem(incomplete, type="file")]


def _stored(column: "NameColumn", ctx: click.Context, incomplete: str) -> list[CompletionItem]:
    from tracestore.engine.analysis.listings import names_in

    path, names = ctx.meta.get("store") or ctx.find_root().params["store"], []
    with contextlib.suppress(TracestoreError), tracestore.open(location(path), create=False) as store:
        names = names_in(store, column, incomplete, _NEWEST_MAX)
    if column == "run_id":
        names = ["last", *(name if len(incomplete) > len(short(name)) else short(name) for name in names)]
    # The shell would put any other name on the command line unquoted.
    return [
        CompletionItem(name) for name in names if name.startswith(incomplete) and re.fullmatch(r"[\w.:/@+-]+", name)
    ]
