"""Shards on this machine or on a Dask cluster, and how cases are shared out among them."""

import os
import queue
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import NamedTuple, Protocol

from tracestore.engine.bundles.format.models import Case
from tracestore.engine.bundles.runner.cluster import ClusterShards
from tracestore.engine.bundles.runner.config import ShardConfig
from tracestore.engine.bundles.runner.shard import Batch, CaseResult, Shard
from tracestore.engine.bundles.runner.shard_process import ShardProcess
from tracestore.errors import InputError
from tracestore.limits import MIB

MODES = ("process", "thread")

_BATCH_MAX = 256
_BATCH_BYTES_MAX = 8 * MIB


class LoadedCase(NamedTuple):
    """A case with its inputs."""

    ordinal: int
    case: Case
    blobs: dict[str, bytes]


class Shards(Protocol):
    width: int
    mode: str

    def submit(self, batch: Batch) -> "Future[list[CaseResult]]": ...

    def close(self) -> None: ...


def open_shards(
    config: ShardConfig, cases: int, workers: int | None, mode: str | None, scheduler: str | None
) -> Shards:
    if mode not in (None, *MODES):
        raise InputError(f"there is no shard mode {mode!r}: choose {' or '.join(MODES)}")
    if workers is not None and workers < 1:
        raise InputError(f"it takes one worker at least, and not {workers}")
    if scheduler:
        return ClusterShards(config, scheduler)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    width = max(min(workers or cores, cases), 1)
    return _LocalShards(config, width, mode or ("process" if width > 1 else "thread"))


def run_all(
    shards: Shards, config: ShardConfig, cases: Iterable[LoadedCase]
) -> Iterator[list[tuple[LoadedCase, CaseResult]]]:
    """A batch at a time, as each ends. A shard hands back what it has no time for, so slow cases spread out."""
    source, returned, size = iter(cases), deque[LoadedCase](), 1
    running: dict[Future[list[CaseResult]], list[LoadedCase]] = {}

    def next_batch() -> list[LoadedCase]:
        batch: list[LoadedCase] = []
        room = _BATCH_BYTES_MAX
        while len(batch) < size and room > 0 and (loaded := returned.popleft() if returned else next(source, None)):
            batch.append(loaded)
            room -= sum(map(len, (*loaded.blobs.values(), *loaded.case.argv, *loaded.case.env.values())))
        return batch

    while True:
        while len(running) < 2 * shards.width and (batch := next_batch()):
            running[shards.submit([(case.id, config.launch(case, blobs)) for _, case, blobs in batch])] = batch
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            batch, outcomes = running.pop(future), future.result()
            returned.extendleft(reversed(batch[len(outcomes) :]))
            size = min(2 * len(outcomes), _BATCH_MAX)
            yield list(zip(batch, outcomes, strict=False))


class _LocalShards:
    _BATCH_S = 0.25

    def __init__(self, config: ShardConfig, width: int, mode: str) -> None:
        self.width, self.mode = width, mode
        self._threads = ThreadPoolExecutor(width)
        self._idle = queue.SimpleQueue[Shard | ShardProcess]()
        self._starts: list[Future[Shard | ShardProcess]] = [
            self._threads.submit(Shard if mode == "thread" else ShardProcess, config) for _ in range(width)
        ]
        try:
            for start in self._starts:
                self._idle.put(start.result())
        except BaseException:
            self.close()
            raise

    def submit(self, batch: Batch) -> "Future[list[CaseResult]]":
        return self._threads.submit(self._run, batch)

    def _run(self, batch: Batch) -> list[CaseResult]:
        shard = self._idle.get()
        outcomes = shard.run(batch, self._BATCH_S)
        self._idle.put(shard)
        return outcomes

    def close(self) -> None:
        shards = [start.result() for start in self._starts if start.exception() is None]
        self._threads.shutdown(wait=False, cancel_futures=True)
        for shard in shards:
            shard.interrupt()
            self._idle.put(shard)  # One that failed was not put back, and a thread may be waiting for it.
        self._threads.shutdown()
        for shard in shards:
            shard.close()
