"""What passes between a campaign and its workers."""

from typing import Any, NamedTuple

import msgspec

from tracestore.engine.running.plan import Plan
from tracestore.engine.running.sandbox.settings import FREE, Confinement
from tracestore.engine.running.session import Pattern
from tracestore.engine.scenarios.setting import Setting
from tracestore.engine.verdicts.invariants.check import Unjudged
from tracestore.engine.verdicts.invariants.failure_key import FailureKey
from tracestore.traces import Violation

UNREPORTED_MAX = 50
"""Quick runs are judged this many at a time. Taking turns run by run costs a fifth more, in cache misses."""

ENDED_OVERDUE_RUN = 75
"""The exit status of a worker that had to leave to be rid of its agent."""


class Assignment(msgspec.Struct, frozen=True):
    """What the runs of one agent have in common."""

    setting: Setting
    logged_setting: Any
    patterns: list[Pattern] | None
    agent: str
    campaign: str | None = None
    origin: str = "campaign"
    parent_run_id: str | None = None
    keeps_lines: bool = False
    reuse: Plan | None = None
    """What may go live, when calls are first looked for in `recordings`."""
    recordings: bytes = b""
    confinement: Confinement = FREE
    """Of a command."""


class Job(NamedTuple):
    ordinal: int | None
    trial: int
    seed: int | None
    scenario: Any = None
    """In plain form. With None, the worker draws it. Otherwise `seed` draws the one that it was made from."""


class Casualty(NamedTuple):
    """What a dead worker left: perhaps some runs that ended but were not reported, and then the one it died in."""

    mark: str
    """What the ids of that worker's segments end with."""
    run_ids: list[str]
    reason: str | None = None
    """How to end that last one. With None, it is tried again."""
    detail: str = ""


class Outcome(msgspec.Struct, array_like=True, gc=False):
    """A run as a campaign judges it. All of it can be computed again from the log."""

    run_id: str
    agent: str | None
    ordinal: int | None
    trial: int | None
    seed: int | None
    scenario_id: str | None
    terminal_reason: str | None
    duration_ms: float | None
    violations: list[Violation]
    cause: FailureKey | None
    unknown: list[Unjudged]
    bins: list[int]
    unmeasured: dict[str, str]
    faults_fired: int
    faults_unfired: list[str]
    unmocked: list[str]
    """Tools that the scenario mocks, and that really ran, since they are not captured."""
    lines: bytes = b""
