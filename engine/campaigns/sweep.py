"""One agent's scenarios: which come next, which the log has already, and their assessments in order."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from functools import cached_property, partial
from itertools import islice

from tracestore.engine.campaigns.assessment import Assessment, Assessor
from tracestore.engine.campaigns.jobs import Assignment, Job
from tracestore.engine.campaigns.resuming import Slot
from tracestore.engine.campaigns.target import Target
from tracestore.engine.campaigns.workers import Workers
from tracestore.prices.book import prices_of
from tracestore.store import Store

_BATCH_MAX = 1000
_BATCHES_AHEAD = 4


class Sweep:
    """Hands an agent's jobs to the workers in batches, and skips those whose runs are `logged` already."""

    def __init__(
        self, store: Store, workers: Workers, target: Target, assignment: Assignment, logged: dict[Slot, str]
    ) -> None:
        self.logged = logged
        self.resumed = 0
        self._store, self._workers, self._target, self._assignment = store, workers, target, assignment
        self._batch_size = 1

    def assessments(self, jobs: Iterable[Job], count: int) -> Iterator[Assessment]:
        """The assessment of each of `count` jobs, in their order."""
        waiting: deque[tuple[list[Job], Future[list[Assessment]] | None]] = deque()
        source, width = iter(jobs), self._workers.width
        while count or waiting:
            while count and len(waiting) < _BATCHES_AHEAD * width:
                batch = list(islice(source, min(self._batch_size, -(-count // (2 * width)))))
                count -= len(batch)
                new = [job for job in batch if job[:2] not in self.logged] if self.logged else batch
                waiting.append((batch, self._workers.submit(self._assignment, new) if new else None))
            batch, future = waiting.popleft()
            fresh = future.result() if future else []
            self._resize(fresh)
            yield from fresh if len(fresh) == len(batch) else self._with_logged(batch, fresh)

    def _resize(self, assessments: list[Assessment]) -> None:
        """Fit the batch size: quick runs go many at a time, to spare messages, and slow ones singly, to be shared."""
        took_s = sum(assessment.duration_ms or 0 for assessment in assessments) / 1000
        fitting = len(assessments) * self._workers.batch_s / took_s if took_s else _BATCH_MAX
        self._batch_size = max(1, int(min(fitting, _BATCH_MAX, 4 * self._batch_size)))

    def _with_logged(self, batch: list[Job], fresh: list[Assessment]) -> Iterator[Assessment]:
        new, traces = iter(fresh), self._store.traces([self.logged[job[:2]] for job in batch if job[:2] in self.logged])
        for job in batch:
            self.resumed += job[:2] in self.logged
            yield self._assess(next(traces)) if job[:2] in self.logged else next(new)

    @cached_property
    def _assess(self) -> Assessor:
        rules = self._target.rules(self._assignment.setting)
        return Assessor(
            rules,
            partial(self._store.add_to, sync=False),
            prices_of(self._store.path),
            keeps_lines=self._assignment.keeps_lines,
        )
