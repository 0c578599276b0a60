"""A note on the invariants that a campaign was run under, since later commands never run its file unasked."""

import shlex
from collections.abc import Iterable

import click

from tracestore import Store
from tracestore.cli.options.common import Names
from tracestore.cli.reports.suggestions import judging_words
from tracestore.cli.reports.text import cut, inert


def note_rules_left_out(store: Store, run_ids: Iterable[str], spec: str | None, invariants: Names = ()) -> None:
    """Unless rules were chosen, say which ones a campaign had. Its failures would otherwise count as passes."""
    if spec or invariants:
        return
    from tracestore.engine.analysis.own_rules import campaigns_with_own_rules

    noted = click.get_current_context().meta.setdefault("noted campaigns", set())  # A filter may have said it.
    for campaign, setting in campaigns_with_own_rules(store, store.selected(run_ids)):
        if campaign in noted:
            continue
        noted.add(campaign)
        words = judging_words(setting.located(setting.spec or setting.target), setting.invariants)
        names = cut(", ".join(setting.own_invariants), 200)
        note = (
            f"note: the campaign {cut(str(campaign), 60)} was held to {names}, which this leaves out. "
            f"To judge as it did, add {cut(shlex.join(words), 500)}"
        )
        click.echo(inert(note), err=True)
