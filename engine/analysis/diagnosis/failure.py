"""What a classifier is given, and what it gives back."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from tracestore.engine.verdicts.expectations.definition import Expectations
from tracestore.engine.verdicts.expectations.layers import Miss
from tracestore.events import Event, RunStarted, ScenarioGiven
from tracestore.traces import Trace

UNKNOWN = "unknown"

_NAMING = {"name": "scenario", "tags": [], "applies_to": []}


class Sibling(msgspec.Struct, frozen=True, gc=False):
    """Another run of the same scenario, by the same agent in the same campaign."""

    run_id: str
    passed: bool
    sampling: dict[str, float]
    same_input: bool
    """It had the same prompts and faults, and equal calls got equal results."""
    actions: list[tuple[str, Any]] = []
    """The tool and the arguments of each call that succeeded, and whose name says that it changes something."""


class Failure(msgspec.Struct, frozen=True):
    """A failed run, without its scenario's name and tags, which could give the answer away."""

    trace: Trace
    expected: Expectations | None
    """None for a run that no scored scenario applies to."""
    misses: Sequence[Miss]
    """What the layers found. For a run that invariants failed, their violations, in the layer `invariant`."""
    siblings: Sequence[Sibling] = ()


class Cause(msgspec.Struct, frozen=True):
    category: str
    seq: int | None
    """The event that shows it."""
    evidence: str
    confidence: float
    """From 0 to 1. It ranks the strength of the evidence, and is no measured probability."""
    fix: str = ""
    tool: str | None = None
    """The one that the fix is about."""


Classifier = Callable[[Failure], Cause | None]


def blinded(trace: Trace, expected: Expectations | None, misses: list[Miss], siblings: list[Sibling]) -> Failure:
    nameless = Trace(list(map(_nameless, trace.stored.events)), lost_events=trace.lost_events, tagged=True)
    return Failure(nameless, expected and expected.model_copy(update=_NAMING), misses, siblings)


def _nameless(event: Event) -> Event:
    if isinstance(event, RunStarted):
        return replace(event, scenario_id=None, tags=None, source=None, extra=None)
    if isinstance(event, ScenarioGiven) and isinstance(event.scenario, dict):
        world = {key: value for key, value in event.scenario.items() if key not in ("name", "expected")}
        return replace(event, scenario=world, setting={})
    return event
