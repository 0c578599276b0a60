"""What a run logged of the rules that it was run under."""

from typing import Any

import msgspec

from tracestore.events import RulesApplied
from tracestore.traces import Trace


class Declaration(msgspec.Struct, frozen=True):
    """Rules in the form that the log keeps."""

    invariants: list[Any] = []
    defaults: bool = True
    """False if the default invariants were turned off."""
    score: str | None = None
    suite: bool = False
    """A suite was named. Which of its scenarios apply is known only once the run has ended."""
    expected: list[Any] | None = None
    """The scenarios that did."""
    placeholders: list[list[str]] = []
    """The placeholders that were compared with `expected`, each with the text there that it stands for, if any."""
    model: list[Any] | None = None
    """The groups of its coverage model."""


def with_expectations(trace: Trace) -> Declaration:
    """A run's latest declaration that has expectations, or an empty one if none can be read."""
    logged = [trace.start.rules, *(event.rules for event in trace.rare(RulesApplied))]
    try:
        return latest_expecting(msgspec.convert([one for one in logged if one], list[Declaration]))
    except msgspec.ValidationError:
        return Declaration()


def latest_expecting(declared: list[Declaration]) -> Declaration:
    return next((one for one in reversed(declared) if one.expected), Declaration())
