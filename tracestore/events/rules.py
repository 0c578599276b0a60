"""The event for the rules that a run is held to."""

from typing import Any

from tracestore.events.vocabulary import Event


class RulesApplied(Event, frozen=True, kw_only=True, tag="rules"):
    """Rules that were applied to a run once it had ended, and what those that are Python said of it."""

    rules: Any = None
    """More rules, in the form of `RunStarted.rules`."""
    results: Any = None
    """For each Python rule, its name and digest, and its violation or why it could not judge."""
    bins: Any = None
    """For each coverage group that is Python, its name, and the bins that were hit or why it could not tell."""
