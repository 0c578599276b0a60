"""Shards on a Dask cluster. Cases and their inputs travel, and outcomes come back, but the build must be there."""

import pickle
import threading
from concurrent.futures import Future
from functools import partial

from tracestore.engine.bundles.runner.config import Rig
from tracestore.engine.bundles.runner.shard import Batch, Outcome, Shard
from tracestore.engine.support.cluster import Cluster, ClusterError

_BATCH_S = 2.0
_IDLE_S_MAX = 20

_idle: dict[threading.Thread, tuple[bytes, Shard]] = {}
"""On a worker: each waiting shard, under the timer that will close it, since no word may come of a replay's end."""


class ClusterShards:
    mode = "thread"

    def __init__(self, rig: Rig, address: str) -> None:
        self._cluster, self._rig = Cluster(address), pickle.dumps(rig)
        self.width = self._cluster.width

    def submit(self, batch: Batch) -> "Future[list[Outcome]]":
        return self._cluster.submit(partial(_run, self._rig, batch), list)

    def close(self) -> None:
        self._cluster.close()


def _run(pickled_rig: bytes, batch: Batch) -> list[Outcome]:
    shard = _shard_for(pickled_rig)
    try:
        outcomes = shard.run(batch, _BATCH_S)
    except BaseException:
        shard.close()
        raise
    timer = threading.Timer(_IDLE_S_MAX, _close_if_still_idle)
    _idle[timer], timer.daemon = (pickled_rig, shard), True
    timer.start()
    return outcomes


def _shard_for(pickled_rig: bytes) -> Shard:
    for timer, (known, shard) in list(_idle.items()):
        if known == pickled_rig and _idle.pop(timer, None) is not None:
            assert isinstance(timer, threading.Timer)
            timer.cancel()
            return shard
    rig: Rig = pickle.loads(pickled_rig)
    if not rig.is_here():
        raise ClusterError(f"a worker does not have the same build at {rig.build}")
    return Shard(rig)


def _close_if_still_idle() -> None:
    if waiting := _idle.pop(threading.current_thread(), None):
        waiting[1].close()
