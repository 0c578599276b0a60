"""The campaigns that were run under invariants of their own, which a later reader applies only when told to."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tracestore.errors import InputError
from tracestore.selection import Selection
from tracestore.store import Store

if TYPE_CHECKING:
    from tracestore.engine.scenarios.setting import Setting

_ONE_RUN_EACH = """
    SELECT campaign, min(run_id) FROM runs WHERE origin = 'campaign'
    GROUP BY 1 ORDER BY max(logged_at) DESC"""


def campaigns_with_own_rules(
    store: Store, selection: Selection, newest: int | None = None
) -> Iterator[tuple[str | None, "Setting"]]:
    """Each such campaign of a selection, or among its `newest` campaigns, with the setting that it logged."""
    for campaign, run_id in selection.sql(_ONE_RUN_EACH).fetchall()[:newest]:
        # Most selections hold no campaign's runs, and need not import the scenarios.
        from tracestore.engine.scenarios.setting import given_to, setting_of

        try:
            given = given_to(store.trace(run_id))
            setting = setting_of(given) if given else None
        except InputError:
            continue
        if setting and setting.own_invariants:
            yield campaign, setting
