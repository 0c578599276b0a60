"""Notes on rules that played no part in an outcome, though a user may well think that they did."""

import shlex
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from tracestore import Store
from tracestore.cli.options.common import Names
from tracestore.cli.reports.suggestions import judging_words
from tracestore.cli.reports.text import cut, inert

if TYPE_CHECKING:
    from tracestore.engine.verdicts.outcomes import Judgement

_CAMPAIGNS_NOTED_MAX = 5


def note_rules_left_out(store: Store, run_ids: Iterable[str], spec: str | None, invariants: Names = ()) -> None:
    """Unless rules were chosen, say which ones a campaign had. Its failures would otherwise count as passes."""
    if spec or invariants:
        return
    from tracestore.engine.analysis.own_rules import campaigns_with_own_rules

    for campaign, setting in campaigns_with_own_rules(store, store.selected(run_ids), _CAMPAIGNS_NOTED_MAX):
        words = judging_words(setting.located(setting.spec or setting.target), setting.invariants)
        names = cut(", ".join(setting.own_invariants), 200)
        _say_once(
            f"note: the campaign {cut(str(campaign), 60)} was held to {names}, which this leaves out. "
            f"To judge as it did, add {cut(shlex.join(words), 500)}"
        )


def note_rules_outranked(judgement: "Judgement", spec: str | None, invariants: Names) -> None:
    """If rules were chosen, say so when every outcome was decided without them."""
    from tracestore.engine.verdicts.outcomes import Basis

    bases = {outcome.basis for outcome in judgement.outcomes.values()} - {None}
    if (spec or invariants) and bases and Basis.INVARIANTS not in bases:
        _say_once("No invariant decided a run, since scores and labels come first. `check` and --violates apply them.")


def _say_once(note: str) -> None:
    """Print a note, unless a filter has printed it already."""
    said = click.get_current_context().meta.setdefault("notes", set())
    if note not in said:
        said.add(note)
        click.echo(inert(note), err=True)
