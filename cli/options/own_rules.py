"""A campaign is held to its target's invariants as it runs, but later commands never run a file unasked."""

import shlex
from collections.abc import Iterable

import click

from tracestore import InputError, Store
from tracestore.cli.options.common import Names
from tracestore.cli.reports.suggestions import judging_words
from tracestore.cli.reports.text import fold
from tracestore.index.rows import CHOSEN, to_json

_CAMPAIGNS_MAX = 5

_ONE_RUN_EACH = f"""
    SELECT campaign, min(run_id) FROM runs WHERE {CHOSEN} AND origin = 'campaign'
    GROUP BY 1 ORDER BY max(logged_at) DESC LIMIT {_CAMPAIGNS_MAX}"""


def note_rules_left_out(store: Store, run_ids: Iterable[str], spec: str | None, invariants: Names = ()) -> None:
    """Unless rules were chosen, say which ones a campaign had. Its failures would otherwise count as passes."""
    if spec or invariants:
        return
    for campaign, run_id in store.sql(_ONE_RUN_EACH, [to_json(list(run_ids))]).fetchall():
        from tracestore.engine.scenarios.setting import given_to, setting_of

        try:
            setting = setting_of(given) if (given := given_to(store.trace(run_id))) else None
        except InputError:
            continue
        if setting and setting.own_invariants:
            words = judging_words(setting.located(setting.spec or setting.target), setting.invariants)
            names = fold(", ".join(setting.own_invariants), 200)
            click.echo(
                f"note: the campaign {fold(str(campaign), 60)} was held to {names}, which this leaves out. "
                f"To judge as it did, add {fold(shlex.join(words), 500)}",
                err=True,
            )
