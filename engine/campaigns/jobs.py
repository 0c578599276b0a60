"""What a campaign sends to its workers."""

from typing import Any, NamedTuple

import msgspec

from tracestore.engine.running.plan import Plan
from tracestore.engine.running.sandbox.settings import FREE, Confinement
from tracestore.engine.running.session import Pattern
from tracestore.engine.scenarios.setting import Setting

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
    rules: Any = None
    """What each run declares that it is held to."""
    origin: str = "campaign"
    parent_run_id: str | None = None
    keeps_lines: bool = False
    """Each run's events come back with its assessment."""
    reuse: Plan | None = None
    """What may go live, when calls are first looked for in `recordings`."""
    recordings: bytes = b""
    confinement: Confinement = FREE
    """How the agent is confined, if it is a command."""
    sources: frozenset[str] = frozenset()
    """The files that the setting's digest covers, by the names that `files_read` would give them."""


class Job(NamedTuple):
    """One run to make: a trial of a scenario."""

    ordinal: int | None
    trial: int
    seed: int | None
    scenario: Any = None
    """The scenario in plain form, which was made from the one that `seed` draws. With None, it is that one."""


class DeadWorker(NamedTuple):
    """What a dead worker left: perhaps some runs that ended but were not reported, and then the one it died in."""

    mark: str
    """What the ids of that worker's segments end with."""
    run_ids: list[str]
    reason: str | None = None
    """How to end that last one. With None, it is tried again."""
    detail: str = ""
