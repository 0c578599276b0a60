"""Follow the runs that are under way, and those that begin, giving each event once.

A repeat is known by its writer's count. Only the latest runs are remembered. A run that began no later than one which
has been forgotten is never taken up, so a rewrite that copies it repeats nothing either.
"""

import time
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tracestore.errors import DamageWarning, InputError
from tracestore.events import RunEnded, RunStarted
from tracestore.events.lines import from_lines
from tracestore.log.follower import Arrival, LogTail, live_lines
from tracestore.log.reader import Problem
from tracestore.traces.updates import RunContext, Update, ends_run

POLL_S = 0.05

_RUNS_MAX = 10_000
"""How many runs that are under way are remembered, and again how many that are over."""


@dataclass(slots=True)
class _Followed:
    """What is remembered of a run that is followed."""

    context: RunContext
    began_us: int
    opener: str
    """The writer that began it, and alone can end it."""
    segment: str
    """Where the opener last wrote."""
    counts: dict[str, int] = field(default_factory=dict)
    has_ended: bool = False


def _warn(problem: Problem) -> None:
    warnings.warn(str(problem), DamageWarning, stacklevel=2)


class Follower:
    """The updates of live runs, with values in stored form. One thread at a time may use it."""

    def __init__(
        self,
        store: Path,
        run: str | None = None,
        campaign: str | None = None,
        agent: str | None = None,
        since_s: float = 0,
        on_damage: Callable[[Problem], None] = _warn,
    ) -> None:
        """Follow the matching runs, and those opened inside them. `run` is the start of an id, or `last`."""
        if not 0 <= since_s < 1e12:
            raise InputError(f"since must be a number of seconds from 0 up, not {since_s!r}")
        self._horizon_us = time.time_ns() // 1000 - (0 if run == "last" else int(since_s * 1e6))
        self._run, self._campaign, self._agent = run, campaign, agent
        self._open: OrderedDict[str, _Followed] = OrderedDict()
        self._over: OrderedDict[str, _Followed] = OrderedDict()
        self._earlier = _under_way(store)
        chosen = {run_id: began_us for run_id, (began_us, start) in self._earlier.items() if self._matches(start)}
        if run == "last" and chosen:
            outermost = [run_id for run_id in chosen if self._earlier[run_id][1].outer_run_id not in chosen]
            self._run = max(outermost or chosen, key=chosen.__getitem__)
        # A process that joined one of those runs may have come and gone.
        self._tail = LogTail(store, min([self._horizon_us, *chosen.values()]), on_damage)
        self.has_earlier = bool(chosen)
        """Whether any of the runs asked for was already under way."""

    @property
    def is_finished(self) -> bool:
        """Whether it was asked for one run, and that is over."""
        return bool(self._run and self._over and not self._open)

    def __iter__(self) -> Iterator[Update]:
        while True:
            yield from self.poll()
            if self.is_finished:
                return
            time.sleep(POLL_S)

    def poll(self) -> Iterator[Update]:
        """What is new. It never waits."""
        # Asked first, so that a writer who has only moved to a new segment is found there.
        losses = {segment: self._tail.loss(segment) for segment in {run.segment for run in self._open.values()}}
        for arrival in self._tail.poll():
            if update := self._take(arrival):
                yield update
        for run_id, run in list(self._open.items()) if any(losses.values()) else ():
            if loss := losses.get(run.segment):
                self._retire(run_id)
                end = RunEnded(run_id=run_id, ts=time.time_ns() // 1000, reason="incomplete")
                yield run.context.update(end, loss)

    def _take(self, arrival: Arrival) -> Update | None:
        envelope, run_id = arrival.envelope, arrival.envelope.run_id
        run = self._open.get(run_id) or self._over.get(run_id)
        if run is None and envelope.type == "run_start":
            run = self._take_up(arrival)
        if run is None:
            return None
        if envelope.n < run.counts.get(envelope.writer, 0):
            # The opener repeats the start in each new segment. A rewrite's copy sorts earlier.
            if envelope.type == "run_start" and arrival.segment > run.segment:
                run.segment = arrival.segment
            return None
        run.counts[envelope.writer] = envelope.n + 1
        [event] = from_lines(arrival.text)
        update = run.context.update(event)
        if update.ends:
            run.has_ended = True
            self._retire(run_id)
        elif envelope.writer == run.opener and not run.has_ended:
            run.segment = arrival.segment
            if run_id in self._over:  # It was given up for lost too soon.
                self._open[run_id] = self._over.pop(run_id)
        return update

    def _take_up(self, arrival: Arrival) -> _Followed | None:
        if (found := _beginning(arrival)) is None:
            return None
        began_us, start = found
        if self._earlier.pop(start.run_id, None) is None and began_us < self._horizon_us:
            return None
        if not self._matches(start) and start.outer_run_id not in self._open:
            return None
        if self._run == "last":  # None was under way, so it is the next.
            self._run = start.run_id
        run = self._open[start.run_id] = _Followed(RunContext(start), began_us, start.writer, arrival.segment)
        if len(self._open) > _RUNS_MAX:
            self._retire(next(iter(self._open)))
        return run

    def _matches(self, start: RunStarted) -> bool:
        is_named = self._run in (None, "last") or start.run_id.startswith(self._run or "")
        return is_named and self._campaign in (None, start.campaign) and self._agent in (None, start.agent)

    def _retire(self, run_id: str) -> None:
        if run_id in self._open:
            self._over[run_id] = self._open.pop(run_id)
        if len(self._over) > _RUNS_MAX:
            self._horizon_us = max(self._horizon_us, self._over.popitem(last=False)[1].began_us + 1)


def _beginning(arrival: Arrival) -> tuple[int, RunStarted] | None:
    """When a run began, and its start. A run that was imported from a file was never live, and has neither."""
    [start] = from_lines(arrival.text)
    if not isinstance(start, RunStarted) or (start.origin == "imported" and start.source is not None):
        return None
    return start.imported_at or start.ts or 0, start


def _under_way(store: Path) -> dict[str, tuple[int, RunStarted]]:
    starts: dict[str, Arrival] = {}
    for arrival in live_lines(store):
        run_id, kind = arrival.envelope.run_id, arrival.envelope.type
        if kind == "run_start":
            starts.setdefault(run_id, arrival)
            if len(starts) > _RUNS_MAX:
                del starts[next(iter(starts))]
        elif kind == "run_end" or (kind == "span" and ends_run(from_lines(arrival.text)[0])):
            starts.pop(run_id, None)
    return {run_id: found for run_id, arrival in starts.items() if (found := _beginning(arrival))}
