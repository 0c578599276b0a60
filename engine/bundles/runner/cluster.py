"""Shards on a Dask cluster. Cases and their inputs travel, and outcomes come back, but the build must be there."""

import pickle
import threading
from concurrent.futures import Future
from functools import partial

from tracestore.engine.bundles.runner.config import ShardConfig
from tracestore.engine.bundles.runner.shard import Batch, CaseResult, Shard
from tracestore.engine.support.cluster import Cluster, ClusterError

_BATCH_S = 2.0
_IDLE_S_MAX = 20

_idle: dict[threading.Thread, tuple[bytes, Shard]] = {}
"""On a worker: each waiting shard, under the timer that will close it, since no word may come of a replay's end."""


class ClusterShards:
    mode = "thread"

    def __init__(self, config: ShardConfig, address: str) -> None:
        self._cluster, self._config = Cluster(address), pickle.dumps(config)
        self.width = self._cluster.width

    def submit(self, batch: Batch) -> "Future[list[CaseResult]]":
        return self._cluster.submit(partial(_run, self._config, batch), list)

    def close(self) -> None:
        self._cluster.close()


def _run(pickled_config: bytes, batch: Batch) -> list[CaseResult]:
    shard = _shard_for(pickled_config)
    try:
        outcomes = shard.run(batch, _BATCH_S)
    except BaseException:
        shard.close()
        raise
    timer = threading.Timer(_IDLE_S_MAX, _close_if_still_idle)
    _idle[timer], timer.daemon = (pickled_config, shard), True
    timer.start()
    return outcomes


def _shard_for(pickled_config: bytes) -> Shard:
    for timer, (known, shard) in list(_idle.items()):
        if known == pickled_config and _idle.pop(timer, None) is not None:
            assert isinstance(timer, threading.Timer)
            timer.cancel()
            return shard
    config: ShardConfig = pickle.loads(pickled_config)
    if not config.is_here():
        raise ClusterError(f"a worker does not have the same build at {config.build}")
    return Shard(config)


def _close_if_still_idle() -> None:
    if waiting := _idle.pop(threading.current_thread(), None):
        waiting[1].close()
